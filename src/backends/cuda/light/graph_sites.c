#include "graph_sites.h"

#include "runtime/runtime.h"

#include <stdlib.h>

CUgraphNode *nodes_of_graph(CUgraph graph, size_t *count)
{
    *count = 0;
    if (driver.cuGraphGetNodes(graph, NULL, count) != CUDA_SUCCESS)
        return NULL;
    CUgraphNode *nodes = calloc(*count + 1, sizeof(CUgraphNode));
    if (nodes && (!*count || driver.cuGraphGetNodes(graph, nodes, count) == CUDA_SUCCESS))
        return nodes;
    free((void *)nodes);
    *count = 0;
    return NULL;
}

CUgraph child_of_node(CUgraphNode node)
{
    CUgraphNodeType type;
    CUgraph child = NULL;
    if (driver.cuGraphNodeGetType(node, &type) == CUDA_SUCCESS && type == CU_GRAPH_NODE_TYPE_GRAPH)
        driver.cuGraphChildGraphNodeGetGraph(node, &child);
    return child;
}

static void note_node(CUgraph graph, CUgraphNode node)
{
    gtrt_emit(RECORD(graph_node, .stack = gtrt_stack(), .time = gtrt_now(),
                     .graph = (uintptr_t)graph, .node = (uintptr_t)node));
}

void sites_link(uint64_t graph, uint64_t node, CUgraphNode source)
{
    gtrt_emit(RECORD(graph_link, .time = gtrt_now(), .graph = graph, .node = node,
                     .source = (uintptr_t)source));
}

/* The new node is all that the stream's next one would wait for. */
void sites_note_captured(CUstream stream)
{
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;
    const CUgraphNode *last = NULL;
    const struct edge_data *edges;
    size_t count = 0;
    if (!cuda.cuStreamGetCaptureInfo_v3(stream, &status, NULL, &graph, &last, &edges, &count) &&
        count == 1)
        note_node(graph, last[0]);
}

/* The nodes of children count as their outermost graph's, and end with it. */
static void link_nodes(CUgraph outermost, CUgraph clone, CUgraph original)
{
    size_t count, original_count;
    CUgraphNode *copies = nodes_of_graph(clone, &count);
    CUgraphNode *originals = nodes_of_graph(original, &original_count);
    for (size_t i = 0; count == original_count && i < count; i++) {
        CUgraph child = child_of_node(copies[i]);
        if (child)
            link_nodes(outermost, child, child_of_node(originals[i]));
        else
            sites_link((uintptr_t)outermost, (uintptr_t)copies[i], originals[i]);
    }
    free((void *)copies);
    free((void *)originals);
}

void sites_note_clone(CUgraph clone, CUgraph original)
{
    link_nodes(clone, clone, original);
}

void sites_note_added(CUgraph graph, CUgraphNode node, CUgraph child)
{
    if (child)
        link_nodes(graph, child_of_node(node), child);
    else
        note_node(graph, node);
}

void sites_note_end(CUgraph graph)
{
    gtrt_emit(RECORD(graph_end, .time = gtrt_now(), .graph = (uintptr_t)graph));
}
