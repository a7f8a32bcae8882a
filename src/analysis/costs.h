/* What tracing costs one process in one API: as measured, or else as far as its tape allows. */
#ifndef GPUTAPE_ANALYSIS_COSTS_H
#define GPUTAPE_ANALYSIS_COSTS_H

#include "base/macros.h"
#include "timeline/dependencies.h"

/* A figure that is not `is_known` may still hold an estimate, whose error is as large as itself. */
struct costs {
    struct measured_cost of[COST_COUNT];
    double coldness_a_ns; /* by which a launch's call is longer than a warm one */
    bool holds_graphs;    /* tracing works on each node inside a graph's launch */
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

/* How far a launch is from one in a tight loop towards one that finds the processor's caches cold,
 * from 0 to 1. Other work since the last call cools them, and a long call shows that it has. */
static inline double launch_coldness(const struct costs *costs, int64_t call_ns, int64_t since_ns)
{
    const double warm_since_ns = 5e3, cold_since_ns = 25e3;
    double by_work = ((double)since_ns - warm_since_ns) * (1 / (cold_since_ns - warm_since_ns));
    double by_call = ((double)call_ns - costs->of[COST_RECORDED_LAUNCH].ns) * costs->coldness_a_ns;
    return LESSER(GREATER(GREATER(by_work, by_call), 0), 1);
}

static inline double cost_of_launch_ns(const struct costs *costs, double coldness, double lean)
{
    double warm_ns = cost_ns(costs, COST_LAUNCH, lean);
    return costs->of[COST_COLD_LAUNCH].is_known
               ? warm_ns + coldness * (cost_ns(costs, COST_COLD_LAUNCH, lean) - warm_ns)
               : warm_ns;
}

/* The most of an operation's own length that is taken to be tracing's. An empty kernel shows all
 * that tracing adds to it, but a real one hides most of that behind its work. */
static inline int64_t cost_inside_limit_ns(int64_t length_ns, double lean)
{
    return length_ns / (lean > 0 ? 2 : 20);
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
