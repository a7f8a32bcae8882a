/* CUPTI holds back finished work with the unfinished, so silence alone proves no stall. The process
 * is therefore asked to give up its records. Their times say when work last finished, but what was
 * in flight will never be heard of again: after that, only a sign of life clears the suspects. */
#include "collect/flight/stalls.h"

#include "collect/flight/wording.h"
#include "print/units.h"
#include "tracker/calls.h"

/* The process's next poll comes within a tenth of a second. */
#define NAMING_NS (500 * MILLISECOND_NS)

enum { MAX_QUEUES = 16, MAX_NAME_BYTES = 300 };

enum phase { MOVING, ASKED, SUSPECTED, TOLD };

struct suspect {
    uint32_t queue;
    int64_t launch_ns;
    struct buffer text;
};

struct progress {
    enum phase phase;
    int64_t moved_ns, asked_ns, tell_at_ns;
    /* Since it was asked: */
    bool revived;
    VECTOR(uint32_t) awaited_queues; /* of the waits that have returned, until they are judged */
    uint64_t finished, given_up;
    double finished_ns;
    VECTOR(struct suspect) suspects; /* the oldest on each queue */
};

static struct progress *progress_of(struct stalls *stalls, uint32_t process)
{
    struct progress *progress = map_get(&stalls->by_process, process);
    if (!progress)
        map_put(&stalls->by_process, process, progress = NEW(struct progress));
    return progress;
}

/* A wait with no queue, as for an event or a whole device, may have been for any. */
static bool shows_life(struct progress *progress)
{
    VECTOR_EACH (queue, &progress->awaited_queues)
        VECTOR_EACH (suspect, &progress->suspects)
            progress->revived |= !*queue || *queue == suspect->queue;
    progress->awaited_queues.count = 0;
    return progress->revived;
}

static void forget_suspects(struct progress *progress)
{
    VECTOR_EACH (suspect, &progress->suspects)
        VECTOR_FREE(&suspect->text);
    VECTOR_FREE(&progress->suspects);
    VECTOR_FREE(&progress->awaited_queues);
}

static void describe(struct buffer *text, const struct definitions *definitions,
                     const struct open_call *launch, uint32_t work, uint32_t queue_id,
                     uint64_t node)
{
    const struct queue_record *queue = definition_of(definitions, RECORD_queue, queue_id);
    const struct device_record *device =
        queue ? definition_of(definitions, RECORD_device, queue->device) : NULL;
    if (device)
        buffer_printf(text, "on device %u, queue %llu ", device->ordinal,
                      (unsigned long long)queue->number);
    buffer_append_text(text, work ? "the oldest is " : "the oldest is the work of ");
    size_t name_starts = text->count;
    if (work)
        append_work_name(text, definitions, work);
    else
        buffer_append_text(text, name_text(definitions, launch->begin.name));
    text->count = LESSER(text->count, name_starts + MAX_NAME_BYTES);
    if (launch->scope) {
        buffer_append_text(text, " in scope ");
        append_scope_path(text, definitions, launch->scope);
    }
    const struct node_site *site =
        node ? graphs_site(launch->process, node, launch->start_ns) : NULL;
    uint32_t stack = site && site->stack ? site->stack : launch->begin.stack;
    buffer_append_text(text, stack ? ", launched" : "");
    append_stack(text, definitions, stack);
    if (launch->pending_others)
        buffer_printf(text,
                      "; but --light did not time it, and what runs may be one of the %u after it",
                      launch->pending_others);
}

static void consider(struct stalls *stalls, struct progress *progress,
                     const struct open_call *launch, uint32_t work, uint32_t queue, uint64_t node)
{
    struct suspect *place = NULL;
    VECTOR_EACH (suspect, &progress->suspects)
        if (suspect->queue == queue)
            place = suspect;
    if (place ? place->launch_ns <= launch->start_ns : progress->suspects.count == MAX_QUEUES)
        return;
    if (!place) {
        VECTOR_PUSH(&progress->suspects, (struct suspect){0});
        place = &progress->suspects.items[progress->suspects.count - 1];
    }
    place->queue = queue;
    place->launch_ns = launch->start_ns;
    place->text.count = 0;
    describe(&place->text, splitter_definitions(stalls->splitter), launch, work, queue, node);
}

static void start_over(struct progress *progress, enum phase phase, int64_t moved_ns)
{
    forget_suspects(progress);
    *progress = (struct progress){phase, moved_ns};
}

static void take_operation(struct stalls *stalls, struct progress *progress,
                           const struct operation_record *record, const struct open_call *call)
{
    const struct queue_record *queue =
        definition_of(splitter_definitions(stalls->splitter), RECORD_queue, record->queue);
    struct operation_times timed = tracker_operation_times(splitter_tracker(stalls->splitter),
                                                           record, queue ? queue->clock : 0, call);
    if (timed.flags & OPERATION_INVALID) {
        progress->given_up++;
        if (progress->phase == ASKED && call)
            consider(stalls, progress, call, record->work, record->queue, record->node);
    } else if (progress->phase != ASKED) {
        start_over(progress, MOVING, stalls->now_ns);
    } else if (timed.end_ns > progress->asked_ns) {
        progress->revived = true;
    } else {
        progress->moved_ns = GREATER(progress->moved_ns, timed.end_ns);
        progress->finished++;
        progress->finished_ns += (double)(timed.end_ns - timed.start_ns);
    }
}

