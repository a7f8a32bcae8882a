#include "stamped_graph.h"

#include "graph_sites.h"

#include <stdlib.h>

struct shaped_node {
    CUgraphNode handle;
    CUgraph child;
    uint32_t position;               /* its own, or its child's first */
    uint32_t first_in, in_count;     /* among the edges by their ends */
    uint32_t first_out, out_count;   /* and by their beginnings */
    uint32_t unstamped_count, stamp; /* of the nodes before it; and the one after it */
    CUgraphNode stamp_handle;
};

/* One level of a graph. */
struct shape {
    CUgraph graph;
    struct shaped_node *nodes;
    size_t node_count, edge_count;
    uint32_t *before, *after; /* nodes, for each edge in those two orders */
    CUgraphNode *handles;     /* room for as many as there are nodes */
};

/* A stamp, and its node if that lies in the graph at hand. */
struct stamp {
    uint32_t number;
    CUgraphNode handle;
};

struct numbered {
    CUgraphNode handle;
    uint32_t number;
};

static int by_handle(const void *a, const void *b)
{
    const struct numbered *left = a, *right = b;
    return COMPARE((uintptr_t)left->handle, (uintptr_t)right->handle);
}

static uint32_t count_work(CUgraph graph)
{
    size_t count;
    uint32_t total = 0;
    CUgraphNode *nodes = nodes_of_graph(graph, &count);
    for (size_t i = 0; i < count; i++) {
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
        driver.cuGraphNodeGetType(nodes[i], &type);
        total += type == CU_GRAPH_NODE_TYPE_GRAPH ? count_work(child_of_node(nodes[i]))
                                                  : node_does_work(type);
    }
    free((void *)nodes);
    return total;
}

/* The copy's order is taken to be the original's, so each kernel is checked against the plan. */
static bool is_as_planned(const struct graph_plan *plan, CUgraphNode node, CUgraphNodeType type,
                          uint32_t position)
{
    CUDA_KERNEL_NODE_PARAMS found = {0};
    if (position >= plan->node_count)
        return false;
    const struct kernel_launch *planned = &plan->nodes[position].kernel;
    if (type != CU_GRAPH_NODE_TYPE_KERNEL)
        return !planned->function;
    return cuda.cuGraphKernelNodeGetParams_v2(node, &found) == CUDA_SUCCESS &&
           found.gridDimX == planned->grid[0] && found.blockDimX == planned->block[0] &&
           (found.func == planned->function || (CUfunction)found.kern == planned->function);
}

static bool read_nodes(struct shape *shape, const struct graph_plan *plan, uint32_t position)
{
    shape->handles = nodes_of_graph(shape->graph, &shape->node_count);
    if (!shape->handles || !(shape->nodes = calloc(shape->node_count + 1, sizeof *shape->nodes)))
        return false;
    for (size_t i = 0; i < shape->node_count; i++) {
        struct shaped_node *node = &shape->nodes[i];
        CUgraphNodeType type;
        node->handle = shape->handles[i];
        if (driver.cuGraphNodeGetType(node->handle, &type) ||
            (node_does_work(type) && !is_as_planned(plan, node->handle, type, position)))
            return false;
        node->child = child_of_node(node->handle);
        node->position = node->child || node_does_work(type) ? position : NO_POSITION;
        position += node->child ? count_work(node->child) : node_does_work(type);
    }
    return true;
}

