/* Puts stamps into a graph, so that each node lies between two of its own.
 *
 * Every edge becomes a plain one from the stamp after a node. So nothing runs earlier than it did,
 * and what could run side by side still can. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_STAMPED_GRAPH_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_STAMPED_GRAPH_H

#include "graph_plan.h"

/* The first stamps follow each other directly, and so measure a hop. */
enum { LEADING_STAMPS = 6 };

#define NO_POSITION UINT32_MAX

/* One stamp waits for another: directly, or through a node, which has a position if it does work.
 * They are in order of `to`, which is always above `from`. */
struct stamp_edge {
    uint32_t from, to, position;
    bool has_node;
};

struct stamping {
    const struct stamper *stamper;
    const struct graph_plan *plan;
    /* The stamps' own, in order. The last is written after all others. With NULL they are only
     * counted, and the graph stays as it is. */
    volatile uint64_t *cells;
    uint32_t cell_count, edge_count;
    struct stamp_edge *edges; /* the caller frees them */
};

/* The graph must have the plan's nodes. If this fails, it is of no more use. */
bool graph_add_stamps(struct stamping *stamping, CUgraph graph);

#endif
