#include "analysis/host_activity.h"

#include "analysis/frameworks.h"
#include "analysis/histogram.h"

#include <string.h>

/* By the device's clock, a wait may seem to end just before the work that it waited for. */
#define CLOCK_SLACK_NS (10 * MICROSECOND_NS)

enum { MOST_THREADS = 64, MOST_QUEUE_WAITS = 4096 };

static struct host_activity *activity_of(struct watched_device *device, const struct thread *thread)
{
    VECTOR_EACH (activity, &device->threads)
        if (activity->thread == thread)
            return activity;
    if (device->threads.count == MOST_THREADS)
        return &device->threads.items[MOST_THREADS - 1];
    VECTOR_RESERVE(&device->threads, device->threads.count + 1);
    struct host_activity *activity = &device->threads.items[device->threads.count++];
    memset(activity, 0, offsetof(struct host_activity, samples));
    activity->thread = thread;
    return activity;
}

static int64_t idle_part(const struct watched_device *device, int64_t start_ns, int64_t end_ns)
{
    int64_t from_ns = GREATER(start_ns, device->busy_until_ns);
    return end_ns > from_ns ? end_ns - from_ns : 0;
}

/* IDLE_CALL_CAUSES for a call that explains nothing. */
static enum idle_cause cause_of(const struct call *call)
{
    switch (call->kind) {
    case CALL_LAUNCH:
        return call->flags & CALL_BLOCKING ? IDLE_HOST_WAIT : IDLE_CALL_CAUSES;
    case CALL_WAIT:
        return IDLE_HOST_WAIT;
    case CALL_ALLOCATE:
    case CALL_FREE:
        return IDLE_ALLOCATION;
    case CALL_COMPILE:
        return IDLE_COMPILATION;
    case CALL_ACQUIRE:
    case CALL_PRESENT:
        return IDLE_DISPLAY;
    case CALL_COMMUNICATE:
        return IDLE_COMMUNICATION;
    case CALL_COLLECT_GARBAGE:
        return IDLE_GARBAGE_COLLECTION;
    default:
        return IDLE_CALL_CAUSES;
    }
}

static void note_call(struct host_watch *watch, struct watched_device *device,
                      const struct call *call, enum idle_cause cause)
{
    if (call->flags & CALL_OPEN || call->end_ns < device->busy_until_ns - CLOCK_SLACK_NS)
        return;
    struct call_clue *clue = &activity_of(device, call->thread)->calls[cause];
    int64_t length_ns = GREATER(call->end_ns - call->start_ns, 1);
    clue->idle_ns = sum_bounded(clue->idle_ns, idle_part(device, call->start_ns, call->end_ns));
    clue->blocked_ns = sum_bounded(clue->blocked_ns, length_ns);
    clue->began_busy |= call->start_ns < device->busy_until_ns;
    if (length_ns > clue->longest_ns) {
        clue->longest_ns = length_ns;
        clue->path = scope_path_of(call->scope);
        clue->frame = own_code_frame(watch->own_code, call->stack);
    }
}

static void note_scope(struct watched_device *device, const struct scope *scope,
                       const struct thread *thread)
{
    int64_t idle_ns = idle_part(device, scope->begin_ns, scope->end_ns);
    if (!idle_ns)
        return;
    struct host_activity *activity = activity_of(device, thread);
    bool encloses_it = activity->scope.path && activity->scope.idle_ns * 2 >= idle_ns &&
                       activity->scope.idle_ns * 2 >= scope->end_ns - device->busy_until_ns;
    if (idle_ns > activity->scope.idle_ns && !encloses_it) {
        activity->scope.idle_ns = idle_ns;
        activity->scope.path = scope_path_of(scope);
    }
}

bool host_watch_is_between_requests(const struct host_watch *watch,
                                    const struct host_sample_record *sample)
{
    return sample->cpu_ns < sample->period_ns / 2 &&
           phase_of_stack(watch->frameworks, timeline_stack(watch->timeline, sample->stack)) ==
               PHASE_NO_REQUESTS;
}

static void note_sample(struct host_watch *watch, struct watched_device *device,
                        const struct host_sample_record *sample, const struct thread *thread)
{
    int64_t idle_ns = idle_part(device, sample->time - sample->period_ns, sample->time);
    if (!idle_ns)
        return;
    struct host_activity *activity = activity_of(device, thread);
    const struct stack *stack = timeline_stack(watch->timeline, sample->stack);
    const struct frame *frame = own_code_frame(watch->own_code, stack);
    double running_share = LESSER((double)sample->cpu_ns / sample->period_ns, 1.0);
    activity->sampled_ns += idle_ns;
    activity->running_ns += (int64_t)((double)idle_ns * running_share);
    if (host_watch_is_between_requests(watch, sample))
        activity->between_requests_ns += idle_ns;
    struct sample_clue *least = activity->samples;
    for (struct sample_clue *clue = least; clue < activity->samples + activity->sample_count;
         clue++) {
        if (clue->frame == frame) {
            clue->ns += idle_ns;
            return;
        }
        least = clue->ns < least->ns ? clue : least;
    }
    if (activity->sample_count < MOST_SAMPLE_CLUES)
        least = &activity->samples[activity->sample_count++];
    *least = (struct sample_clue){frame, stack, idle_ns};
}