static bool index_edges(struct shape *shape, const CUgraphNode *ends, uint32_t *numbers)
{
    size_t count = shape->edge_count;
    struct numbered *sorted = calloc(shape->node_count + 1, sizeof *sorted);
    bool is_sound = sorted;
    for (uint32_t i = 0; sorted && i < shape->node_count; i++)
        sorted[i] = (struct numbered){shape->nodes[i].handle, i};
    if (sorted)
        qsort(sorted, shape->node_count, sizeof *sorted, by_handle);
    for (size_t i = 0; is_sound && i < 2 * count; i++) {
        const struct numbered *found = bsearch(&(struct numbered){ends[i]}, sorted,
                                               shape->node_count, sizeof *sorted, by_handle);
        if ((is_sound = found))
            numbers[i] = found->number;
    }
    free(sorted);
    if (!is_sound)
        return false;

    const uint32_t *from = numbers, *to = numbers + count;
    for (size_t i = 0; i < count; i++) {
        shape->nodes[from[i]].out_count++;
        shape->nodes[to[i]].in_count++;
    }
    uint32_t ins = 0, outs = 0;
    for (struct shaped_node *node = shape->nodes; node < shape->nodes + shape->node_count; node++) {
        node->first_in = ins += node->in_count;
        node->first_out = outs += node->out_count;
        node->unstamped_count = node->in_count;
    }
    for (size_t i = 0; i < count; i++) {
        shape->before[--shape->nodes[to[i]].first_in] = from[i];
        shape->after[--shape->nodes[from[i]].first_out] = to[i];
    }
    return true;
}

/* With `removes`, the graph is left with no edges. */
static bool read_edges(struct shape *shape, bool removes)
{
    if (cuda.cuGraphGetEdges_v2(shape->graph, NULL, NULL, NULL, &shape->edge_count))
        return false;
    size_t count = shape->edge_count;
    CUgraphNode *ends = calloc(2 * count + 1, sizeof(CUgraphNode));
    struct edge_data *data = calloc(count + 1, sizeof *data);
    uint32_t *numbers = calloc(2 * count + 1, sizeof *numbers);
    shape->before = calloc(count + 1, sizeof *shape->before);
    shape->after = calloc(count + 1, sizeof *shape->after);
    bool is_read = ends && data && numbers && shape->before && shape->after;
    if (is_read && count)
        is_read =
            !cuda.cuGraphGetEdges_v2(shape->graph, ends, ends + count, data, &shape->edge_count) &&
            index_edges(shape, ends, numbers) &&
            (!removes ||
             !cuda.cuGraphRemoveDependencies_v2(shape->graph, ends, ends + count, data, count));
    free((void *)ends);
    free(data);
    free(numbers);
    return is_read;
}

static bool add_edge(struct stamping *stamping, uint32_t from, uint32_t position, bool has_node)
{
    uint32_t count = stamping->edge_count;
    if (!(count & (count - 1))) {
        struct stamp_edge *grown =
            realloc(stamping->edges, (count ? 2 * (size_t)count : 1) * sizeof *grown);
        if (!grown)
            return false;
        stamping->edges = grown;
    }
    stamping->edges[stamping->edge_count++] =
        (struct stamp_edge){from, stamping->cell_count, position, has_node};
    return true;
}

/* The edges added since the last stamp lead to this one. */
static bool add_stamp(struct stamping *stamping, CUgraph graph, const CUgraphNode *after,
                      size_t count, struct stamp *stamp)
{
    stamp->number = stamping->cell_count++;
    return !stamping->cells ||
           !stamper_add_stamp(stamping->stamper, graph, count ? after : NULL, count,
                              &stamping->cells[stamp->number], &stamp->handle);
}

static bool stamp_level(struct stamping *stamping, CUgraph graph, uint32_t position, bool is_top,
                        struct stamp *last);

/* A fork or a join delays a node by more than a hop, so there it gets a stamp of its own. */
static bool stamp_before(struct stamping *stamping, struct shape *shape,
                         const struct shaped_node *node, struct stamp entry, struct stamp *before)
{
    const uint32_t *earlier = shape->before + node->first_in;
    if (node->in_count == 1 && shape->nodes[*earlier].out_count == 1) {
        *before = (struct stamp){shape->nodes[*earlier].stamp, shape->nodes[*earlier].stamp_handle};
        return true;
    }
    if (!node->in_count)
        return add_edge(stamping, entry.number, NO_POSITION, false) &&
               add_stamp(stamping, shape->graph, &entry.handle, entry.handle != NULL, before);
    for (uint32_t i = 0; i < node->in_count; i++) {
        shape->handles[i] = shape->nodes[earlier[i]].stamp_handle;
        if (!add_edge(stamping, shape->nodes[earlier[i]].stamp, NO_POSITION, false))
            return false;
    }
    return add_stamp(stamping, shape->graph, shape->handles, node->in_count, before);
}

