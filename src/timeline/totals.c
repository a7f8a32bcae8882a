#include "timeline/totals.h"

#include "base/hash.h"

#include <string.h>

struct amount {
    uint64_t count, total_ns;
};

static struct amount *amount_of(struct dictionary *amounts, uint64_t recording,
                                const struct total_record *record)
{
    uint64_t key[] = {recording, record->kind, record->name};
    struct dictionary_entry *entry = dictionary_enter(amounts, key, sizeof key);
    if (!entry->value)
        entry->value = ARENA_NEW(&amounts->arena, struct amount);
    return entry->value;
}

void running_totals_add(struct running_totals *totals, const char *uuid,
                        struct total_record *record)
{
    struct amount *sum = amount_of(&totals->by_name, 0, record);
    struct amount *own =
        amount_of(&totals->by_recording_and_name, hash_bytes(0, uuid, strlen(uuid)), record);
    sum->count += record->count - own->count;
    sum->total_ns += record->total_ns - own->total_ns;
    *own = (struct amount){record->count, record->total_ns};
    record->count = sum->count;
    record->total_ns = sum->total_ns;
}

void running_totals_free(struct running_totals *totals)
{
    dictionary_free(&totals->by_name);
    dictionary_free(&totals->by_recording_and_name);
}
