#include "base/map.h"

#include "base/hash.h"

#include <stdlib.h>

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->slots = memory_zeroed(map->capacity, sizeof *map->slots);
    MAP_EACH (slot, &old)
        *map_probe(map, slot->key) = *slot;
    free(old.slots);
}

void map_put(struct map *map, uint64_t key, void *value)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct map_slot *slot = map_probe(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
}

void *map_remove(struct map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct map_slot *slot = map_probe(map, key);
    void *value = slot->value;
    if (!value)
        return NULL;
    /* Later entries move back into the hole, so that probing needs no tombstones. */
    size_t mask = map->capacity - 1, hole = (size_t)(slot - map->slots);
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - map_home_of(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return value;
}

struct map_slot *map_next(const struct map *map, const struct map_slot *after)
{
    for (size_t at = after ? (size_t)(after - map->slots) + 1 : 0; at < map->capacity; at++)
        if (map->slots[at].value)
            return &map->slots[at];
    return NULL;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

static struct dictionary_entry *find_among(struct dictionary_entry *entry, const void *key,
                                           size_t size)
{
    while (entry && (entry->size != size || (size && memcmp(entry->key, key, size) != 0)))
        entry = entry->same_hash;
    return entry;
}

struct dictionary_entry *dictionary_find(const struct dictionary *dictionary, const void *key,
                                         size_t size)
{
    return find_among(map_get(&dictionary->by_hash, hash_bytes(0, key, size)), key, size);
}

struct dictionary_entry *dictionary_enter(struct dictionary *dictionary, const void *key,
                                          size_t size)
{
    uint64_t hash = hash_bytes(0, key, size);
    struct dictionary_entry *first = map_get(&dictionary->by_hash, hash);
    struct dictionary_entry *entry = find_among(first, key, size);
    if (entry)
        return entry;
    entry = arena_zeroed(&dictionary->arena, sizeof *entry + size + 1);
    entry->same_hash = first;
    entry->size = size;
    if (size)
        memcpy(entry->key, key, size);
    map_put(&dictionary->by_hash, hash, entry);
    dictionary->count++;
    return entry;
}

void dictionary_free(struct dictionary *dictionary)
{
    map_free(&dictionary->by_hash);
    arena_free(&dictionary->arena);
    dictionary->count = 0;
}
