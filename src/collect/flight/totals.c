#include "collect/flight/totals.h"

#include "base/macros.h"
#include "collect/flight/wording.h"
#include "tracker/calls.h"
#include "tracker/graph_plans.h"

/* Every segment repeats them, so further names are summed under one. */
enum { MAX_NAMES = 10000 };

/* As a report finds it, or 0 if its times cannot be used. */
static uint64_t length_ns(const struct totals *totals, const struct operation_record *operation,
                          const struct open_call *launch)
{
    const struct queue_record *queue =
        definition_of(totals->definitions, RECORD_queue, operation->queue);
    struct operation_times times =
        tracker_operation_times(totals->tracker, operation, queue ? queue->clock : 0, launch);
    return !queue || times.flags & OPERATION_INVALID ? 0
                                                     : (uint64_t)(times.end_ns - times.start_ns);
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

static void add_operation(struct totals *totals, const struct operation_record *operation,
                          const struct open_call *launch)
{
    const struct work_record *work =
        definition_of(totals->definitions, RECORD_work, operation->work);
    if (!work || operation->flags & OPERATION_SHADOW)
        return;
    struct total_record **total = VECTOR_AT(&totals->by_work, operation->work);
    if (!*total)
        *total = total_for(totals, operation->work, work->kind);
    (*total)->count++;
    (*total)->total_ns += length_ns(totals, operation, launch);
}

void totals_add(struct totals *totals, uint32_t thread, const struct operation_record *operation,
                const struct open_call *launch)
{
    if (!(operation->flags & OPERATION_FOR_NODES)) {
        add_operation(totals, operation, launch);
        return;
    }
    const struct process_state *process =
        map_get(&totals->tracker->processes_by_id, tracker_process_of(totals->tracker, thread));
    const struct graph_plan *plan = process ? graphs_plan(process, operation->node) : NULL;
    for (size_t i = 0; plan && i < plan->nodes.count; i++) {
        struct operation_record node = graphs_expand(plan, &plan->nodes.items[i], operation);
        add_operation(totals, &node, launch);
    }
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
