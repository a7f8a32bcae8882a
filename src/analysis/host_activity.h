/* Collects what the host's threads do while a device is idle, for gaps.c to judge. */
#ifndef GPUTAPE_ANALYSIS_HOST_ACTIVITY_H
#define GPUTAPE_ANALYSIS_HOST_ACTIVITY_H

#include "analysis/gaps.h"
#include "analysis/own_code.h"

enum { MOST_SAMPLE_CLUES = 8 };

/* A thread's calls of one kind. */
struct call_clue {
    int64_t idle_ns;    /* in them while the device was idle */
    int64_t blocked_ns; /* in them altogether */
    bool began_busy;    /* one began before the device fell idle */
    /* The longest: */
    int64_t longest_ns;
    const struct scope_path *path;
    const struct frame *frame;
};

struct sample_clue {
    const struct frame *frame;
    const struct stack *stack;
    int64_t ns;
};

/* Of one thread, since one device's latest operation began. */
struct host_activity {
    const struct thread *thread;
    struct call_clue calls[IDLE_CALL_CAUSES];
    struct {
        int64_t idle_ns;
        const struct scope_path *path;
    } scope; /* the innermost that took up most of the time, of those that have ended */
    int64_t sampled_ns, running_ns;
    int64_t between_requests_ns; /* of the sampled time */
    size_t sample_count;
    struct sample_clue samples[MOST_SAMPLE_CLUES];
};

struct watched_device {
    bool began;
    int64_t busy_until_ns;
    VECTOR(struct host_activity) threads;
};

struct watched_process {
    VECTOR(uint32_t) devices;
};

/* When a queue was told to wait for another. Those before `first` are spent. */
struct watched_queue {
    VECTOR(int64_t) waits_ns;
    size_t first;
};

struct host_watch {
    const struct timeline *timeline;
    struct own_code *own_code;
    const struct frameworks *frameworks;
    VECTOR(struct watched_device) devices;
    VECTOR(struct watched_process) processes;
    VECTOR(struct watched_queue) queues;
    const struct queue *last_queue;
    struct watched_device *last_device; /* its own */
};

/* Takes calls, the ends of scopes, and moments. */
void host_watch_add(struct host_watch *watch, const struct event *event);

/* What held up the thread that launched an operation, or NULL. It may be put in `spare`. */
const struct host_activity *host_watch_activity(struct host_watch *watch,
                                                const struct operation *operation,
                                                struct host_activity *spare);

struct watched_device *host_watch_meet_queue(struct host_watch *watch, const struct queue *queue);
bool host_watch_pass_queue_waits(struct host_watch *watch, const struct operation *operation);
void host_watch_note_copy(struct host_watch *watch, struct watched_device *device,
                          const struct operation *operation);

static inline struct watched_device *host_watch_device(struct host_watch *watch,
                                                       const struct queue *queue)
{
    return queue == watch->last_queue ? watch->last_device : host_watch_meet_queue(watch, queue);
}

/* Whether its queue was told to wait for another, since the launch before it. */
static inline bool host_watch_take_queue_waits(struct host_watch *watch,
                                               const struct operation *operation)
{
    return operation->queue->index < watch->queues.count && operation->launch &&
           host_watch_pass_queue_waits(watch, operation);
}

/* Forgets the activity before an operation. */
static inline void host_watch_restart(struct host_watch *watch, const struct operation *operation)
{
    struct watched_device *device = host_watch_device(watch, operation->queue);
    if (!device->began || operation->end_ns > device->busy_until_ns)
        device->busy_until_ns = operation->end_ns;
    device->began = true;
    device->threads.count = 0;
    if (operation->work->kind == OPERATION_COPY)
        host_watch_note_copy(watch, device, operation);
}

void host_watch_forget_activity(struct host_watch *watch); /* and gives back its memory */
void host_watch_free(struct host_watch *watch);

/* Whether a sample found a server blocked, waiting for its next request. */
bool host_watch_is_between_requests(const struct host_watch *watch,
                                    const struct host_sample_record *sample);

const struct sample_clue *host_activity_main_sample(const struct host_activity *activity);

#endif
