#include "analysis/costs.h"

#include <math.h>

/* A tape whose quickest launch is longer than this shows the driver's work, and not ours. */
#define LONGEST_TELLING_LAUNCH_NS (20 * MICROSECOND_NS)

struct costs costs_of(const struct timeline *timeline, const struct process *process, enum api api)
{
    struct costs costs = {0};
    for (enum cost cost = 0; cost < COST_COUNT; cost++)
        costs.of[cost] = measured_cost_of(timeline, process, api, cost);
    double longer_ns = costs.of[COST_RECORDED_COLD_LAUNCH].ns - costs.of[COST_RECORDED_LAUNCH].ns;
    costs.coldness_a_ns =
        costs.of[COST_RECORDED_LAUNCH].is_known && longer_ns > 0 ? 1 / longer_ns : 0;
    return costs;
}

static void estimate_as_part(struct measured_cost *cost, int64_t whole_ns)
{
    if (!cost->is_known)
        *cost = (struct measured_cost){false, (double)whole_ns / 2, (double)whole_ns / 2};
}

/* Tracing's work lies inside every launch and between every two nodes. So it is somewhere between
 * nothing and all of the quickest, and the middle is taken. */
void costs_estimate(struct costs *costs, enum api api, struct cost_clues clues)
{
    int64_t launch_ns = LESSER(clues.quickest_launch_ns, LONGEST_TELLING_LAUNCH_NS);
    estimate_as_part(&costs->of[COST_LAUNCH], launch_ns);
    estimate_as_part(&costs->of[COST_NODE], clues.is_light ? 0 : clues.node_gap_ns);
    if (clues.is_light && !costs->of[COST_LAUNCH].is_known) /* it leaves most launches alone */
        costs->of[COST_LAUNCH].ns = 0;
    costs->holds_graphs = api == API_CUDA && !clues.is_light;
}

/* How long CUPTI takes over a node follows the kernel and the host's pace, and the tape has that
 * for each launch. So what is taken out is all that the launch would not take untraced. */
int64_t cost_of_replay_ns(const struct costs *costs, uint64_t nodes, int64_t held_ns, double lean)
{
    const struct measured_cost *of = costs->of;
    double count = (double)nodes, held = (double)GREATER(held_ns, 0), ns;
    double measured = cost_ns(costs, COST_REPLAY, 0) + count * cost_ns(costs, COST_REPLAY_NODE, 0);
    if (costs->holds_graphs && nodes > 1 && of[COST_UNTRACED_REPLAY].is_known) {
        double untraced = cost_ns(costs, COST_UNTRACED_REPLAY, -lean) +
                          count * cost_ns(costs, COST_UNTRACED_REPLAY_NODE, -lean);
        ns = LESSER(held - untraced, 3 * measured);
        ns += LESSER(lean, 0) * fabs(ns - measured) / 4;
    } else if (of[COST_REPLAY_NODE].is_known || of[COST_REPLAY].is_known) {
        ns = cost_ns(costs, COST_REPLAY, lean) + count * cost_ns(costs, COST_REPLAY_NODE, lean);
    } else if (costs->holds_graphs && nodes > 1) {
        double plain = 2 * cost_ns(costs, COST_LAUNCH, 0);
        ns = (held - plain) * (lean < 0 ? 1 + lean / 4 : 1);
    } else {
        ns = cost_ns(costs, COST_LAUNCH, lean);
    }
    return llround(GREATER(LESSER(ns, held), 0));
}

int64_t cost_of_waking_ns(const struct costs *costs, double lean)
{
    if (!costs->of[COST_ROUND_TRIP].is_known)
        return (int64_t)cost_ns(costs, COST_CALL, lean) / 2;
    double ns = cost_ns(costs, COST_ROUND_TRIP, lean) - cost_ns(costs, COST_LAUNCH, lean);
    return (int64_t)GREATER(ns, 0);
}
