#include "analysis/frame_tracker.h"

#include "analysis/histogram.h"
#include "base/macros.h"
#include "base/vector.h"

#include <string.h>

/* A frame has all its work once the work known of it has been over for this long. */
#define SETTLE_NS SECOND_NS
enum { MOST_HELD_FRAMES = 1 << 18, MOST_RUNNING = 16, MOST_SEQUENCES = 1024 };

struct held_frame {
    struct gpu_frame frame;
    int64_t covered_until_ns; /* by its own work */
};

struct running_work {
    const struct work *work;
    int64_t start_ns, end_ns;
};

struct sequence_state {
    struct frame_sequence sequence; /* it has no name before its first present */
    const struct thread *presenter;
    struct held_frame open;
    VECTOR(struct held_frame) held;
    size_t first_held;
    int64_t handed_until_ns; /* the end of the last frame handed on */
    int64_t settled_work_ns; /* and of its work */
    int64_t busy_ns, busy_until_ns, busy_at_present_ns;
    struct running_work running[MOST_RUNNING];
    size_t running_count;
};

struct frame_tracker {
    const struct timeline *timeline;
    void (*take)(void *context, const struct gpu_frame *frame);
    void *context;
    VECTOR(struct sequence_state *) states;
    uint32_t named_count;
    uint32_t queues_seen; /* none of the first so many may present */
};

struct frame_tracker *frame_tracker_open(const struct timeline *timeline,
                                         void (*take)(void *context, const struct gpu_frame *frame),
                                         void *context)
{
    struct frame_tracker *tracker = NEW(struct frame_tracker);
    *tracker = (struct frame_tracker){timeline, take, context};
    return tracker;
}

static struct sequence_state *add_state(struct frame_tracker *tracker,
                                        const struct process *process, const struct device *device)
{
    if (tracker->states.count == MOST_SEQUENCES)
        return NULL;
    struct sequence_state *state = NEW(struct sequence_state);
    state->sequence = (struct frame_sequence){.process = process, .device = device};
    state->open = (struct held_frame){{&state->sequence, 1, TIME_UNKNOWN}, TIME_UNKNOWN};
    state->handed_until_ns = state->settled_work_ns = state->busy_until_ns = TIME_UNKNOWN;
    VECTOR_PUSH(&tracker->states, state);
    return state;
}

static int64_t overlap_with_open(const struct sequence_state *state, int64_t start_ns,
                                 int64_t end_ns)
{
    return GREATER(end_ns - GREATER(start_ns, state->open.frame.begin_ns), 0);
}

/* Counts what has run by now towards the open frame's longest, and forgets what is over. */
static void review_running(struct sequence_state *state, int64_t now_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < state->running_count; i++) {
        const struct running_work *running = &state->running[i];
        int64_t ran_ns =
            overlap_with_open(state, running->start_ns, LESSER(running->end_ns, now_ns));
        if (ran_ns > state->open.frame.longest_ns) {
            state->open.frame.longest = running->work;
            state->open.frame.longest_ns = ran_ns;
        }
        if (running->end_ns > now_ns)
            state->running[kept++] = *running;
    }
    state->running_count = kept;
}

/* Adds the part of an operation that lies after all that was covered before. */
static void cover(int64_t *total_ns, int64_t *until_ns, const struct operation *operation)
{
    if (operation->end_ns > *until_ns) {
        *total_ns += operation->end_ns - GREATER(operation->start_ns, *until_ns);
        *until_ns = operation->end_ns;
    }
}

