#include "analysis/busy.h"

static void add_pause(struct device_use *use, int64_t from_ns, int64_t to_ns)
{
    use->paused_ns += GREATER(to_ns - GREATER(from_ns, use->busy_until_ns), 0);
    use->resumed_ns = to_ns;
}

static struct recording_pause *pause_of(struct busy *busy, uint32_t recording)
{
    struct recording_pause *pause = map_get(&busy->pauses, recording);
    if (!pause)
        map_put(&busy->pauses, recording, pause = ARENA_NEW(&busy->arena, struct recording_pause));
    return pause;
}

static RARELY void add_switch(struct busy *busy, const struct batch_event *event)
{
    const struct gap_record *gap = RECORD_AS(gap, event->moment->record);
    struct recording_pause *pause =
        pause_of(busy, timeline_recording(busy->timeline, event->moment->input, gap->recording));
    if (!gap->closes) {
        if (!pause->depth++)
            pause->since_ns = event->time_ns;
    } else if (pause->depth) {
        pause->depth--;
        VECTOR_EACH (use, &busy->by_device)
            if (!pause->depth && use->pause == pause)
                add_pause(use, pause->since_ns, event->time_ns);
    }
}

/* Between two runs of `record --range`, the device may have been busy with what was left out.
 * Work from another thread has no scope to tell its run by, so all runs since the last are heeded.
 */
static bool enters_range(const struct busy *busy, struct device_use *use,
                         const struct operation *operation)
{
    uint64_t id = 0;
    for (const struct scope *scope = operation->launch ? operation->launch->scope : NULL; scope;
         scope = scope->parent)
        if (scope->name == use->range)
            id = scope->id + 1;
    bool enters =
        id ? id != use->range_id : !operation->launch || busy->range_began_ns > use->launched_ns;
    use->launched_ns = operation->launch ? operation->launch->start_ns : INT64_MIN;
    use->range_id = id;
    return enters;
}

/* Another profiler writes a file for each window, and sees nothing between them. */
static bool opens_window(const struct timeline *timeline, const struct process *last,
                         const struct operation *operation)
{
    const struct process *process = operation->queue->process;
    return last && last->tape != process->tape && last->pid == process->pid &&
           timeline_property_for(timeline, last, "imported_from") &&
           timeline_property_for(timeline, process, "imported_from");
}

/* The part of the gap before an operation in which the device's work was not recorded. */
static RARELY int64_t take_unrecorded(struct busy *busy, struct device_use *use,
                                      const struct operation *operation, int64_t gap_ns)
{
    const struct process *process = operation->queue->process;
    if (UNLIKELY(use->process != process)) {
        if (opens_window(busy->timeline, use->process, operation))
            use->paused_ns = gap_ns;
        use->range = timeline_property_for(busy->timeline, process, "range");
        busy->range = use->range ? use->range : busy->range;
        use->pause =
            pause_of(busy, timeline_recording(busy->timeline, process->tape, process->recording));
        use->process = process;
    }
    if (UNLIKELY(use->pause->depth))
        add_pause(use, use->pause->since_ns, operation->start_ns);
    int64_t ns = use->paused_ns;
    use->paused_ns = 0;
    /* The first work after a pause may have queued behind what was launched in it. */
    if (ns && operation->launch)
        ns +=
            GREATER(operation->start_ns - GREATER(operation->launch->start_ns, use->resumed_ns), 0);
    bool is_hidden = use->hiding;
    if (gap_ns || use->hiding == operation->queue)
        use->hiding = NULL;
    return (use->range && enters_range(busy, use, operation)) || is_hidden ? gap_ns
                                                                           : LESSER(ns, gap_ns);
}

static void count_doubts(struct device_use *use, uint32_t flags)
{
    use->late += (flags & OPERATION_LATE) != 0;
    use->untimed += (flags & OPERATION_UNTIMED) != 0;
    use->estimated += (flags & OPERATION_ESTIMATED) != 0;
}

static struct busy_change add_operation(struct busy *busy, const struct operation *operation)
{
    const struct queue *queue = operation->queue;
    struct device_use *use = VECTOR_AT(&busy->by_device, queue->device->index);
    use->device = queue->device;
    use->operations++;
    if (!operation_is_busy(operation))
        return (struct busy_change){0};
    if (operation->flags & ~(uint32_t)OPERATION_REPLAYED)
        count_doubts(use, operation->flags);
    if (UNLIKELY(!use->began)) {
        use->first_ns = use->busy_until_ns = operation->start_ns;
        use->began = true;
    }
    int64_t from_ns = GREATER(operation->start_ns, use->busy_until_ns);
    struct busy_change change = {from_ns - use->busy_until_ns,
                                 GREATER(operation->end_ns - from_ns, 0)};
    use->idle_ns += change.gap_ns;
    if (UNLIKELY(use->process != queue->process || use->pause->depth || use->paused_ns ||
                 use->range || use->hiding)) {
        int64_t unrecorded_ns = take_unrecorded(busy, use, operation, change.gap_ns);
        use->unrecorded_ns += unrecorded_ns;
        use->idle_ns -= unrecorded_ns;
        change.unrecorded = unrecorded_ns;
    }
    if (UNLIKELY(operation->flags & OPERATION_HIDES_WORK))
        use->hiding = queue;
    use->busy_ns += change.added_ns;
    use->busy_until_ns = from_ns + change.added_ns;
    return change;
}

static inline void add_aside(struct busy *busy, const struct batch_event *aside)
{
    if (moment_record_of(aside, RECORD_gap))
        add_switch(busy, aside);
    else if (UNLIKELY(busy->range) && aside->kind == EVENT_SCOPE_BEGIN &&
             aside->scope->name == busy->range && !aside->scope->original)
        busy->range_began_ns = aside->time_ns;
}

static HOT_LOOP void annotate_busy(void *state, struct annotated_batch *annotated, void *column)
{
    const struct batch *batch = annotated->batch;
    struct busy_change *changes = column;
    for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
        for (size_t i = walk.first; i < walk.end; i++)
            changes[i] = add_operation(state, batch_operation(batch, i));
        if (walk.aside)
            add_aside(state, walk.aside);
    }
    annotated->busy = changes;
}

static void open_busy(void *state, struct analysis *analysis)
{
    ((struct busy *)state)->timeline = analysis->timeline;
}

static void close_busy(void *state)
{
    struct busy *busy = state;
    VECTOR_FREE(&busy->by_device);
    map_free(&busy->pauses);
    arena_free(&busy->arena);
}

const struct fold busy_fold = {
    .size = sizeof(struct busy),
    .open = open_busy,
    .annotate = annotate_busy,
    .column_size = sizeof(struct busy_change),
    .takes_parts = true,
    .close = close_busy,
};
