/* Brackets a call that enqueues one command:
 *
 *     struct launch launch = {.name = GTRT_NAME("clEnqueueTask"), .event = event};
 *     if (launch_prepare(&launch, queue, wait_count, waits))
 *         launch_begin(&launch, work, bytes);
 *     return launch_end(&launch, beneath(queue)->clEnqueueTask(..., launch.event)); */
#ifndef GPUTAPE_BACKENDS_OPENCL_LAUNCH_H
#define GPUTAPE_BACKENDS_OPENCL_LAUNCH_H

#include "backends/opencl/ordering.h"

struct launch {
    uint32_t name;
    bool is_kernel, blocking;
    cl_event *event; /* the program's, and ours from launch_begin() on if it gave none */

    struct wait_list waits;
    int64_t began;
    bool begun;
    uint32_t queue_id;
    struct queue *queue;
    struct pending *pending;
    cl_event own_event;
};

/* False if the launch is not to be recorded. */
bool launch_prepare(struct launch *launch, cl_command_queue queue, cl_uint wait_count,
                    const cl_event *waits);

void launch_begin(struct launch *launch, uint32_t work, uint64_t bytes);

/* Returns `status`. */
cl_int launch_end(struct launch *launch, cl_int status);

#endif
