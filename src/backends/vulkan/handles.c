#include "backends/vulkan/handles.h"

#include "base/hash.h"
#include "base/macros.h"
#include "runtime/handle_map.h"

#include <stdlib.h>

enum { MOST_OBJECTS = 1 << 22 };

static struct gtrt_map objects = {.limit = MOST_OBJECTS};

/* Handles of one owner and type never share a key, and others only by a chance of 2^-64. */
static uint64_t key_of(const void *owner, VkObjectType type, uint64_t handle)
{
    return hash_mix(HANDLE_BITS(owner), (uint64_t)type) ^ handle;
}

/* Equal objects may share a handle that is not dispatchable. The latest is then found first, and
 * each destruction removes one. */
void *object_new(const void *owner, VkObjectType type, uint64_t handle, size_t size)
{
    struct object *object = calloc(1, size);
    if (!object)
        return NULL;
    *object = (struct object){.owner = owner, .handle = handle, .type = type};
    if (gtrt_map_push(&objects, key_of(owner, type, handle), HANDLE_BITS(object)))
        return object;
    free(object);
    return NULL;
}

void *object_find(const void *owner, VkObjectType type, uint64_t handle)
{
    return gtrt_map_find_pointer(&objects, key_of(owner, type, handle));
}

uint32_t object_name(const void *owner, VkObjectType type, uint64_t handle)
{
    const struct object *object = handle ? object_find(owner, type, handle) : NULL;
    return object ? object->name : 0;
}

void *object_remove(const void *owner, VkObjectType type, uint64_t handle)
{
    return (void *)(uintptr_t)gtrt_map_remove(&objects, key_of(owner, type, handle));
}

struct removal {
    const void *owner;
    struct object *removed;
};

static bool take_if_owned(uint64_t key, uint64_t value, void *context)
{
    (void)key;
    struct removal *removal = context;
    struct object *object = (void *)(uintptr_t)value;
    if (object->owner != removal->owner)
        return false;
    object->next = removal->removed;
    removal->removed = object;
    return true;
}

struct object *objects_remove_all(const void *owner)
{
    struct removal removal = {owner, NULL};
    gtrt_map_sweep(&objects, take_if_owned, &removal);
    return removal.removed;
}

bool array_grow(void *items_address, uint32_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted > UINT32_MAX / 2)
        return false;
    size_t grown = GREATER(wanted, GREATER(2 * (size_t)*capacity, 4));
    void *old;
    memcpy(&old, items_address, sizeof old);
    void *items = realloc(old, grown * item_size);
    if (!items)
        return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = (uint32_t)grown;
    return true;
}