static struct held_frame *submitter(struct sequence_state *state, int64_t launch_ns)
{
    size_t low = state->first_held, high = state->held.count;
    if (launch_ns <= state->handed_until_ns)
        return NULL;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (state->held.items[middle].frame.end_ns < launch_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low < state->held.count ? &state->held.items[low] : &state->open;
}

static bool is_inside_pass(const struct operation *operation)
{
    while ((operation = operation->parent))
        if (operation->work->kind == OPERATION_PASS)
            return true;
    return false;
}

static void add_work(struct sequence_state *state, const struct operation *operation)
{
    bool is_pass = operation->work->kind == OPERATION_PASS;
    int64_t launch_ns = operation->launch ? operation->launch->start_ns : operation->start_ns;
    struct held_frame *owner = submitter(state, launch_ns);
    if (owner)
        owner->frame.passes += is_pass;
    if (operation->flags & OPERATION_INVALID || (!is_pass && operation->flags & OPERATION_ENCLOSES))
        return;
    if (state->open.frame.begin_ns == TIME_UNKNOWN)
        state->open.frame.begin_ns = LESSER(launch_ns, operation->start_ns);
    if (owner) {
        owner->frame.operations++;
        cover(&owner->frame.gpu_ns, &owner->covered_until_ns, operation);
    }
    cover(&state->busy_ns, &state->busy_until_ns, operation);
    if (is_inside_pass(operation))
        return;
    review_running(state, operation->start_ns);
    if (state->running_count < MOST_RUNNING)
        state->running[state->running_count++] =
            (struct running_work){operation->work, operation->start_ns, operation->end_ns};
}

static bool may_present(const struct queue *queue)
{
    return queue->api == API_VULKAN || queue->api == API_WEBGPU || queue->api == API_CUSTOM;
}

static void add_operation(struct frame_tracker *tracker, const struct operation *operation)
{
    const struct queue *queue = operation->queue;
    bool has_sequence = false;
    VECTOR_EACH (each, &tracker->states) {
        const struct frame_sequence *sequence = &(*each)->sequence;
        if (sequence->process != queue->process)
            continue;
        has_sequence |= sequence->device == queue->device;
        /* A shadow has a device of its own, whose frames are all that it counts in. */
        if (sequence->device ? sequence->device == queue->device
                             : !(operation->flags & OPERATION_SHADOW))
            add_work(*each, operation);
    }
    struct sequence_state *first = !has_sequence && may_present(queue)
                                       ? add_state(tracker, queue->process, queue->device)
                                       : NULL;
    if (first)
        add_work(first, operation);
}

static void add_call(struct sequence_state *state, const struct call *call)
{
    struct gpu_frame *frame = &state->open.frame;
    if (call->flags & CALL_OPEN || call->depth > 1 || frame->begin_ns == TIME_UNKNOWN)
        return;
    int64_t spent_ns = overlap_with_open(state, call->start_ns, call->end_ns);
    bool by_presenter = !state->presenter || call->thread == state->presenter;
    if (call->kind == CALL_ACQUIRE || call->kind == CALL_PRESENT)
        frame->display_ns = sum_bounded(frame->display_ns, spent_ns);
    else if (call->kind == CALL_WAIT && by_presenter)
        frame->wait_ns = sum_bounded(frame->wait_ns, spent_ns);
    else if (call->kind == CALL_COMPILE && by_presenter)
        frame->compile_ns = sum_bounded(frame->compile_ns, spent_ns);
    else if (call->kind == CALL_COMPILE)
        frame->background_compile_ns = GREATER(frame->background_compile_ns, spent_ns);
}

static struct sequence_state *state_presented(struct frame_tracker *tracker,
                                              const struct event *event)
{
    const struct present_record *present = RECORD_AS(present, event->record);
    const struct name *name = timeline_name(tracker->timeline, present->name);
    const struct device *device = timeline_device(tracker->timeline, present->device);
    struct sequence_state *state = NULL;
    VECTOR_EACH (each, &tracker->states) {
        const struct frame_sequence *sequence = &(*each)->sequence;
        if (sequence->process == event->process && sequence->device == device &&
            (sequence->name == name || !sequence->name))
            state = *each;
    }
    state = state ? state : add_state(tracker, event->process, device);
    if (state && !state->sequence.name) {
        state->sequence.name = name;
        state->sequence.index = tracker->named_count++;
    }
    return state;
}

/* Every operation that starts before now has been seen, so the busy time up to now is known. */
static void add_present(struct frame_tracker *tracker, const struct event *event)
{
    struct sequence_state *state = state_presented(tracker, event);
    if (!state)
        return;
    struct gpu_frame *frame = &state->open.frame;
    int64_t now_ns = event->time_ns;
    int64_t busy_ns =
        state->busy_ns - (state->busy_until_ns > now_ns ? state->busy_until_ns - now_ns : 0);
    if (frame->begin_ns == TIME_UNKNOWN || frame->begin_ns > now_ns)
        frame->begin_ns = now_ns;
    review_running(state, now_ns);
    frame->end_ns = now_ns;
    frame->idle_ns = GREATER(now_ns - frame->begin_ns - (busy_ns - state->busy_at_present_ns), 0);
    VECTOR_PUSH(&state->held, state->open);
    state->open = (struct held_frame){{&state->sequence, frame->number + 1, now_ns}, TIME_UNKNOWN};
    state->busy_at_present_ns = busy_ns;
    state->presenter = event->thread;
}

static void hand_on(struct frame_tracker *tracker, struct sequence_state *state, int64_t now_ns)
{
    for (; state->first_held < state->held.count; state->first_held++) {
        const struct held_frame *held = &state->held.items[state->first_held];
        int64_t work_ns = GREATER(state->settled_work_ns, held->covered_until_ns);
        if (now_ns != INT64_MAX && now_ns - SETTLE_NS < GREATER(work_ns, held->frame.end_ns) &&
            state->held.count - state->first_held <= MOST_HELD_FRAMES)
            break;
        state->settled_work_ns = work_ns;
        state->handed_until_ns = held->frame.end_ns;
        tracker->take(tracker->context, &held->frame);
    }
    if (state->first_held > state->held.count / 2) {
        state->held.count -= state->first_held;
        memmove(state->held.items, state->held.items + state->first_held,
                state->held.count * sizeof *state->held.items);
        state->first_held = 0;
    }
}

void frame_tracker_add(struct frame_tracker *tracker, const struct event *event)
{
    if (event->kind == EVENT_OPERATION) {
        add_operation(tracker, event->operation);
    } else if (event->kind == EVENT_CALL && event->call->kind != CALL_LAUNCH) {
        VECTOR_EACH (each, &tracker->states)
            if ((*each)->sequence.process == event->process)
                add_call(*each, event->call);
    } else if (event->kind == EVENT_MOMENT && event->record->kind == RECORD_present) {
        add_present(tracker, event);
        VECTOR_EACH (each, &tracker->states)
            hand_on(tracker, *each, event->time_ns);
    }
}

void frame_tracker_add_batch(struct frame_tracker *tracker, const struct batch *batch)
{
    bool has_graphics = tracker->states.count;
    for (uint32_t index = tracker->queues_seen + 1;
         !has_graphics && index <= timeline_count(tracker->timeline, FIELD_QUEUE); index++) {
        has_graphics = may_present(timeline_queue(tracker->timeline, index));
        tracker->queues_seen += !has_graphics;
    }
    for (size_t i = 0; i < batch->aside_count && !has_graphics; i++)
        has_graphics = moment_record_of(&batch->asides[i], RECORD_present);
    for (size_t i = 0; has_graphics && i < batch->event_count; i++) {
        struct event event = event_of(&batch->events[i]);
        frame_tracker_add(tracker, &event);
    }
}

void frame_tracker_finish(struct frame_tracker *tracker)
{
    VECTOR_EACH (each, &tracker->states)
        hand_on(tracker, *each, INT64_MAX);
}

void frame_tracker_close(struct frame_tracker *tracker)
{
    if (!tracker)
        return;
    VECTOR_EACH (each, &tracker->states) {
        VECTOR_FREE(&(*each)->held);
        free(*each);
    }
    VECTOR_FREE(&tracker->states);
    free(tracker);
}
