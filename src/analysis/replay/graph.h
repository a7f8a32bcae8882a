/* Moments, and how long each must come after others. A node's time is the latest that its edges
 * allow; one with no edge stays where it was recorded. This file knows nothing of GPUs. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_GRAPH_H
#define GPUTAPE_ANALYSIS_REPLAY_GRAPH_H

#include "base/macros.h"
#include "base/vector.h"

#define NONE UINT32_MAX
/* No time is further from 0, so that a damaged tape's differences do not overflow. */
#define FARTHEST_NS (INT64_C(1) << 56)
/* As a recorded time: the node only gathers others, and comes with the last of them. */
#define JOINING INT64_MAX
/* As a weight: the edge holds nothing back. */
#define DROPPED INT64_MIN

static inline int64_t within_reach(int64_t time_ns)
{
    return GREATER(LESSER(time_ns, FARTHEST_NS), -FARTHEST_NS);
}

struct edge {
    uint32_t from, to;
    int64_t ns;    /* its weight, as recorded */
    uint8_t kind;  /* the caller's, below the count given to graph_fit() */
    bool inferred; /* the tape does not say so */
    bool binds;    /* it is what its node waited for, as recorded */
};

/* A zeroed graph is empty. Add all nodes and edges, then order it, and then fit it. */
struct graph {
    VECTOR(int64_t) recorded_ns;
    VECTOR(struct edge) edges;
};

uint32_t graph_add_node(struct graph *graph, int64_t recorded_ns);

/* `from` may be NONE, which adds nothing. */
static inline void graph_link(struct graph *graph, uint32_t from, uint32_t to, unsigned kind,
                              bool inferred)
{
    if (from != NONE && from != to)
        VECTOR_PUSH(&graph->edges, (struct edge){from, to, 0, (uint8_t)kind, inferred});
}

/* Afterwards a node's edges lie together, and after those of the nodes that they come from. A cycle
 * loses an edge that goes back in time. Returns how many cycles were so broken. */
size_t graph_order(struct graph *graph);

/* Gives weights under which every node comes at its recorded time. What a node waited for gets all
 * of that wait. Its other edges get what is usual for their kind, or less where it came sooner. */
void graph_fit(struct graph *graph, const int64_t *usual_ns);

/* `weights` has one for each edge, and the others one for each node. `through` is the edge that set
 * a node's time, or NONE. */
struct timing {
    int64_t *weights, *times_ns;
    uint32_t *through;
};

struct timing timing_new(const struct graph *graph); /* with the recorded weights */
void timing_run(struct timing *timing, const struct graph *graph);
/* `latest_ns` has INT64_MAX, but for some nodes' deadlines. It gets the times that meet those. */
void timing_run_back(const struct timing *timing, const struct graph *graph, int64_t *latest_ns);
void timing_free(struct timing *timing);

void graph_free(struct graph *graph);

#endif
