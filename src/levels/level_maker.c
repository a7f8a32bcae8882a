#include "levels/level_maker.h"

#include "base/room.h"
#include "format/level_coding.h"

#include <string.h>

enum {
    FINEST_SHIFT = 10,
    MOST_ENTRIES = ROOM(2048, 32),
    SEGMENT_BYTES_AN_ENTRY = ROOM(1024, 64),
    LEAST_SEGMENT_BYTES = ROOM(32 << 10, 1), /* a smaller one is scanned in a moment */
    /* A segment starts this many levels below where the last ended, to spare moving up again. */
    SHIFTS_BACK = 3,
};

enum { ROW_OF_QUEUES, ROW_OF_CALLS }; /* and then one for each depth of scopes */

/* A track within one segment. */
struct track_ids {
    uint32_t type, depth_or_name, thread, queue_or_device;
};

/* Its fields are all 0 if the id is not of that kind. */
#define DEFINED(maker, event, id) RECORD_AS(event, definition_of(maker, RECORD_##event, id))

static const struct record *definition_of(const struct level_maker *maker, unsigned kind,
                                          uint32_t id)
{
    static const uint64_t nothing[RECORD_MAX_FIELDS + 1];
    const struct record *record = definitions_get(maker->definitions, id);
    return record && record->kind == kind ? record : (const void *)nothing;
}

static void describe(const struct level_maker *maker, struct track_ids ids, uint64_t *facts)
{
    const struct thread_record *thread = DEFINED(maker, thread, ids.thread);
    const struct queue_record *queue = DEFINED(maker, queue, ids.queue_or_device);
    const struct device_record *device =
        DEFINED(maker, device, ids.type == TRACK_QUEUE ? queue->device : ids.queue_or_device);
    const struct process_record *process =
        DEFINED(maker, process, device->process ? device->process : thread->process);
    facts[TRACK_FACT_TYPE] = ids.type;
    facts[ids.type == TRACK_SCOPES ? TRACK_FACT_DEPTH : TRACK_FACT_NAME] = ids.depth_or_name;
    facts[TRACK_FACT_RECORDING] = process->recording;
    facts[TRACK_FACT_PROCESS] = process->serial;
    facts[TRACK_FACT_PID] = process->pid;
    if (ids.type == TRACK_CALLS || ids.type == TRACK_SCOPES || ids.type == TRACK_MARKS) {
        facts[TRACK_FACT_THREAD] = thread->serial;
        facts[TRACK_FACT_TID] = thread->tid;
    }
    facts[TRACK_FACT_API] = device->api;
    facts[TRACK_FACT_DEVICE] = device->ordinal;
    facts[TRACK_FACT_CONTEXT] = queue->context;
    facts[TRACK_FACT_QUEUE] = queue->number;
}

static struct level_track *find_or_add_track(struct level_maker *maker, struct track_ids ids)
{
    struct dictionary_entry *entry = dictionary_enter(&maker->tracks_by_ids, &ids, sizeof ids);
    if (!entry->value) {
        struct level_track *track = entry->value = levels_add_track(&maker->levels);
        describe(maker, ids, track->facts);
    }
    return entry->value;
}

/* For the busy tracks, which one id tells from the others in their row of the cache. */
static inline struct level_track *recent_track(struct level_maker *maker, unsigned row, uint32_t id,
                                               struct track_ids ids)
{
    struct recent_track *recent = &maker->recent[row][id % COUNT_OF(maker->recent[row])];
    if (UNLIKELY(recent->id != id || !recent->track))
        *recent = (struct recent_track){id, find_or_add_track(maker, ids)};
    return recent->track;
}

static inline int64_t on_tape(const struct level_maker *maker, int64_t time_ns)
{
    return (int64_t)((uint64_t)time_ns - (uint64_t)maker->origin_ns);
}

static inline void add_span(struct level_maker *maker, struct level_track *track, int64_t start_ns,
                            int64_t end_ns, uint32_t name)
{
    levels_add_span(&maker->levels, track, on_tape(maker, start_ns), on_tape(maker, end_ns), name);
}

