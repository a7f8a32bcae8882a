#include "collect/flight/totals.h"

#include "base/macros.h"
#include "collect/flight/wording.h"

#include <math.h>

/* Every segment repeats them, so further names are summed under one. */
enum { MAX_NAMES = 10000 };

/* By its clock's nominal rate, or 0 if its times cannot be used. */
static uint64_t length_ns(const struct definitions *definitions,
                          const struct operation_record *operation)
{
    const struct queue_record *queue = definition_of(definitions, RECORD_queue, operation->queue);
    const struct clock_record *clock =
        queue ? definition_of(definitions, RECORD_clock, queue->clock) : NULL;
    if (!clock || !operation->start || !operation->end || operation->flags & OPERATION_INVALID)
        return 0;
    uint64_t mask =
        clock->valid_bits - 1 < 63 ? UINT64_MAX >> (64 - clock->valid_bits) : UINT64_MAX;
    uint64_t ticks = (operation->end - operation->start) & mask;
    double exact_ns = (double)ticks * clock->period_ns;
    return ticks <= mask / 2 && exact_ns >= 0 && exact_ns < 1e17 ? (uint64_t)llround(exact_ns) : 0;
}

static struct total_record *total_for(struct totals *totals, uint32_t work, uint32_t kind)
{
    struct buffer text = {0};
    if (totals->by_name.count < MAX_NAMES)
        append_work_name(&text, totals->definitions, work);
    else
        buffer_append_text(&text, "(further names)");
    uint32_t name = definitions_name(totals->definitions, text.items, text.count);
    VECTOR_FREE(&text);
    uint64_t key = (uint64_t)name << 32 | kind;
    struct total_record *total = map_get(&totals->by_name, key);
    if (!total) {
        total = NEW(struct total_record);
        *total = (struct total_record){RECORD_HEADER(total), .name = name, .kind = kind};
        map_put(&totals->by_name, key, total);
    }
    return total;
}

void totals_add(struct totals *totals, const struct operation_record *operation)
{
    const struct work_record *work =
        definition_of(totals->definitions, RECORD_work, operation->work);
    if (!work || operation->flags & OPERATION_SHADOW)
        return;
    struct total_record **total = VECTOR_AT(&totals->by_work, operation->work);
    if (!*total)
        *total = total_for(totals, operation->work, work->kind);
    (*total)->count++;
    (*total)->total_ns += length_ns(totals->definitions, operation);
}

void totals_write(const struct totals *totals, struct split_tape *tape, int64_t time_ns)
{
    MAP_EACH (slot, &totals->by_name) {
        struct total_record *total = slot->value;
        total->time = time_ns;
        split_tape_append(tape, &total->header, false);
    }
}

void totals_forget_ids(struct totals *totals)
{
    for (uint32_t work = 0; work < totals->by_work.count; work++)
        if (!definitions_get(totals->definitions, work))
            totals->by_work.items[work] = NULL;
}

void totals_free(struct totals *totals)
{
    MAP_EACH (slot, &totals->by_name)
        free(slot->value);
    map_free(&totals->by_name);
    VECTOR_FREE(&totals->by_work);
}
