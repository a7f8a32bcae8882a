/* One API's launches in one process, by id. Ids mostly count up, so a ring finds them without
 * hashing; one that is still there when the ring comes round moves to a map. */
#ifndef GPUTAPE_TRACKER_LAUNCH_TABLE_H
#define GPUTAPE_TRACKER_LAUNCH_TABLE_H

#include "base/macros.h"
#include "base/map.h"

/* A zeroed one is empty. No id is 0. */
struct launch_table {
    struct map_slot *ring; /* an empty slot's key is 0 */
    size_t capacity, count;
    struct map displaced;
};

static inline struct map_slot *launch_table_slot(const struct launch_table *table, uint64_t id)
{
    return &table->ring[id & (table->capacity - 1)];
}

static inline struct open_call *launch_table_find(const struct launch_table *table, uint64_t id)
{
    if (!table->count)
        return NULL;
    const struct map_slot *slot = launch_table_slot(table, id);
    if (LIKELY(slot->key == id))
        return slot->value;
    return UNLIKELY(table->displaced.count) ? map_get(&table->displaced, id) : NULL;
}

void launch_table_make_room(struct launch_table *table, uint64_t id);

/* The id must not be there yet. */
static inline void launch_table_add(struct launch_table *table, uint64_t id,
                                    struct open_call *launch)
{
    if (UNLIKELY(!table->capacity || launch_table_slot(table, id)->key))
        launch_table_make_room(table, id);
    *launch_table_slot(table, id) = (struct map_slot){id, launch};
    table->count++;
}

static inline void launch_table_remove(struct launch_table *table, uint64_t id)
{
    struct map_slot *slot = launch_table_slot(table, id);
    if (LIKELY(slot->key == id))
        slot->key = 0;
    else
        map_remove(&table->displaced, id);
    table->count--;
}

void launch_table_free(struct launch_table *table);

#endif
