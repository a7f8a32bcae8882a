/* Follows how much of each gap tracing has made, in one pass and without a graph.
 *
 * What tracing costs a host is a debt. The device pays it in the next gaps in which it waits for a
 * launch, and it is forgiven whenever the host waits for the device. */
#ifndef GPUTAPE_ANALYSIS_TRACING_COST_H
#define GPUTAPE_ANALYSIS_TRACING_COST_H

#include "analysis/costs.h"
#include "base/macros.h"
#include "base/map.h"
#include "timeline/batch.h"

/* Figures may come late and change, so they are looked up again after so many operations. */
enum { OPERATIONS_A_LOOK = 4096 };

/* One process. */
struct debtor {
    struct costs costs;
    struct cost_clues clues;
    enum api api;
    bool is_measured;
    int64_t launch_ns, colder_ns, kernel_ns, node_ns; /* from the costs, ready for use */
    int64_t debt_ns, launched_ns, busy_until_ns;
    uint64_t operations;
    uint64_t launch_id;              /* the latest that may have many operations, */
    uint64_t first_node, node_count; /* and those so far */
    struct map sizes;                /* of its graphs, by their first nodes */
};

/* Zero all but its timeline. */
struct tracing_cost {
    const struct timeline *timeline;
    VECTOR(struct debtor *) by_process;
    const struct queue *queue; /* of the latest operation, */
    struct debtor *debtor;     /* and its process */
};

struct tracing_part {
    int64_t ns;
    bool is_known; /* it was measured, or the tape shows it; else it is a rough estimate */
};

struct tracing_part tracing_cost_work_out(struct tracing_cost *cost,
                                          const struct operation *operation, int64_t gap_ns);

static inline int64_t debtor_launch_ns(struct debtor *debtor, const struct call *launch)
{
    if (!debtor->colder_ns)
        return debtor->launch_ns;
    double coldness = launch_coldness(&debtor->costs, launch->end_ns - launch->start_ns,
                                      launch->start_ns - debtor->launched_ns);
    debtor->launched_ns = launch->end_ns;
    return debtor->launch_ns + (int64_t)(coldness * (double)debtor->colder_ns);
}

static inline int64_t debtor_pay(struct debtor *debtor, const struct operation *operation,
                                 int64_t gap_ns, int64_t on_device_ns)
{
    enum { DEEPEST_QUEUE = 1024, HELD_RATIO = 4 };
    const struct call *launch = operation->launch;
    debtor->busy_until_ns = operation->end_ns;
    if (launch->end_ns > operation->start_ns - gap_ns) {
        int64_t paid_ns = LESSER(debtor->debt_ns, gap_ns);
        debtor->debt_ns -= paid_ns;
        return paid_ns;
    }
    /* A slow launch far ahead of the device was waiting for room in its queue. */
    if (launch->end_ns - launch->start_ns > HELD_RATIO * debtor->clues.quickest_launch_ns)
        debtor->debt_ns = 0;
    debtor->debt_ns = LESSER(debtor->debt_ns, DEEPEST_QUEUE * debtor->launch_ns);
    return LESSER(gap_ns, on_device_ns);
}

/* Takes every operation that is busy time, in turn, with the gap before it. */
static inline struct tracing_part
tracing_cost_of_gap(struct tracing_cost *cost, const struct operation *operation, int64_t gap_ns)
{
    const struct call *launch = operation->launch;
    struct debtor *debtor = cost->debtor;
    if (UNLIKELY(operation->queue != cost->queue || !launch || launch->expected != 1 ||
                 launch->flags & (CALL_GRAPH | CALL_OPEN) ||
                 launch->end_ns - launch->start_ns < debtor->clues.quickest_launch_ns ||
                 !((debtor->operations + 1) % OPERATIONS_A_LOOK)))
        return tracing_cost_work_out(cost, operation, gap_ns);
    debtor->operations++;
    debtor->debt_ns += debtor_launch_ns(debtor, launch);
    return (struct tracing_part){debtor_pay(debtor, operation, gap_ns, debtor->kernel_ns),
                                 debtor->is_measured};
}

void tracing_cost_add_aside(struct tracing_cost *cost, const struct batch_event *aside);
void tracing_cost_free(struct tracing_cost *cost); /* it may then be used again */

#endif