static bool stamp_node(struct stamping *stamping, struct shape *shape, struct shaped_node *node,
                       struct stamp entry)
{
    struct stamp before = {0}, after = {0};
    if (!stamp_before(stamping, shape, node, entry, &before) ||
        (stamping->cells &&
         cuda.cuGraphAddDependencies_v2(shape->graph, &before.handle, &node->handle, NULL, 1)))
        return false;
    struct stamp inner = {before.number};
    if ((node->child && !stamp_level(stamping, node->child, node->position, false, &inner)) ||
        !add_edge(stamping, inner.number, node->child ? NO_POSITION : node->position,
                  !node->child) ||
        !add_stamp(stamping, shape->graph, &node->handle, 1, &after))
        return false;
    node->stamp = after.number;
    node->stamp_handle = after.handle;
    return true;
}

/* Each node is taken once all before it have been. */
static bool stamp_nodes(struct stamping *stamping, struct shape *shape, struct stamp entry)
{
    uint32_t *ready = calloc(shape->node_count + 1, sizeof *ready), count = 0, taken = 0;
    for (uint32_t i = 0; ready && i < shape->node_count; i++)
        if (!shape->nodes[i].in_count)
            ready[count++] = i;
    for (; taken < count && stamp_node(stamping, shape, &shape->nodes[ready[taken]], entry);
         taken++) {
        const struct shaped_node *node = &shape->nodes[ready[taken]];
        for (uint32_t i = node->first_out; i < node->first_out + node->out_count; i++)
            if (!--shape->nodes[shape->after[i]].unstamped_count)
                ready[count++] = shape->after[i];
    }
    free(ready);
    return taken == shape->node_count;
}

static bool stamp_end(struct stamping *stamping, struct shape *shape, struct stamp *last)
{
    size_t count = 0;
    for (const struct shaped_node *node = shape->nodes; node < shape->nodes + shape->node_count;
         node++) {
        if (node->out_count)
            continue;
        shape->handles[count++] = node->stamp_handle;
        if (!add_edge(stamping, node->stamp, NO_POSITION, false))
            return false;
    }
    return !count || add_stamp(stamping, shape->graph, shape->handles, count, last);
}

static bool stamp_lead(struct stamping *stamping, CUgraph graph, struct stamp *last)
{
    for (uint32_t i = 0; i < LEADING_STAMPS; i++) {
        CUgraphNode before = last->handle;
        if (!add_stamp(stamping, graph, &before, i > 0, last))
            return false;
    }
    return true;
}

/* `last` comes as the stamp before this level, and goes as the one after it. */
static bool stamp_level(struct stamping *stamping, CUgraph graph, uint32_t position, bool is_top,
                        struct stamp *last)
{
    struct shape shape = {graph};
    bool is_stamped = read_nodes(&shape, stamping->plan, position) &&
                      read_edges(&shape, stamping->cells) &&
                      (!is_top || stamp_lead(stamping, graph, last)) &&
                      stamp_nodes(stamping, &shape, *last) && stamp_end(stamping, &shape, last);
    free(shape.nodes);
    free(shape.before);
    free(shape.after);
    free((void *)shape.handles);
    return is_stamped;
}

bool graph_add_stamps(struct stamping *stamping, CUgraph graph)
{
    return stamp_level(stamping, graph, 0, true, &(struct stamp){0});
}
