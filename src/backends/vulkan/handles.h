/* Finds what the layer keeps about a Vulkan handle, from any thread. The program's own rules keep
 * an object alive while it is used, so nothing is reference-counted. */
#ifndef GPUTAPE_BACKENDS_VULKAN_HANDLES_H
#define GPUTAPE_BACKENDS_VULKAN_HANDLES_H

#include "backends/vulkan/functions.h"

#include <stdbool.h>
#include <stddef.h>

#define HANDLE_BITS(handle) ((uint64_t)(uintptr_t)(handle))

/* The first member of all that is kept. */
struct object {
    struct object *next; /* in what objects_remove_all() returns */
    const void *owner;   /* the device, or NULL for a dispatchable handle, which is unique */
    uint64_t handle;
    VkObjectType type;
    _Atomic uint32_t name; /* that the program gave it */
};

/* Returns `size` zeroed bytes that begin with the object, or NULL. */
void *object_new(const void *owner, VkObjectType type, uint64_t handle, size_t size);
void *object_find(const void *owner, VkObjectType type, uint64_t handle);
uint32_t object_name(const void *owner, VkObjectType type, uint64_t handle);

/* The caller frees what it returns, which may be NULL. */
void *object_remove(const void *owner, VkObjectType type, uint64_t handle);

/* Removes an owner's objects, and returns them as a list. */
struct object *objects_remove_all(const void *owner);

/* The loader's table, which a dispatchable handle shares with its device or instance. */
static inline uint64_t dispatch_key(const void *handle)
{
    return HANDLE_BITS(*(void *const *)handle);
}

/* Makes room for `wanted` items in a struct of `items`, `count` and `capacity`. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        uint32_t count, capacity;                                                                  \
    }
#define ARRAY_RESERVE(array, wanted)                                                               \
    ((wanted) <= (array)->capacity ||                                                              \
     array_grow(&(array)->items, &(array)->capacity, (wanted), sizeof *(array)->items))

bool array_grow(void *items_address, uint32_t *capacity, size_t wanted, size_t item_size);

#endif
