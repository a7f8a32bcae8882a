#include "tracker/launch_table.h"

#include <stdlib.h>

/* Some vendors number all calls, so launches may be this far apart. */
enum { FIRST_CAPACITY = 64, MOST_SLOTS_A_LAUNCH = 8 };

static void grow(struct launch_table *table)
{
    struct launch_table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    table->ring = memory_zeroed(table->capacity, sizeof *table->ring);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.ring[i].key)
            *launch_table_slot(table, old.ring[i].key) = old.ring[i];
    free(old.ring);
}

void launch_table_make_room(struct launch_table *table, uint64_t id)
{
    if (table->capacity <= table->count * MOST_SLOTS_A_LAUNCH / 2)
        grow(table);
    struct map_slot *slot = launch_table_slot(table, id);
    if (slot->key)
        map_put(&table->displaced, slot->key, slot->value);
}

void launch_table_free(struct launch_table *table)
{
    free(table->ring);
    map_free(&table->displaced);
    *table = (struct launch_table){0};
}