static void note_queue_wait(struct host_watch *watch, const struct call *call)
{
    struct watched_queue *queue = VECTOR_AT(&watch->queues, call->queue->index);
    if (queue->waits_ns.count == MOST_QUEUE_WAITS) {
        size_t spent = GREATER(queue->first, MOST_QUEUE_WAITS / 2);
        queue->waits_ns.count -= spent;
        memmove(queue->waits_ns.items, queue->waits_ns.items + spent,
                queue->waits_ns.count * sizeof(int64_t));
        queue->first = 0;
    }
    VECTOR_PUSH(&queue->waits_ns, call->start_ns);
}

void host_watch_add(struct host_watch *watch, const struct event *event)
{
    const struct thread *thread = event->thread;
    const struct host_sample_record *sample = NULL;
    enum idle_cause cause = IDLE_CALL_CAUSES;
    if (event->kind == EVENT_CALL) {
        if (event->call->kind == CALL_QUEUE_WAIT && event->call->queue)
            note_queue_wait(watch, event->call);
        if ((cause = cause_of(event->call)) == IDLE_CALL_CAUSES)
            return;
    } else if (event->kind == EVENT_MOMENT) {
        if (event->record->kind != RECORD_host_sample)
            return;
        sample = RECORD_AS(host_sample, event->record);
        thread = sample->thread ? timeline_thread(watch->timeline, sample->thread) : thread;
    }
    if (!thread || thread->process->index >= watch->processes.count)
        return;
    VECTOR_EACH (index, &watch->processes.items[thread->process->index].devices) {
        struct watched_device *device = &watch->devices.items[*index];
        if (sample)
            note_sample(watch, device, sample, thread);
        else if (event->kind == EVENT_CALL)
            note_call(watch, device, event->call, cause);
        else
            note_scope(device, event->scope, thread);
    }
}

/* A thread's waits are its own, but a compilation or a collection may hold up its whole process,
 * and a worker that is not sampled may be waiting for the thread that is. */
static void borrow_clues(struct host_activity *activity, const struct host_activity *other)
{
    static const enum idle_cause shared[] = {IDLE_COMPILATION, IDLE_GARBAGE_COLLECTION,
                                             IDLE_DISPLAY};
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        if (other->calls[shared[i]].idle_ns > activity->calls[shared[i]].idle_ns)
            activity->calls[shared[i]] = other->calls[shared[i]];
    if (activity->sampled_ns)
        return;
    activity->sampled_ns = other->sampled_ns;
    activity->running_ns = other->running_ns;
    activity->between_requests_ns = other->between_requests_ns;
    activity->sample_count = other->sample_count;
    memcpy(activity->samples, other->samples, other->sample_count * sizeof *other->samples);
}

const struct host_activity *host_watch_activity(struct host_watch *watch,
                                                const struct operation *operation,
                                                struct host_activity *spare)
{
    struct watched_device *device = host_watch_device(watch, operation->queue);
    const struct thread *thread = operation->launch->thread;
    if (!device->threads.count)
        return NULL;
    const struct host_activity *own = activity_of(device, thread);
    if (device->threads.count == 1)
        return own;
    *spare = *own;
    VECTOR_EACH (other, &device->threads)
        if (other->thread != thread && other->thread->process == thread->process)
            borrow_clues(spare, other);
    return spare;
}

bool host_watch_pass_queue_waits(struct host_watch *watch, const struct operation *operation)
{
    struct watched_queue *queue = &watch->queues.items[operation->queue->index];
    size_t first = queue->first;
    while (queue->first < queue->waits_ns.count &&
           queue->waits_ns.items[queue->first] <= operation->launch->start_ns)
        queue->first++;
    return queue->first > first;
}

/* Reading into the host's memory may block, though the API does not say so. */
static bool is_blocking_read(const struct operation *operation)
{
    const struct call *launch = operation->launch;
    return operation->work->kind == OPERATION_COPY &&
           operation->work->destination == MEMORY_PAGEABLE && launch &&
           !(launch->flags & (CALL_BLOCKING | CALL_OPEN | CALL_GRAPH));
}

struct watched_device *host_watch_meet_queue(struct host_watch *watch, const struct queue *queue)
{
    uint32_t index = queue->device->index;
    struct watched_process *process = VECTOR_AT(&watch->processes, queue->process->index);
    size_t position = 0;
    while (position < process->devices.count && process->devices.items[position] != index)
        position++;
    *VECTOR_AT(&process->devices, position) = index;
    watch->last_queue = queue;
    return watch->last_device = VECTOR_AT(&watch->devices, index);
}

void host_watch_note_copy(struct host_watch *watch, struct watched_device *device,
                          const struct operation *operation)
{
    if (is_blocking_read(operation))
        note_call(watch, device, operation->launch, IDLE_HOST_WAIT);
}

void host_watch_forget_activity(struct host_watch *watch)
{
    VECTOR_EACH (device, &watch->devices)
        VECTOR_FREE(&device->threads);
}

void host_watch_free(struct host_watch *watch)
{
    host_watch_forget_activity(watch);
    VECTOR_EACH (process, &watch->processes)
        VECTOR_FREE(&process->devices);
    VECTOR_EACH (queue, &watch->queues)
        VECTOR_FREE(&queue->waits_ns);
    VECTOR_FREE(&watch->devices);
    VECTOR_FREE(&watch->processes);
    VECTOR_FREE(&watch->queues);
}

const struct sample_clue *host_activity_main_sample(const struct host_activity *activity)
{
    const struct sample_clue *longest = NULL;
    for (size_t i = 0; i < activity->sample_count; i++)
        if (!longest || activity->samples[i].ns > longest->ns)
            longest = &activity->samples[i];
    return longest;
}