/* One that stands for a replay's nodes counts as one span. */
void level_maker_take_operation(struct level_maker *maker, const struct operation_record *record,
                                const struct open_call *launch)
{
    const struct record *queue = definitions_get(maker->definitions, record->queue);
    if (!queue || queue->kind != RECORD_queue || record->flags & OPERATION_NOT_BUSY)
        return;
    struct operation_times times =
        tracker_operation_times(maker->tracker, record, RECORD_AS(queue, queue)->clock, launch);
    struct track_ids ids = {TRACK_QUEUE, .queue_or_device = record->queue};
    if (!(times.flags & OPERATION_NOT_BUSY))
        add_span(maker, recent_track(maker, ROW_OF_QUEUES, record->queue, ids), times.start_ns,
                 times.end_ns, record->work);
}

void level_maker_take_call(struct level_maker *maker, const struct open_call *call)
{
    struct track_ids ids = {TRACK_CALLS, .thread = call->thread};
    add_span(maker, recent_track(maker, ROW_OF_CALLS, call->thread, ids), call->start_ns,
             call->end_ns, call->begin.name);
}

void level_maker_take_moment(struct level_maker *maker, uint32_t thread,
                             const struct record *record)
{
    if (record->kind == RECORD_mark) {
        const struct mark_record *mark = RECORD_AS(mark, record);
        struct track_ids ids = {TRACK_MARKS, .thread = thread};
        add_span(maker, find_or_add_track(maker, ids), mark->time, mark->time, mark->name);
    } else if (record->kind == RECORD_present) {
        const struct present_record *frame = RECORD_AS(present, record);
        struct track_ids ids = {TRACK_FRAMES, frame->name, thread, frame->device};
        add_span(maker, find_or_add_track(maker, ids), frame->time, frame->time, 0);
    } else if (record->kind == RECORD_plot) {
        const struct plot_record *plot = RECORD_AS(plot, record);
        struct track_ids ids = {TRACK_PLOT, plot->name, thread, plot->device};
        levels_add_sample(&maker->levels, find_or_add_track(maker, ids), on_tape(maker, plot->time),
                          plot->value);
    }
}

void level_maker_end_scope(struct level_maker *maker, uint32_t thread, const struct scope *scope,
                           int64_t end_ns)
{
    struct track_ids ids = {TRACK_SCOPES, scope->depth, thread};
    if (scope->depth <= LEVELS_SCOPE_DEPTHS)
        add_span(maker, recent_track(maker, ROW_OF_CALLS + scope->depth, thread, ids),
                 GREATER(scope->begin_ns, maker->scopes_since_ns), end_ns,
                 INSTANCE(scope, scope)->name);
}

void level_maker_end_open_scopes(struct level_maker *maker, int64_t end_ns)
{
    LIST_EACH (struct process_state, process, &maker->tracker->processes) {
        if (maker->head && (uintptr_t)map_get(maker->heads, process->id) != maker->head)
            continue;
        LIST_EACH (struct thread_state, thread, &process->threads)
            VECTOR_EACH (open, &thread->scopes)
                level_maker_end_scope(maker, thread->id, open->scope, end_ns);
    }
}

void level_maker_finish(struct level_maker *maker, struct buffer *coded)
{
    if (coded)
        levels_encode(&maker->levels, maker->definitions, coded);
    levels_free(&maker->levels);
    dictionary_free(&maker->tracks_by_ids);
    memset(maker->recent, 0, sizeof maker->recent);
}

struct levels level_maker_first_levels(void)
{
    return (struct levels){FINEST_SHIFT, MOST_ENTRIES};
}

void level_maker_end_segment(struct level_maker *maker, struct tape_writer *writer)
{
    struct levels *levels = &maker->levels;
    unsigned shift = levels->shift;
    tape_writer_flush(writer);
    size_t bytes = tape_writer_segment_bytes(writer), entries = bytes / SEGMENT_BYTES_AN_ENTRY;
    bool pays = bytes >= LEAST_SEGMENT_BYTES && 2 * levels->tracks.count <= entries;
    levels->most_entries = pays ? entries : MOST_ENTRIES;
    levels_fit(levels);

    struct buffer coded = {0};
    level_maker_finish(maker, pays ? &coded : NULL);
    tape_writer_end_segment(writer, coded.items, coded.count);
    VECTOR_FREE(&coded);
    *levels =
        (struct levels){GREATER(shift, FINEST_SHIFT + SHIFTS_BACK) - SHIFTS_BACK, MOST_ENTRIES};
}
