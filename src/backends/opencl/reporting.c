#include "backends/opencl/reporting.h"

#include "base/clock.h"
#include "base/once.h"
#include "runtime/counter_options.h"

#include <errno.h>

enum {
    /* How many unfinished commands a wait looks past, where order says nothing. */
    WAIT_LOOKAHEAD = 64,
    /* Finished launches go back to the pool in runs of at most this many. */
    RUN_LENGTH = 1024,
};

#define LOCK_LIMIT_NS (2 * SECOND_NS)

static atomic_bool queues_linked;

static bool lock_list(struct pending_list *list, bool wait)
{
    if (pthread_mutex_trylock(&list->collecting) == 0)
        return true;
    struct timespec deadline = clock_timespec(clock_read_ns(CLOCK_REALTIME) + LOCK_LIMIT_NS);
    return wait && pthread_mutex_timedlock(&list->collecting, &deadline) == 0;
}

/* Whether the launch is done with. Times are read only once it is sure to have ended: before that
 * a driver should refuse them, but NVIDIA's may give another command's. */
static bool report_if_ended(struct queue *queue, const struct pending *pending, bool known_ended)
{
    const cl_icd_dispatch *cl = queue->cl;
    cl_int state = CL_COMPLETE;
    if (!known_ended)
        cl->clGetEventInfo(pending->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                           NULL);
    if (state > CL_COMPLETE)
        return false;
    cl_ulong start = 0, end = 0;
    if (state == CL_COMPLETE) {
        cl->clGetEventProfilingInfo(pending->event, CL_PROFILING_COMMAND_START, sizeof start,
                                    &start, NULL);
        cl->clGetEventProfilingInfo(pending->event, CL_PROFILING_COMMAND_END, sizeof end, &end,
                                    NULL);
    }
    if (!end)
        gtrt_count("OpenCL commands that failed or gave no times", 1);
    if (pending->generation == gtrt_generation()) {
        bool valid = start && end >= start;
        if (valid)
            clock_observe(&queue->device->clock, pending->event, pending->call_begin,
                          pending->call_end);
        gtrt_report(RECORD(operation, .work = pending->work, .launch = pending->launch,
                           .start = start, .end = end, .bytes = pending->bytes,
                           .queue = pending->queue, .flags = valid ? 0 : OPERATION_INVALID));
    }
    cl->clReleaseEvent(pending->event);
    return true;
}

/* The launches of a run have one ticket. */
static void remove_run(struct pending_list *list, struct pending *previous, struct pending *last,
                       uint32_t length)
{
    gtrt_in_flight_remove(last->ticket, length);
    pending_remove(list, previous, last);
}

/* Stops at the first unfinished command of an in-order queue, and else after `lookahead`. It
 * leaves alone what is launched meanwhile, or a busy thread could keep it here for ever. */
static void collect(struct queue *queue, size_t lookahead, bool wait_for_lock)
{
    struct pending_list *list = &queue->pending;
    if (pending_is_empty(list) || !lock_list(list, wait_for_lock))
        return;
    if (!queue->out_of_order)
        lookahead = list->overlapped ? WAIT_LOOKAHEAD : 0;

    struct pending *newest = list->last, *kept = NULL, *run_end = NULL;
    uint32_t run_length = 0;
    for (struct pending *pending = newest ? list->first : NULL, *next; pending; pending = next) {
        next = pending == newest ? NULL : pending->next;
        enum pending_state state = pending->state;
        bool done = state == PENDING_REFUSED ||
                    (state == PENDING_ENQUEUED &&
                     report_if_ended(queue, pending, pending->call_end < queue->finished));
        if (run_end && (!done || pending->ticket != run_end->ticket || run_length == RUN_LENGTH)) {
            remove_run(list, kept, run_end, run_length);
            run_end = NULL;
            run_length = 0;
        }
        if (done) {
            run_end = pending;
            run_length++;
        } else {
            kept = pending;
            if (state == PENDING_ENQUEUED && !lookahead--)
                break;
        }
    }
    if (run_end)
        remove_run(list, kept, run_end, run_length);
    pthread_mutex_unlock(&list->collecting);
}

