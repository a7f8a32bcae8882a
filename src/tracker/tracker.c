#include "tracker/tracker.h"

#include "tracker/calls.h"
#include "tracker/graph_plans.h"

#define PATIENCE_NS (30 * SECOND_NS)

enum { MAX_NOTES = 256 };

static void *as_value(uint32_t id)
{
    return (void *)((uintptr_t)id + 1);
}

void tracker_init(struct tracker *tracker, struct instances *instances,
                  const struct tracker_listener *listener)
{
    *tracker = (struct tracker){
        .listener = listener,
        .instances = instances,
        .patience_ns = PATIENCE_NS,
        .drained_ns = LONG_AGO_NS,
        .latest_ns = LONG_AGO_NS,
    };
}

static struct process_state *process_of(struct tracker *tracker, uint32_t id)
{
    struct process_state *process = map_get(&tracker->processes_by_id, id);
    if (!process) {
        process = NEW(struct process_state);
        process->id = id;
        for (size_t api = 0; api < API_COUNT; api++)
            process->watermark_ns[api] = LONG_AGO_NS;
        map_put(&tracker->processes_by_id, id, process);
        list_append(&tracker->processes, &process->link);
    }
    return process;
}

static struct thread_state *begin_thread(struct tracker *tracker, uint32_t id)
{
    uintptr_t owner = (uintptr_t)map_get(&tracker->owners, id);
    struct thread_state fresh = {.id = id, .last_ns = LONG_AGO_NS, .due_ns = INT64_MAX};
    const struct tracker_listener *listener = tracker->listener;
    if (!owner || (listener->thread_begins && !listener->thread_begins(tracker, &fresh)))
        return NULL;
    struct thread_state *thread = NEW(struct thread_state);
    *thread = fresh;
    thread->process = process_of(tracker, (uint32_t)(owner - 1));
    map_put(&tracker->threads_by_id, id, thread);
    list_append(&thread->process->threads, &thread->link);
    return thread;
}

struct thread_state *tracker_thread(struct tracker *tracker, uint32_t id)
{
    if (LIKELY(tracker->last_thread && tracker->last_thread->id == id))
        return tracker->last_thread;
    if (!id)
        return NULL;
    struct thread_state *thread = map_get(&tracker->threads_by_id, id);
    return tracker->last_thread = thread ? thread : begin_thread(tracker, id);
}

uint32_t tracker_process_of(const struct tracker *tracker, uint32_t thread)
{
    return (uint32_t)((uintptr_t)map_get(&tracker->owners, thread) - 1);
}

static void define_clock(struct tracker *tracker, const struct clock_record *record)
{
    if (map_get(&tracker->clocks, record->id))
        return;
    struct device_clock *clock = NEW(struct device_clock);
    device_clock_init(clock, record);
    map_put(&tracker->clocks, record->id, clock);
    struct process_state *process = process_of(tracker, record->process);
    VECTOR_PUSH(&process->clocks, record->id);
}

void tracker_define(struct tracker *tracker, const struct record *definition)
{
    uint32_t id = RECORD_AS(definition, definition)->id;
    if (!id || id > LIMIT_DEFINITIONS)
        return;
    if (definition->kind == RECORD_thread) {
        map_put(&tracker->owners, id, as_value(RECORD_AS(thread, definition)->process));
    } else if (definition->kind == RECORD_clock) {
        define_clock(tracker, RECORD_AS(clock, definition));
    } else if (definition->kind == RECORD_device) {
        uint32_t api = RECORD_AS(device, definition)->api;
        *VECTOR_AT(&tracker->apis, id) = api < API_COUNT ? api : API_NONE;
    } else if (definition->kind == RECORD_queue) {
        uint32_t device = RECORD_AS(queue, definition)->device;
        uint8_t api = device < tracker->apis.count ? tracker->apis.items[device] : API_NONE;
        *VECTOR_AT(&tracker->apis, id) = api;
    }
}

static void end_thread(struct tracker *tracker, struct thread_state *thread)
{
    calls_abandon(tracker, thread, 1);
    scopes_abandon(tracker, thread);
    attributes_release(tracker->instances, thread->operation_attributes);
    if (tracker->listener->thread_ends)
        tracker->listener->thread_ends(tracker, thread);
    map_remove(&tracker->threads_by_id, thread->id);
    list_remove(&thread->process->threads, &thread->link);
    tracker->last_thread = NULL;
    free(thread);
}

