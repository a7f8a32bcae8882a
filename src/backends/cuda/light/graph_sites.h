/* Records where each node of a graph was made, and which nodes are copies of which. A node's id is
 * its handle, and so is a graph's. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_GRAPH_SITES_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_GRAPH_SITES_H

#include "functions.h"

/* A graph's nodes in the order of their making, which its clones keep. The caller frees them.
 * NULL if they cannot be had. */
CUgraphNode *nodes_of_graph(CUgraph graph, size_t *count);

/* The graph inside a node, or NULL if it is of another type. */
CUgraph child_of_node(CUgraphNode node);

/* After a launch has gone into a stream's capture. */
void sites_note_captured(CUstream stream);

/* `child` is the graph that the node holds a copy of, or NULL. */
void sites_note_added(CUgraph graph, CUgraphNode node, CUgraph child);
void sites_note_clone(CUgraph clone, CUgraph original);

/* Before it is destroyed. */
void sites_note_end(CUgraph graph);

void sites_link(uint64_t graph, uint64_t node, CUgraphNode source);

#endif
