#include "backends/opencl/launch.h"

#include "backends/opencl/reporting.h"

bool launch_prepare(struct launch *launch, cl_command_queue queue, cl_uint wait_count,
                    const cl_event *waits)
{
    if (wait_count) {
        launch->waits = (struct wait_list){wait_count, waits};
        reporting_link_queues();
    }
    if (!queue || !gtrt_recording())
        return false;
    launch->queue = queue_adopt(queue);
    if (UNLIKELY(!launch->queue) && queue_count() == MAX_QUEUES)
        gtrt_lose("OpenCL launches on queues past the limit of 4,096", 1);
    return launch->queue;
}

static struct pending *add_pending(struct queue *queue)
{
    if (UNLIKELY(!queue->timed)) {
        gtrt_note(NOTE_WARNING,
                  "An OpenCL queue has no profiling, so its work has no times. Start recording "
                  "before the program creates it, or use 'gputape record'.");
        return NULL;
    }
    struct pending *pending = pending_add(&queue->pending);
    if (UNLIKELY(!pending)) {
        reporting_catch_up();
        if (!(pending = pending_add(&queue->pending)))
            gtrt_lose("OpenCL operations past the limit of 262,144 in flight", 1);
    }
    return pending;
}

void launch_begin(struct launch *launch, uint32_t work, uint64_t bytes)
{
    uint64_t id = gtrt_launch_id();
    uint32_t queue = launch->queue_id = queue_id(launch->queue);
    struct pending *pending = launch->pending = add_pending(launch->queue);
    launch->begun = true;
    launch->began = gtrt_launch_begin(API_OPENCL, launch->name, id);
    if (launch->waits.count)
        ordering_await(WAITER_LAUNCH, launch->queue, launch->began, launch->waits);
    if (launch->is_kernel && gtrt_has_tools())
        gtrt_tools_enqueue(&(struct gtrt_dispatch){.work = work, .queue = queue});
    if (!pending)
        return;
    pending->launch = id;
    pending->bytes = bytes;
    pending->work = work;
    pending->queue = queue;
    pending->generation = gtrt_generation();
    if (!launch->event)
        launch->event = &launch->own_event;
    /* Read anew, so that taking the stack does not widen a clock pair. */
    pending->call_begin = gtrt_now();
}

cl_int launch_end(struct launch *launch, cl_int status)
{
    if (!launch->begun)
        return status;
    bool enqueued = status == CL_SUCCESS;
    uint32_t flags = (enqueued ? 0 : CALL_FAILED) | (launch->blocking ? CALL_BLOCKING : 0);
    int64_t end = gtrt_call_end(launch->queue_id, enqueued, flags);

    if (enqueued && launch->event && launch->event != &launch->own_event)
        gtrt_event_set((uintptr_t)*launch->event,
                       (struct gtrt_point){AWAITS_LAUNCH, launch->queue_id, launch->began});

    struct pending *pending = launch->pending;
    if (pending) {
        /* A blocking call that failed late may have made an event all the same. */
        if (!enqueued && launch->own_event)
            launch->queue->cl->clReleaseEvent(launch->own_event);
        if (enqueued && launch->event != &launch->own_event)
            launch->queue->cl->clRetainEvent(*launch->event);
        pending->event = enqueued ? *launch->event : NULL;
        pending->call_end = GREATER(end, pending->call_begin);
        atomic_store_explicit(&pending->state, pending->event ? PENDING_ENQUEUED : PENDING_REFUSED,
                              memory_order_release);
    }
    if (launch->blocking)
        reporting_after_wait(launch->queue);
    return status;
}
