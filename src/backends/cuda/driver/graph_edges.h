/* Reports which of a graph's nodes follow which. Nodes that do no work, and the bounds of child
 * graphs, are passed through, so that every edge joins two operations. */
#ifndef GPUTAPE_BACKENDS_CUDA_DRIVER_GRAPH_EDGES_H
#define GPUTAPE_BACKENDS_CUDA_DRIVER_GRAPH_EDGES_H

#include "library.h"

#include <stdint.h>

static inline bool node_does_work(CUgraphNodeType type)
{
    return type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
           type == CU_GRAPH_NODE_TYPE_MEMSET;
}

/* The id in the executable graph of a node that does work, or 0. `position` counts such nodes in
 * the order of their making, and through child graphs. */
typedef uint64_t node_namer(const void *context, CUgraphNode node, uint32_t position);

/* For the executable `graph` that was just made of `source`. It reports all edges or none. */
void graph_edges_report(uint64_t graph, CUgraph source, node_namer *id_of, const void *context);

#endif
