/* Estimates how much of a gap tracing itself has made. */
#ifndef GPUTAPE_ANALYSIS_TRACING_COST_H
#define GPUTAPE_ANALYSIS_TRACING_COST_H

#include "base/macros.h"
#include "base/vector.h"
#include "timeline/timeline.h"

struct replay {
    uint64_t launch_id;
    int64_t nodes;
};

/* Zero all but its timeline. */
struct tracing_cost {
    const struct timeline *timeline;
    VECTOR(int64_t) launch_ns_by_process;  /* 0 until known */
    VECTOR(struct replay) replay_by_queue; /* the latest */
    const struct queue *queue;             /* of the latest operation that was no replay, */
    int64_t launch_ns;                     /* and its cost */
};

int64_t tracing_cost_work_out_ns(struct tracing_cost *cost, const struct operation *operation,
                                 int64_t gap_ns);

/* Takes every operation in turn, with the gap before it. */
static inline int64_t tracing_cost_ns(struct tracing_cost *cost, const struct operation *operation,
                                      int64_t gap_ns)
{
    if (operation->queue != cost->queue || operation->error_ns ||
        operation->flags & OPERATION_REPLAYED)
        return tracing_cost_work_out_ns(cost, operation, gap_ns);
    return LESSER(gap_ns, cost->launch_ns);
}

void tracing_cost_free(struct tracing_cost *cost);

#endif
