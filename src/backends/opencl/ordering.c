/* Markers, barriers and user events. */
#include "backends/opencl/ordering.h"

#include "backends/opencl/reporting.h"
#include "base/hash.h"

/* On a queue with no order, a marker's event stands for just those in its list. Its own point then
 * has their count above this, and theirs have keys made of its. */
enum { SEVERAL = 1 << 8, MOST_POINTS = 32 };

static size_t points_of(cl_event event, struct gtrt_point *points, size_t room)
{
    struct gtrt_point own = gtrt_event_point((uintptr_t)event);
    size_t count = (unsigned)own.awaits < SEVERAL ? 0 : own.awaits - SEVERAL;
    if (!count || count > room) {
        points[0] = count ? (struct gtrt_point){AWAITS_UNKNOWN} : own;
        return 1;
    }
    for (size_t i = 0; i < count; i++)
        points[i] = gtrt_event_point(hash_mix((uintptr_t)event, i));
    return count;
}

/* A user event has the point AWAITS_HOST until it is set, which may happen at any moment. */
static void await_user(enum waiter waiter, uint32_t queue, int64_t since, uint64_t event)
{
    if (waiter == WAITER_CALL) {
        gtrt_await(waiter, 0, since, (struct gtrt_point){AWAITS_UNKNOWN});
        return;
    }
    gtrt_await_later(waiter, queue, since, event, 0);
    if (gtrt_event_point(event).awaits != AWAITS_HOST)
        gtrt_release_waiters(event, 0, (struct gtrt_point){AWAITS_NOTHING});
}

void ordering_await(enum waiter waiter, struct queue *queue, int64_t since, struct wait_list waits)
{
    uint32_t id = queue_id(queue);
    for (cl_uint i = 0; waits.events && i < waits.count; i++) {
        struct gtrt_point points[MOST_POINTS];
        size_t count = points_of(waits.events[i], points, MOST_POINTS);
        for (size_t j = 0; j < count; j++)
            if (points[j].awaits == AWAITS_HOST)
                await_user(waiter, id, since, (uintptr_t)waits.events[i]);
            else if (!queue || queue->out_of_order || points[j].queue != id)
                gtrt_await(waiter, id, since, points[j]);
    }
}

static void stand_for(cl_event event, struct wait_list waits)
{
    struct gtrt_point points[MOST_POINTS];
    size_t count = 0;
    cl_uint taken = 0;
    while (taken < waits.count && count < MOST_POINTS)
        count += points_of(waits.events[taken++], points + count, MOST_POINTS - count);
    for (size_t i = 0; i < count; i++) {
        bool is_known = points[i].awaits != AWAITS_HOST && (i || taken == waits.count);
        gtrt_event_set(hash_mix((uintptr_t)event, i),
                       is_known ? points[i] : (struct gtrt_point){.time = gtrt_now()});
    }
    gtrt_event_set((uintptr_t)event, (struct gtrt_point){SEVERAL + count, .time = gtrt_now()});
}

/* A marker or a barrier on its way. */
struct mark {
    struct queue *queue; /* NULL if it is not recorded */
    struct wait_list waits;
    bool begun;
};

/* One with no list waits for all that came before, and is no call in the tape. */
static struct mark mark_begin(uint32_t name, cl_command_queue handle, struct wait_list waits,
                              bool is_barrier)
{
    if (waits.count)
        reporting_link_queues();
    if (!gtrt_recording())
        return (struct mark){0};
    struct mark mark = {queue_find(handle), waits, waits.count > 0};
    struct gtrt_point before = gtrt_queue_point(queue_id(mark.queue));
    int64_t since = mark.begun ? gtrt_call_begin(API_OPENCL, name, CALL_QUEUE_WAIT) : gtrt_now();
    if (!mark.queue || (mark.queue->out_of_order && !is_barrier))
        return mark;
    if (waits.count)
        ordering_await(WAITER_QUEUE, mark.queue, since, waits);
    else if (mark.queue->out_of_order)
        gtrt_await(WAITER_QUEUE, before.queue, GREATER(since, before.time + 1), before);
    return mark;
}

static cl_int mark_end(const struct mark *mark, const cl_event *event, cl_int status)
{
    if (mark->queue && event && status == CL_SUCCESS) {
        if (mark->queue->out_of_order && mark->waits.count)
            stand_for(*event, mark->waits);
        else
            gtrt_event_set((uintptr_t)*event, gtrt_queue_point(queue_id(mark->queue)));
    }
    return call_end(mark->begun, queue_id(mark->queue), status);
}

static cl_int enqueue_barrier(cl_command_queue queue, cl_uint count, const cl_event *waits,
                              cl_event *event)
{
    struct mark mark = mark_begin(GTRT_NAME("clEnqueueBarrierWithWaitList"), queue,
                                  (struct wait_list){count, waits}, true);
    return mark_end(&mark, event,
                    beneath(queue)->clEnqueueBarrierWithWaitList(queue, count, waits, event));
}

static cl_int enqueue_marker(cl_command_queue queue, cl_uint count, const cl_event *waits,
                             cl_event *event)
{
    struct mark mark = mark_begin(GTRT_NAME("clEnqueueMarkerWithWaitList"), queue,
                                  (struct wait_list){count, waits}, false);
    return mark_end(&mark, event,
                    beneath(queue)->clEnqueueMarkerWithWaitList(queue, count, waits, event));
}

static cl_int enqueue_wait(cl_command_queue queue, cl_uint count, const cl_event *waits)
{
    struct mark mark = mark_begin(GTRT_NAME("clEnqueueWaitForEvents"), queue,
                                  (struct wait_list){count, waits}, true);
    return mark_end(&mark, NULL, beneath(queue)->clEnqueueWaitForEvents(queue, count, waits));
}

static cl_int enqueue_plain_barrier(cl_command_queue queue)
{
    struct mark mark = mark_begin(0, queue, (struct wait_list){0}, true);
    return mark_end(&mark, NULL, beneath(queue)->clEnqueueBarrier(queue));
}

static cl_int enqueue_plain_marker(cl_command_queue queue, cl_event *event)
{
    struct mark mark = mark_begin(0, queue, (struct wait_list){0}, false);
    return mark_end(&mark, event, beneath(queue)->clEnqueueMarker(queue, event));
}

static cl_event create_user_event(cl_context context, cl_int *status)
{
    cl_event event = beneath(context)->clCreateUserEvent(context, status);
    if (event && gtrt_connected())
        gtrt_event_set((uintptr_t)event, (struct gtrt_point){AWAITS_HOST, .time = gtrt_now()});
    return event;
}

/* Told first, since what it lets go may start at once. */
static cl_int set_user_event(cl_event event, cl_int state)
{
    if (gtrt_connected()) {
        int64_t now = gtrt_now();
        gtrt_event_set((uintptr_t)event, (struct gtrt_point){AWAITS_NOTHING, .time = now});
        gtrt_release_waiters((uintptr_t)event, 0, (struct gtrt_point){AWAITS_HOST, .time = now});
    }
    return beneath(event)->clSetUserEventStatus(event, state);
}

void wrap_ordering(cl_icd_dispatch *table)
{
    table->clEnqueueBarrierWithWaitList = enqueue_barrier;
    table->clEnqueueMarkerWithWaitList = enqueue_marker;
    table->clEnqueueWaitForEvents = enqueue_wait;
    table->clEnqueueBarrier = enqueue_plain_barrier;
    table->clEnqueueMarker = enqueue_plain_marker;
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event;
}
