/* Hash tables. A zeroed one is empty. */
#ifndef GPUTAPE_BASE_MAP_H
#define GPUTAPE_BASE_MAP_H

#include "base/memory.h"

#include <stdint.h>

/* From any 64-bit key to a pointer that is not NULL. */
struct map {
    struct map_slot {
        uint64_t key;
        void *value;
    } *slots;
    size_t capacity, count;
};

static inline size_t map_home_of(const struct map *map, uint64_t key)
{
    return (size_t)((key * 0x9e3779b97f4a7c15u) >> (64 - __builtin_ctzll(map->capacity)));
}

/* The key's slot, or the empty one where it would go. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
    size_t at = map_home_of(map, key);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static inline void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? map_probe(map, key)->value : NULL;
}

void map_put(struct map *map, uint64_t key, void *value);
void *map_remove(struct map *map, uint64_t key); /* returns the value, or NULL */
void map_free(struct map *map);

/* The map must not change meanwhile. */
#define MAP_EACH(slot, map)                                                                        \
    for (struct map_slot * (slot) = map_next(map, NULL); (slot); (slot) = map_next(map, slot))

struct map_slot *map_next(const struct map *map, const struct map_slot *after);

/* From any bytes, which it copies, to a pointer. Entries stay until it is freed. */
struct dictionary {
    struct map by_hash;
    struct arena arena;
    size_t count;
};

struct dictionary_entry {
    void *value; /* the caller's; NULL in a new entry */
    struct dictionary_entry *same_hash;
    size_t size;
    char key[]; /* 8-byte aligned, with a 0 after it */
};

struct dictionary_entry *dictionary_find(const struct dictionary *dictionary, const void *key,
                                         size_t size);
/* Finds the entry, or adds it. */
struct dictionary_entry *dictionary_enter(struct dictionary *dictionary, const void *key,
                                          size_t size);
void dictionary_free(struct dictionary *dictionary);

#endif
