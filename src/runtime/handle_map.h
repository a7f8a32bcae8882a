/* A map from 64-bit keys, such as a driver's handles, to values that are not 0, for code inside the
 * traced process.
 *
 *     static struct gtrt_map streams = {.limit = 1 << 16};
 *
 * It holds at most `limit` entries, and never moves them. The first change reserves 24 bytes of
 * address space for each, and up to 512 KiB of buckets; only what is used takes memory.
 *
 * Finding takes no lock and writes nothing. Changes take a short lock. A bucket is a chain of
 * entries, newest first, and these hold at every instant:
 *   - An entry is complete before one store links it in, and one store unlinks it. So a reader
 *     never meets half a change, and a forked child inherits a sound map.
 *   - `removals` grows between an entry's unlinking and its reuse. A reader that sees it grow may
 *     have been led astray, and starts again.
 *
 * What a value points to is the caller's: it may be freed only when no thread can still use it. */
#ifndef GPUTAPE_RUNTIME_HANDLE_MAP_H
#define GPUTAPE_RUNTIME_HANDLE_MAP_H

#include "runtime/runtime.h"

#include <stdatomic.h>

/* Entries are numbered from 1, and 0 ends a chain. */
struct gtrt_map_entry {
    _Atomic uint64_t key, value;
    _Atomic uint32_t next;
};

/* Set `limit`, and leave the rest 0. */
struct gtrt_map {
    uint32_t limit;
    uint32_t shift;                    /* from a hash to its bucket */
    _Atomic uint32_t *_Atomic buckets; /* NULL until the first change */
    struct gtrt_map_entry *entries;
    _Atomic uint64_t removals;
    uint32_t used, first_spare;
};

static inline size_t gtrt_map_bucket(const struct gtrt_map *map, uint64_t key)
{
    return key * 0x9e3779b97f4a7c15u >> map->shift;
}

/* 0 if the key is not there. */
static inline uint64_t gtrt_map_find(const struct gtrt_map *map, uint64_t key)
{
    _Atomic uint32_t *buckets = atomic_load_explicit(&map->buckets, memory_order_acquire);
    while (buckets) {
        uint64_t removals = atomic_load_explicit(&map->removals, memory_order_acquire), value = 0;
        const _Atomic uint32_t *link = &buckets[gtrt_map_bucket(map, key)];
        for (uint32_t at; (at = atomic_load_explicit(link, memory_order_acquire));) {
            const struct gtrt_map_entry *entry = &map->entries[at];
            if (atomic_load_explicit(&entry->key, memory_order_acquire) == key) {
                value = atomic_load_explicit(&entry->value, memory_order_acquire);
                break;
            }
            link = &entry->next;
        }
        if (atomic_load_explicit(&map->removals, memory_order_relaxed) == removals)
            return value;
    }
    return 0;
}

static inline void *gtrt_map_find_pointer(const struct gtrt_map *map, uint64_t key)
{
    return (void *)(uintptr_t)gtrt_map_find(map, key);
}

/* Three ways to enter a value. Each fails if the map is full or memory is short. */

/* Keeps what the key has. Returns its value afterwards, the earlier one or `value`; 0 on failure.
 */
GTRT_EXPORT uint64_t gtrt_map_add(struct gtrt_map *map, uint64_t key, uint64_t value);

/* Replaces what the key has. That, or 0, goes to `replaced` unless that is NULL. */
GTRT_EXPORT bool gtrt_map_put(struct gtrt_map *map, uint64_t key, uint64_t value,
                              uint64_t *replaced);

/* Hides what the key has, until this value is removed. */
GTRT_EXPORT bool gtrt_map_push(struct gtrt_map *map, uint64_t key, uint64_t value);

/* Returns what the key had, or 0. */
GTRT_EXPORT uint64_t gtrt_map_remove(struct gtrt_map *map, uint64_t key);

/* Shows every entry to `visit`, and removes those for which it returns true; all, if it is NULL.
 * It runs under the lock, and must change no map. */
GTRT_EXPORT void gtrt_map_sweep(struct gtrt_map *map,
                                bool (*visit)(uint64_t key, uint64_t value, void *context),
                                void *context);

/* Empties a map whose values came from malloc(), and frees them. */
GTRT_EXPORT void gtrt_map_free_values(struct gtrt_map *map);

#endif
