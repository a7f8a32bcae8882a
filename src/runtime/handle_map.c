#include "runtime/handle_map.h"

#include "base/macros.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_BUCKET_BITS = 17, LOCKS = 16 };

/* Maps share these, so that a forked child can free them all. A zeroed mutex is a free one. */
static struct {
    _Alignas(CACHE_LINE_BYTES) pthread_mutex_t mutex;
} locks[LOCKS];

static void free_locks(void)
{
    memset(locks, 0, sizeof locks);
}

__attribute__((constructor)) static void free_locks_in_children(void)
{
    pthread_atfork(NULL, NULL, free_locks);
}

static pthread_mutex_t *lock_map(const struct gtrt_map *map)
{
    pthread_mutex_t *lock = &locks[(uintptr_t)map / sizeof *map % LOCKS].mutex;
    pthread_mutex_lock(lock);
    return lock;
}

static bool reserve_memory(struct gtrt_map *map)
{
    unsigned bits = 1;
    while (bits < MOST_BUCKET_BITS && UINT32_C(1) << bits < map->limit)
        bits++;
    size_t bucket_bytes = sizeof(uint32_t) << bits;
    size_t bytes = bucket_bytes + ((size_t)map->limit + 1) * sizeof *map->entries;
    int saved_errno = errno;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED) {
        madvise(memory, bytes, MADV_NOHUGEPAGE); /* or one entry would take 2 MB */
        map->shift = 64 - bits;
        map->entries = (void *)(memory + bucket_bytes);
        atomic_store_explicit(&map->buckets, (void *)memory, memory_order_release);
    }
    errno = saved_errno;
    return memory != MAP_FAILED;
}

/* The link that leads to the key's newest entry, or NULL. */
static _Atomic uint32_t *link_to(struct gtrt_map *map, uint64_t key)
{
    if (!map->buckets)
        return NULL;
    _Atomic uint32_t *link = &map->buckets[gtrt_map_bucket(map, key)];
    while (*link && map->entries[*link].key != key)
        link = &map->entries[*link].next;
    return *link ? link : NULL;
}

static bool link_entry(struct gtrt_map *map, uint64_t key, uint64_t value)
{
    if (!value || (!map->buckets && !reserve_memory(map)))
        return false;
    uint32_t at = map->first_spare;
    if (at)
        map->first_spare = map->entries[at].next;
    else if (map->used < map->limit)
        at = ++map->used;
    else
        return false;
    _Atomic uint32_t *bucket = &map->buckets[gtrt_map_bucket(map, key)];
    atomic_store_explicit(&map->entries[at].key, key, memory_order_release);
    atomic_store_explicit(&map->entries[at].value, value, memory_order_release);
    atomic_store_explicit(&map->entries[at].next, *bucket, memory_order_release);
    atomic_store_explicit(bucket, at, memory_order_release);
    return true;
}

static uint64_t unlink_entry(struct gtrt_map *map, _Atomic uint32_t *link)
{
    uint32_t at = *link;
    struct gtrt_map_entry *entry = &map->entries[at];
    atomic_store_explicit(link, entry->next, memory_order_release);
    atomic_store_explicit(&map->removals, map->removals + 1, memory_order_release);
    atomic_store_explicit(&entry->next, map->first_spare, memory_order_release);
    map->first_spare = at;
    return entry->value;
}

uint64_t gtrt_map_add(struct gtrt_map *map, uint64_t key, uint64_t value)
{
    pthread_mutex_t *lock = lock_map(map);
    _Atomic uint32_t *link = link_to(map, key);
    if (link)
        value = map->entries[*link].value;
    else if (!link_entry(map, key, value))
        value = 0;
    pthread_mutex_unlock(lock);
    return value;
}

bool gtrt_map_put(struct gtrt_map *map, uint64_t key, uint64_t value, uint64_t *replaced)
{
    pthread_mutex_t *lock = lock_map(map);
    _Atomic uint32_t *link = value ? link_to(map, key) : NULL;
    uint64_t earlier = link ? atomic_exchange(&map->entries[*link].value, value) : 0;
    bool is_entered = link || link_entry(map, key, value);
    pthread_mutex_unlock(lock);
    if (replaced)
        *replaced = earlier;
    return is_entered;
}

bool gtrt_map_push(struct gtrt_map *map, uint64_t key, uint64_t value)
{
    pthread_mutex_t *lock = lock_map(map);
    bool is_entered = link_entry(map, key, value);
    pthread_mutex_unlock(lock);
    return is_entered;
}

uint64_t gtrt_map_remove(struct gtrt_map *map, uint64_t key)
{
    pthread_mutex_t *lock = lock_map(map);
    _Atomic uint32_t *link = link_to(map, key);
    uint64_t value = link ? unlink_entry(map, link) : 0;
    pthread_mutex_unlock(lock);
    return value;
}

void gtrt_map_sweep(struct gtrt_map *map,
                    bool (*visit)(uint64_t key, uint64_t value, void *context), void *context)
{
    pthread_mutex_t *lock = lock_map(map);
    /* By entries, since there are often far fewer than buckets. A spare one is in no chain. */
    for (uint32_t at = 1; at <= map->used; at++) {
        const struct gtrt_map_entry *entry = &map->entries[at];
        _Atomic uint32_t *link = &map->buckets[gtrt_map_bucket(map, entry->key)];
        while (*link && *link != at)
            link = &map->entries[*link].next;
        if (*link && (!visit || visit(entry->key, entry->value, context)))
            unlink_entry(map, link);
    }
    pthread_mutex_unlock(lock);
}

static bool free_value(uint64_t key, uint64_t value, void *unused)
{
    (void)key, (void)unused;
    free((void *)(uintptr_t)value);
    return true;
}

void gtrt_map_free_values(struct gtrt_map *map)
{
    gtrt_map_sweep(map, free_value, NULL);
}
