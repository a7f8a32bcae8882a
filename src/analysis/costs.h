/* What tracing costs one process in one API: as measured, or else as far as its tape allows. */
#ifndef GPUTAPE_ANALYSIS_COSTS_H
#define GPUTAPE_ANALYSIS_COSTS_H

#include "timeline/dependencies.h"

/* A figure that is not `is_known` may still hold an estimate, whose error is as large as itself. */
struct costs {
    struct measured_cost of[COST_COUNT];
    bool holds_graphs; /* tracing works on each node inside a graph's launch */
};

/* What a tape shows of itself. */
struct cost_clues {
    int64_t quickest_launch_ns; /* 0 if there is none */
    int64_t node_gap_ns;        /* usual between a graph's nodes */
    bool is_light;
};

struct costs costs_of(const struct timeline *timeline, const struct process *process, enum api api);
/* Estimates those that were not measured. It may be called again as the clues get better. */
void costs_estimate(struct costs *costs, enum api api, struct cost_clues clues);

static inline bool costs_are_measured(const struct costs *costs)
{
    return costs->of[COST_LAUNCH].is_known;
}

/* `lean` goes from -1 for the least that a cost may be to 1 for the most. */
static inline double cost_ns(const struct costs *costs, enum cost cost, double lean)
{
    double ns = costs->of[cost].ns + lean * costs->of[cost].error_ns;
    return ns > 0 ? ns : 0;
}

/* Of a plain launch whose call is recorded as so long. */
static inline double cost_of_launch_ns(const struct costs *costs, int64_t call_ns, double lean)
{
    struct measured_cost cost = measured_launch_cost(costs->of, (double)call_ns);
    double ns = cost.ns + lean * cost.error_ns;
    return ns > 0 ? ns : 0;
}

static inline enum cost cost_of_scope_kind(enum scope_kind kind)
{
    if (kind == SCOPE_OPERATOR || kind == SCOPE_BACKWARD)
        return COST_OPERATOR;
    return kind == SCOPE_MODULE ? COST_MODULE : COST_SCOPE;
}

/* Of a graph's launch that held the host for `held_ns` before it returned or its work began. */
int64_t cost_of_replay_ns(const struct costs *costs, uint64_t nodes, int64_t held_ns, double lean);

/* What it adds from the end of some work to that of a wait for it. */
int64_t cost_of_waking_ns(const struct costs *costs, double lean);

#endif
