/* Records what each event stands for, and who waits for it: see runtime/dependencies.h. */
#ifndef GPUTAPE_BACKENDS_OPENCL_ORDERING_H
#define GPUTAPE_BACKENDS_OPENCL_ORDERING_H

#include "backends/opencl/queues.h"
#include "runtime/dependencies.h"

struct wait_list {
    cl_uint count;
    const cl_event *events;
};

/* A host's wait has no queue. What an in-order queue would wait for anyway is left out. */
void ordering_await(enum waiter waiter, struct queue *queue, int64_t since, struct wait_list waits);

#endif
