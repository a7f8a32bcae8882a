/* Waits, and what the program may learn of events. */
#include "backends/opencl/ordering.h"
#include "backends/opencl/reporting.h"
#include "runtime/polls.h"

static struct queue *queue_of_event(cl_event event)
{
    cl_command_queue handle = NULL;
    if (event && queue_count())
        beneath(event)->clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof handle,
                                       (void *)&handle, NULL);
    return queue_find(handle);
}

static cl_int finish(cl_command_queue handle)
{
    bool begun = call_begin(GTRT_NAME("clFinish"), CALL_WAIT);
    int64_t began = gtrt_now();
    cl_int status = beneath(handle)->clFinish(handle);
    struct queue *queue = queue_find(handle);
    call_end(begun, begun ? queue_id(queue) : 0, status);
    reporting_after_finish(queue, status == CL_SUCCESS ? began : 0);
    return status;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    cl_event first = count && events ? events[0] : NULL;
    /* Asked beforehand, since a callback may release the event as it completes. */
    struct queue *queue = count == 1 ? queue_of_event(first) : NULL;
    bool begun = gtrt_recording();
    int64_t since =
        begun ? gtrt_call_begin(API_OPENCL, GTRT_NAME("clWaitForEvents"), CALL_WAIT) : 0;
    cl_int status = beneath(first)->clWaitForEvents(count, events);
    if (begun && status == CL_SUCCESS)
        ordering_await(WAITER_CALL, NULL, since, (struct wait_list){count, events});
    call_end(begun, begun ? queue_id(queue) : 0, status);
    reporting_after_wait(queue);
    return status;
}

static void note_poll(uint32_t name, cl_event event, bool is_done)
{
    int64_t since = gtrt_poll_answered(API_OPENCL, name, (uintptr_t)event, is_done);
    if (!since)
        return;
    ordering_await(WAITER_CALL, NULL, since, (struct wait_list){1, &event});
    struct queue *queue = queue_of_event(event);
    gtrt_call_end(queue_id(queue), 0, 0);
    reporting_after_wait(queue);
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info query, size_t size, void *value,
                                 size_t *needed)
{
    const struct queue *queue = queue_of_event(event);
    if (queue && queue->times_hidden)
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    cl_int status = beneath(event)->clGetEventProfilingInfo(event, query, size, value, needed);
    note_poll(GTRT_NAME("clGetEventProfilingInfo"), event,
              status != CL_PROFILING_INFO_NOT_AVAILABLE);
    return status;
}

static cl_int get_info(cl_event event, cl_event_info query, size_t size, void *value,
                       size_t *needed)
{
    struct queue *queue = query == CL_EVENT_REFERENCE_COUNT && value ? queue_of_event(event) : NULL;
    bool held = queue && reporting_holds(queue, event);
    cl_int status = beneath(event)->clGetEventInfo(event, query, size, value, needed);
    if (held && status == CL_SUCCESS && *(cl_uint *)value > 1)
        --*(cl_uint *)value;
    if (query == CL_EVENT_COMMAND_EXECUTION_STATUS && value && status == CL_SUCCESS)
        note_poll(GTRT_NAME("clGetEventInfo"), event, *(cl_int *)value <= CL_COMPLETE);
    return status;
}

void wrap_events(cl_icd_dispatch *table)
{
    table->clFinish = finish;
    table->clWaitForEvents = wait_for_events;
    table->clGetEventProfilingInfo = get_profiling_info;
    table->clGetEventInfo = get_info;
}