void stalls_take_record(struct stalls *stalls, uint32_t thread, const struct record *record,
                        const struct open_call *call)
{
    bool ends_wait = record->kind == RECORD_call_end && call->kind == CALL_WAIT;
    if (record->kind != RECORD_operation && record->kind != RECORD_process_end && !ends_wait)
        return;
    uint32_t process = tracker_process_of(splitter_tracker(stalls->splitter), thread);
    struct progress *progress = progress_of(stalls, process);
    if (record->kind == RECORD_process_end) {
        forget_suspects(progress);
        free(map_remove(&stalls->by_process, process));
    } else if (ends_wait) {
        if (progress->phase == ASKED || progress->phase == SUSPECTED)
            VECTOR_PUSH(&progress->awaited_queues, call->queue);
    } else if (progress->phase == MOVING) {
        progress->moved_ns = stalls->now_ns;
    } else {
        take_operation(stalls, progress, RECORD_AS(operation, record), call);
    }
}

/* Returns when the oldest launch still in flight began, and makes suspects of them if asked to. */
static int64_t survey(struct stalls *stalls, const struct split_tape *tape, uint32_t process,
                      struct progress *suspecting)
{
    const struct tracker *tracker = splitter_tracker(stalls->splitter);
    const struct list *lists[] = {&tracker->overdue, &tracker->awaited};
    int64_t oldest_ns = INT64_MAX;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_EACH (struct open_call, launch, lists[i]) {
            /* One that its back end has given up on is lost rather than stuck. */
            bool given_up = launch->process->watermark_ns[launch->api] > launch->start_ns &&
                            !launch->pending && !(launch->flags & CALL_OPEN);
            if (launch->process->id != process || given_up || !launch_is_unfinished(launch) ||
                !split_tape_keeps(tape, launch))
                continue;
            oldest_ns = LESSER(oldest_ns, launch->start_ns);
            if (suspecting)
                consider(stalls, suspecting, launch, launch->pending, launch->queue, 0);
        }
    }
    return oldest_ns;
}

static void suspect_the_unfinished(struct stalls *stalls, const struct split_tape *tape,
                                   uint32_t process, struct progress *progress)
{
    survey(stalls, tape, process, progress);
    if (!progress->suspects.count) {
        start_over(progress, MOVING, stalls->now_ns);
        return;
    }
    int64_t oldest_ns = INT64_MAX;
    VECTOR_EACH (suspect, &progress->suspects)
        oldest_ns = LESSER(oldest_ns, suspect->launch_ns);
    progress->phase = SUSPECTED;
    progress->moved_ns = GREATER(progress->moved_ns, oldest_ns);
    progress->tell_at_ns = progress->moved_ns + stalls->limit_ns;
    if (progress->tell_at_ns <= progress->asked_ns) {
        /* It has stalled, whatever came of it since. */
        progress->revived = false;
        progress->awaited_queues.count = 0;
    } else if (progress->finished) {
        double at_its_pace_ns =
            progress->finished_ns / (double)progress->finished * (double)progress->given_up;
        progress->tell_at_ns += (int64_t)LESSER(at_its_pace_ns, 3600e9);
    }
}

static void tell(const struct progress *progress, const struct traced_process *traced,
                 int64_t now_ns, struct buffer *lines)
{
    VECTOR_EACH (suspect, &progress->suspects) {
        buffer_printf(lines, "stall: the GPU work of process %d has made no progress for ",
                      (int)traced->pid);
        buffer_append_text(lines, duration_text(now_ns - progress->moved_ns).text);
        buffer_printf(lines, "; %s", buffer_text(&suspect->text));
        VECTOR_PUSH(lines, 0);
    }
}

void stalls_check(struct stalls *stalls, const struct split_tape *tape,
                  struct traced_process *traced, int64_t now_ns, struct buffer *lines)
{
    struct progress *progress = progress_of(stalls, traced->process);
    stalls->now_ns = now_ns;
    if (progress->phase == MOVING && now_ns - progress->moved_ns > stalls->limit_ns &&
        survey(stalls, tape, traced->process, NULL) < now_ns - stalls->limit_ns) {
        *progress = (struct progress){ASKED, progress->moved_ns, now_ns};
        traced_process_tell_stalled(traced);
    }
    if (progress->phase == ASKED && now_ns - progress->asked_ns > NAMING_NS)
        suspect_the_unfinished(stalls, tape, traced->process, progress);
    if (progress->phase == SUSPECTED && shows_life(progress))
        start_over(progress, MOVING, now_ns);
    if (progress->phase == SUSPECTED && now_ns >= progress->tell_at_ns) {
        tell(progress, traced, now_ns, lines);
        start_over(progress, TOLD, now_ns);
    }
}

void stalls_free(struct stalls *stalls)
{
    MAP_EACH (slot, &stalls->by_process) {
        forget_suspects(slot->value);
        free(slot->value);
    }
    map_free(&stalls->by_process);
}