static void end_process(struct tracker *tracker, struct process_state *process, int64_t time_ns,
                        bool cut)
{
    if (tracker->listener->process_ends)
        tracker->listener->process_ends(tracker, process);
    LIST_EACH (struct thread_state, thread, &process->threads) {
        scopes_end_due(tracker, thread, time_ns);
        thread->last_ns = GREATER(thread->last_ns, time_ns);
        end_thread(tracker, thread);
    }
    launches_end_process(tracker, process, cut);
    graphs_forget(tracker, process);
    graph_plans_forget(process);
    scopes_forget_early_ends(tracker, process, true);
    VECTOR_EACH (id, &process->clocks) {
        struct device_clock *clock = map_remove(&tracker->clocks, *id);
        VECTOR_FREE(&clock->pairs);
        free(clock);
    }
    for (size_t api = 0; api < API_COUNT; api++) {
        assert(!process->launches[api].count);
        launch_table_free(&process->launches[api]);
    }
    assert(!process->ranges.count);
    map_free(&process->ranges);
    map_free(&process->left_out);
    map_free(&process->properties);
    VECTOR_FREE(&process->clocks);
    map_remove(&tracker->processes_by_id, process->id);
    list_remove(&tracker->processes, &process->link);
    free(process);
}

/* Returns it as our time. */
static int64_t note_time(struct tracker *tracker, int64_t time)
{
    int64_t time_ns = tracker_time(tracker, time);
    tracker->latest_ns = GREATER(tracker->latest_ns, time_ns);
    return time_ns;
}

static void take_drained(struct tracker *tracker, const struct drained_record *record)
{
    int64_t time_ns = note_time(tracker, record->time);
    tracker->drained_ns = GREATER(tracker->drained_ns, time_ns);
    launches_age(tracker);
    graphs_age(tracker);
    if (!tracker->due_ranges)
        return;
    LIST_EACH (struct process_state, process, &tracker->processes) {
        scopes_forget_early_ends(tracker, process, false);
        LIST_EACH (struct thread_state, thread, &process->threads)
            scopes_end_due(tracker, thread, time_ns);
    }
}

static void take_pair(struct tracker *tracker, const struct clock_pair_record *record)
{
    struct device_clock *clock = map_get(&tracker->clocks, record->clock);
    struct clock_pair_record shifted = *record;
    shifted.time = note_time(tracker, record->time);
    if (clock)
        device_clock_add_pair(clock, &shifted);
}

struct attribute_instance tracker_attribute(struct tracker *tracker,
                                            const struct attribute_record *record)
{
    return (struct attribute_instance){
        {.key = tracker_name(tracker, record->key),
         .text = record->text ? tracker_name(tracker, record->text) : NULL,
         .number = record->number},
        record->key,
        record->text,
    };
}

static struct open_call *take_attribute(struct tracker *tracker, struct thread_state *thread,
                                        const struct attribute_record *record)
{
    struct open_call *call = NULL;
    struct attribute **attributes = NULL;
    if (record->target == ATTRIBUTE_OF_SCOPE && thread->innermost)
        attributes = &thread->innermost->attributes;
    else if (record->target == ATTRIBUTE_OF_CALL && thread->call_depth &&
             (call = thread->calls[thread->call_depth - 1]))
        attributes = &call->attributes;
    else if (record->target == ATTRIBUTE_OF_OPERATION)
        attributes = &thread->operation_attributes;

    if (!record->key && record->target == ATTRIBUTE_OF_OPERATION) {
        attributes_release(tracker->instances, *attributes);
        *attributes = NULL;
        return NULL;
    }
    struct attribute_instance attribute = tracker_attribute(tracker, record);
    if (attributes && !attributes_set(tracker->instances, attributes, &attribute))
        tracker_count(tracker, "attributes past the limit", true);
    return call;
}

/* Takes over a hold on the call, which may be NULL, until the next. */
static struct open_call *keep_as_last(struct tracker *tracker, struct open_call *call)
{
    if (tracker->last_call)
        call_release(tracker->instances, tracker->last_call);
    return tracker->last_call = call;
}

static struct open_call *take_operation(struct tracker *tracker, struct thread_state *thread,
                                        const struct operation_record *record)
{
    struct open_call *launch =
        calls_find_launch(tracker, thread->process, record->launch, record->queue);
    calls_count_operation(tracker, thread, launch);
    return launch;
}

static struct open_call *take_pending(struct tracker *tracker, struct thread_state *thread,
                                      const struct pending_record *record)
{
    struct open_call *launch =
        calls_find_launch(tracker, thread->process, record->launch, record->queue);
    if (launch) {
        launch->pending = record->work;
        launch->pending_others = record->others;
        launch->queue = record->queue;
    }
    return launch;
}

static void take_watermark(struct tracker *tracker, struct process_state *process,
                           const struct watermark_record *record)
{
    if (record->api < API_COUNT)
        process->watermark_ns[record->api] = tracker_time(tracker, record->time);
}

