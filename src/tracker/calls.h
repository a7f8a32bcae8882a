/* The tracker's work for the three records that most of any tape is: a call's beginning, its end,
 * and an operation. They are inline, since a reader spends its time in them. */
#ifndef GPUTAPE_TRACKER_CALLS_H
#define GPUTAPE_TRACKER_CALLS_H

#include "tracker/clocks.h"
#include "tracker/tracker.h"

/* Gives up on the thread's calls at this depth and deeper. */
void calls_abandon(struct tracker *tracker, struct thread_state *thread, uint32_t from_depth);
bool calls_are_compiling(const struct thread_state *thread, uint32_t depth);
struct open_call *calls_find_in_any_api(const struct process_state *process, uint64_t id);

static inline void call_release(struct instances *instances, struct open_call *call)
{
    assert(call->holders);
    if (--call->holders)
        return;
    assert(!call->list);
    scope_release(instances, call->scope);
    if (UNLIKELY(call->attributes))
        attributes_release(instances, call->attributes);
    pool_give(&instances->calls, call);
}

static inline void launch_move(struct open_call *launch, struct list *list)
{
    list_remove(launch->list, &launch->link);
    list_append(launch->list = list, &launch->link);
}

static inline void launch_await(struct tracker *tracker, struct open_call *launch)
{
    struct launch_table *table = &launch->process->launches[launch->api];
    struct open_call *namesake = launch_table_find(table, launch->begin.launch);
    if (UNLIKELY(namesake))
        launches_retire(tracker, namesake, false);
    launch_table_add(table, launch->begin.launch, launch);
    launch->holders++;
    list_append(launch->list = &tracker->awaited, &launch->link);
    if (UNLIKELY(tracker->awaited.count > MAX_AWAITED || tracker->complete.count > MAX_SET_ASIDE))
        launches_shed(tracker);
}

/* To be called when it has ended or reported. The caller must hold it, or not use it again. */
static inline void launch_update(struct tracker *tracker, struct open_call *launch)
{
    launch->heard_ns = tracker->drained_ns;
    if (launch->reported >= launch->expected)
        launch_move(launch, &tracker->complete);
    else if (UNLIKELY(launch->list != &tracker->awaited))
        launches_set_aside(tracker, launch);
}

static inline uint32_t call_depth_within_limit(uint32_t depth)
{
    return depth ? LESSER(depth, LIMIT_CALL_DEPTH) : 1;
}

static inline struct open_call *calls_begin(struct tracker *tracker, struct thread_state *thread,
                                            const struct call_begin_record *record)
{
    int64_t start_ns = tracker_time(tracker, record->time);
    if (LIKELY(!tracker->restating))
        thread_reach(tracker, thread, start_ns);
    uint32_t depth = call_depth_within_limit(record->depth);
    if (UNLIKELY(thread->call_depth >= depth))
        calls_abandon(tracker, thread, depth);

    /* Field by field, since clearing it all first costs as much again. */
    struct instances *instances = tracker->instances;
    struct open_call *call = pool_take(&instances->calls, &instances->arena, sizeof *call);
    call->list = NULL;
    call->process = thread->process;
    call->scope = scope_hold(thread->innermost);
    call->attributes = NULL;
    call->start_ns = start_ns;
    call->flags = CALL_OPEN;
    call->expected = record->launch ? OPERATIONS_UNKNOWN : 0;
    call->reported = 0;
    call->holders = 1;
    call->depth = (uint8_t)depth;
    call->api = record->api < API_COUNT ? (uint8_t)record->api : API_NONE;
    call->kind = record->kind < CALL_KIND_COUNT ? (uint8_t)record->kind : CALL_WAIT;
    call->begin = *record;
    call->end_ns = TIME_UNKNOWN;
    call->number = record->launch ? ++instances->launch_count : 0;
    call->floor_ns = call->heard_ns = tracker->drained_ns;
    call->thread = thread->id;
    call->queue = call->pending = call->pending_others = call->outputs = 0;
    call->in_compile = UNLIKELY(depth > 1) && calls_are_compiling(thread, depth);
    call->entry = thread->entry;
    call->rows.call = NULL;
    call->rows.parts = NULL;
    thread->calls[depth - 1] = call;
    thread->call_depth = depth;
    if (record->launch)
        launch_await(tracker, call);
    return call;
}

/* NULL if its beginning was lost. The caller releases it. */
static inline struct open_call *calls_end(struct tracker *tracker, struct thread_state *thread,
                                          const struct call_end_record *record)
{
    int64_t end_ns = tracker_time(tracker, record->time);
    if (LIKELY(!tracker->restating))
        thread_reach(tracker, thread, end_ns);
    uint32_t depth = call_depth_within_limit(record->depth);
    if (UNLIKELY(thread->call_depth > depth))
        calls_abandon(tracker, thread, depth + 1);
    struct open_call *call = thread->calls[depth - 1];
    if (UNLIKELY(!call))
        return NULL;

    call->end_ns = GREATER(end_ns, call->start_ns);
    uint32_t flags = record->flags & ~(uint32_t)(CALL_OPEN | CALL_IN_COMPILE);
    uint32_t expected = call->number ? record->operations : 0;
    if (UNLIKELY(flags & CALL_CAPTURED || (flags & CALL_FAILED && !expected)))
        call->number = expected = 0;
    call->flags = flags;
    call->expected = expected;
    call->in_compile |= (record->flags & CALL_IN_COMPILE) != 0;
    call->queue = record->queue ? record->queue : call->queue;
    thread->call_depth = depth - 1;
    thread->calls[depth - 1] = NULL;
    if (call->list)
        launch_update(tracker, call);
    return call;
}

static inline struct open_call *calls_find_launch(const struct tracker *tracker,
                                                  const struct process_state *process, uint64_t id,
                                                  uint32_t queue)
{
    if (!id)
        return NULL;
    unsigned api = queue < tracker->apis.count ? tracker->apis.items[queue] : 0;
    struct open_call *launch = launch_table_find(&process->launches[api], id);
    /* One API may launch on another's queue, as HIP does on HSA's. */
    return LIKELY(launch) ? launch : calls_find_in_any_api(process, id);
}

/* After the owner has made what it wants of an operation. The launch may be NULL. */
static inline void calls_count_operation(struct tracker *tracker, struct thread_state *thread,
                                         struct open_call *launch)
{
    if (UNLIKELY(thread->operation_attributes)) {
        attributes_release(tracker->instances, thread->operation_attributes);
        thread->operation_attributes = NULL;
    }
    if (launch) {
        launch->reported++;
        launch_update(tracker, launch);
    }
}

/* By the clock with this id, or with 0 by none. The launch may be NULL. */
static inline struct operation_times tracker_operation_times(const struct tracker *tracker,
                                                             const struct operation_record *record,
                                                             uint32_t clock_id,
                                                             const struct open_call *launch)
{
    static const struct device_clock unknown = {.valid_bits = 64};
    const struct device_clock *clock = clock_id ? map_get(&tracker->clocks, clock_id) : NULL;
    struct clock_bounds bounds = {launch, launch ? launch->start_ns : 0, tracker->latest_ns};
    return operation_times_of(record, clock || !clock_id ? clock : &unknown, &tracker->scale,
                              &bounds);
}

#endif
