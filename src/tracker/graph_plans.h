/* The nodes that one record of a replay stands for, in a tape that `--light` recorded. */
#ifndef GPUTAPE_TRACKER_GRAPH_PLANS_H
#define GPUTAPE_TRACKER_GRAPH_PLANS_H

#include "tracker/tracker.h"

struct graph_plan {
    VECTOR(struct planned_node_record) nodes;
    uint64_t span_ns; /* 0 until graphs_plan() has worked it out */
};

void graph_plans_take(struct tracker *tracker, struct process_state *process,
                      const struct planned_node_record *node);
void graph_plans_remove(struct process_state *process, uint64_t graph);
void graph_plans_forget(struct process_state *process);

/* NULL if the graph has none. */
const struct graph_plan *graphs_plan(const struct process_state *process, uint64_t graph);

/* A node's part of a replay: the plan is stretched to the replay's length. */
struct operation_record graphs_expand(const struct graph_plan *plan,
                                      const struct planned_node_record *node,
                                      const struct operation_record *replay);

#endif
