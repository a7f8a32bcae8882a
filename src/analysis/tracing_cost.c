#include "analysis/tracing_cost.h"

#include "base/macros.h"

/* What CUPTI adds on an H100, rounded up. */
enum {
    LAUNCH_NS = 2000,
    NODE_ON_DEVICE_NS = 400,
    NODE_ON_HOST_NS = 900,     /* to a graph's launch, before any node can start */
    IMPORTED_LAUNCH_NS = 5000, /* with the profilers whose traces we import */
};

/* A replay's size is known only at its end, so the one before stands for it. */
static int64_t replay_launch_ns(struct replay *replay, const struct operation *operation,
                                int64_t gap_ns)
{
    const struct call *launch = operation->launch;
    if (replay->launch_id == launch->launch_id) {
        replay->nodes++;
        return 0;
    }
    int64_t from_ns = GREATER(launch->start_ns, operation->start_ns - gap_ns);
    int64_t launching_ns = launch->end_ns > from_ns ? launch->end_ns - from_ns : 0;
    int64_t added_ns = replay->nodes * NODE_ON_HOST_NS;
    *replay = (struct replay){launch->launch_id, 1};
    return LESSER(launching_ns, added_ns);
}

static int64_t launch_ns(struct tracing_cost *cost, const struct process *process)
{
    int64_t *ns = VECTOR_AT(&cost->launch_ns_by_process, process->index);
    if (UNLIKELY(!*ns))
        *ns = timeline_property_for(cost->timeline, process, "imported_from") ? IMPORTED_LAUNCH_NS
                                                                              : LAUNCH_NS;
    return *ns;
}

int64_t tracing_cost_work_out_ns(struct tracing_cost *cost, const struct operation *operation,
                                 int64_t gap_ns)
{
    if (operation->error_ns) /* --light adds nothing to most launches */
        return 0;
    if (!(operation->flags & OPERATION_REPLAYED)) {
        cost->queue = operation->queue;
        cost->launch_ns = launch_ns(cost, operation->queue->process);
        return LESSER(gap_ns, cost->launch_ns);
    }
    int64_t ns = NODE_ON_DEVICE_NS;
    if (operation->launch && operation->launch->api == API_CUDA)
        ns += replay_launch_ns(VECTOR_AT(&cost->replay_by_queue, operation->queue->index),
                               operation, gap_ns);
    return LESSER(gap_ns, ns);
}

void tracing_cost_free(struct tracing_cost *cost)
{
    VECTOR_FREE(&cost->launch_ns_by_process);
    VECTOR_FREE(&cost->replay_by_queue);
}