/* Records that need no thread. */
static void take_general(struct tracker *tracker, struct thread_state *thread,
                         const struct record *record)
{
    if (record->kind == RECORD_drained) {
        take_drained(tracker, RECORD_AS(drained, record));
    } else if (record->kind == RECORD_clock_pair) {
        take_pair(tracker, RECORD_AS(clock_pair, record));
    } else if (record->kind == RECORD_property) {
        const struct property_record *property = RECORD_AS(property, record);
        map_put(thread ? &thread->process->properties : &tracker->tape_values,
                (uint64_t)property->subject << 32 | property->key, as_value(property->value));
    } else if (record->kind == RECORD_note && tracker->notes.count < MAX_NOTES) {
        map_put(&tracker->notes, RECORD_AS(note, record)->text,
                as_value(RECORD_AS(note, record)->level));
    }
}

static void reach(struct tracker *tracker, struct thread_state *thread, int64_t time)
{
    thread_reach(tracker, thread, tracker_time(tracker, time));
}

struct open_call *tracker_take(struct tracker *tracker, struct thread_state *thread,
                               const struct record *record)
{
    switch (thread ? record->kind : 0) {
    case RECORD_scope_begin: {
        const struct scope_begin_record *begin = RECORD_AS(scope_begin, record);
        reach(tracker, thread, begin->time);
        scopes_begin(tracker, thread, GREATER(begin->depth, 1), 0, begin->name, begin->kind);
        return NULL;
    }
    case RECORD_scope_end:
        reach(tracker, thread, RECORD_AS(scope_end, record)->time);
        scopes_end(tracker, thread, GREATER(RECORD_AS(scope_end, record)->depth, 1));
        return NULL;
    case RECORD_call_begin:
        return calls_begin(tracker, thread, RECORD_AS(call_begin, record));
    case RECORD_call_end:
        return keep_as_last(tracker, calls_end(tracker, thread, RECORD_AS(call_end, record)));
    case RECORD_operation:
        return take_operation(tracker, thread, RECORD_AS(operation, record));
    case RECORD_pending:
        return take_pending(tracker, thread, RECORD_AS(pending, record));
    case RECORD_attribute:
        return take_attribute(tracker, thread, RECORD_AS(attribute, record));
    case RECORD_dependency:
    case RECORD_message:
        return thread->call_depth ? thread->calls[thread->call_depth - 1] : NULL;
    case RECORD_range_begin: {
        const struct range_begin_record *begin = RECORD_AS(range_begin, record);
        reach(tracker, thread, begin->time);
        scopes_begin(tracker, thread, 0, begin->range, begin->name, begin->kind);
        return NULL;
    }
    case RECORD_range_end:
        scopes_end_range(tracker, thread, RECORD_AS(range_end, record)->range,
                         tracker_time(tracker, RECORD_AS(range_end, record)->time));
        return NULL;
    case RECORD_adopt:
        scopes_adopt(tracker, thread, RECORD_AS(adopt, record));
        return NULL;
    case RECORD_graph_node:
    case RECORD_graph_link:
    case RECORD_graph_edge:
    case RECORD_graph_end:
        if (record->kind == RECORD_graph_node && thread->due_ns != INT64_MAX)
            reach(tracker, thread, RECORD_AS(graph_node, record)->time);
        graphs_take(tracker, thread, record);
        return NULL;
    case RECORD_planned_node:
        graph_plans_take(tracker, thread->process, RECORD_AS(planned_node, record));
        return NULL;
    case RECORD_watermark:
        take_watermark(tracker, thread->process, RECORD_AS(watermark, record));
        return NULL;
    case RECORD_thread_end:
        reach(tracker, thread, RECORD_AS(thread_end, record)->time);
        end_thread(tracker, thread);
        return NULL;
    case RECORD_process_end:
        end_process(tracker, thread->process,
                    note_time(tracker, RECORD_AS(process_end, record)->time), false);
        return NULL;
    default:
        take_general(tracker, thread, record);
        return NULL;
    }
}

int64_t tracker_horizon_ns(const struct tracker *tracker)
{
    const struct link *oldest = tracker->awaited.first;
    int64_t floor_ns =
        oldest ? CONTAINER_OF(oldest, struct open_call, link)->floor_ns : tracker->drained_ns;
    return floor_ns - HORIZON_SLACK_NS;
}

void tracker_finish(struct tracker *tracker, bool cut)
{
    LIST_EACH (struct process_state, process, &tracker->processes)
        end_process(tracker, process, tracker->latest_ns, cut);
    assert(!tracker->awaited.count && !tracker->complete.count && !tracker->lingering.count &&
           !tracker->overdue.count && !tracker->due_ranges);
    keep_as_last(tracker, NULL);
    struct map *maps[] = {&tracker->processes_by_id, &tracker->threads_by_id,
                          &tracker->owners,          &tracker->clocks,
                          &tracker->notes,           &tracker->tape_values};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    VECTOR_FREE(&tracker->apis);
}