static void collect_all(size_t lookahead, bool wait_for_lock)
{
    for (size_t i = 0; i < queue_count(); i++)
        collect(queue_at(i), lookahead, wait_for_lock);
}

void reporting_after_wait(struct queue *queue)
{
    int error = errno;
    if (queue)
        collect(queue, WAIT_LOOKAHEAD, true);
    if (!queue || queues_linked)
        collect_all(WAIT_LOOKAHEAD, true);
    errno = error;
}

void reporting_after_finish(struct queue *queue, int64_t began)
{
    if (queue)
        atomic_store_explicit(&queue->finished, began, memory_order_release);
    reporting_after_wait(queue);
}

void reporting_link_queues(void)
{
    if (!atomic_load_explicit(&queues_linked, memory_order_relaxed))
        queues_linked = true;
}

void reporting_catch_up(void)
{
    collect_all(0, false);
}

bool reporting_holds(struct queue *queue, cl_event event)
{
    if (!lock_list(&queue->pending, true))
        return false;
    const struct pending *pending = queue->pending.first;
    while (pending && !(pending->state == PENDING_ENQUEUED && pending->event == event))
        pending = pending->next;
    pthread_mutex_unlock(&queue->pending.collecting);
    return pending;
}

/* Names a queue's oldest work once, if it stays so for long: it may never report. */
static void report_overdue(struct pending_list *list)
{
    if (pending_is_empty(list) || !lock_list(list, false))
        return;
    const struct pending *oldest = list->first;
    if (oldest && oldest->state == PENDING_ENQUEUED &&
        gtrt_oldest_is_overdue(&list->oldest, oldest->launch))
        gtrt_report(RECORD(pending, .work = oldest->work, .launch = oldest->launch,
                           .queue = oldest->queue));
    pthread_mutex_unlock(&list->collecting);
}

static void poll_queues(void)
{
    collect_all(SIZE_MAX, true);
    devices_pair_clocks(false);
    for (size_t i = 0; i < queue_count(); i++)
        report_overdue(&queue_at(i)->pending);
}

/* A driver may keep commands back until it is told to flush. */
static void flush_driver(struct queue *queue)
{
    if (!lock_list(&queue->pending, true))
        return;
    /* A pending event keeps its queue alive, and the program has flushed one that it released. */
    const struct pending *first = queue->pending.first;
    if (first && first->state == PENDING_ENQUEUED && queue->references > 0)
        queue->cl->clFlush(queue->handle);
    pthread_mutex_unlock(&queue->pending.collecting);
}

static bool flush(int64_t deadline_ns)
{
    for (size_t i = 0; i < queue_count(); i++)
        flush_driver(queue_at(i));
    bool is_drained = gtrt_in_flight_drain(API_OPENCL, deadline_ns, poll_queues);
    devices_pair_clocks(true);
    return is_drained;
}

/* Waiting here would let a driver compile and run kernels while its libraries are torn down. */
static void finish(void)
{
    collect_all(SIZE_MAX, true);
    devices_pair_clocks(true);
    gtrt_in_flight_report(API_OPENCL);
}

/* The parent's queues are dead in a child: the driver's threads did not come along. */
static void forget_parent(void)
{
    queues_reset_after_fork();
    pending_reset_after_fork();
    devices_reset_after_fork();
}

static void register_backend(void)
{
    static const struct gtrt_backend backend = {.api = API_OPENCL,
                                                .poll = poll_queues,
                                                .flush = flush,
                                                .finish = finish,
                                                .counts_in_flight = true};
    pthread_atfork(NULL, NULL, forget_parent);
    gtrt_backend_register(&backend);
    counter_options_refuse("OpenCL", false);
}

void reporting_start(void)
{
    static struct once once;
    run_once(&once, register_backend);
}
