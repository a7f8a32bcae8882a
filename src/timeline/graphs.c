/* Where each node of a graph was made, through cloning, instantiation and updates. */
#include "format/light.h"
#include "timeline/joiner.h"

#include <math.h>

enum { MAX_NODES = 4 << 20, MAX_VERSIONS = 1024, MAX_LINKS = 16 };

/* A graph's last replay may report well after the graph was destroyed. */
#define AFTERLIFE_NS SECOND_NS

struct graph {
    uint64_t id;
    struct process_state *process;
    VECTOR(uint64_t) nodes;
    int64_t ended_ns; /* TIME_UNKNOWN while it lives */
    struct link link;
};

static void free_sites(struct joiner *joiner, struct node_site *site)
{
    while (site) {
        struct node_site *earlier = site->earlier;
        scope_release(joiner->instances, site->scope);
        free(site);
        site = earlier;
    }
}

const struct node_site *graphs_site(const struct process_state *process, uint64_t node,
                                    int64_t launch_ns)
{
    for (int links = 0; links < MAX_LINKS; links++) {
        const struct node_site *site = map_get(&process->nodes, node);
        while (site && site->earlier && site->since_ns > launch_ns)
            site = site->earlier;
        if (!site || !site->source)
            return site;
        node = site->source;
    }
    return NULL;
}

static void enrol(struct process_state *process, uint64_t graph_id, uint64_t node)
{
    struct graph *graph = map_get(&process->graphs, graph_id);
    if (!graph) {
        graph = NEW(struct graph);
        *graph = (struct graph){.id = graph_id, .process = process, .ended_ns = TIME_UNKNOWN};
        map_put(&process->graphs, graph_id, graph);
    }
    VECTOR_PUSH(&graph->nodes, node);
}

static void set_site(struct joiner *joiner, struct process_state *process, uint64_t node,
                     struct node_site fresh)
{
    fresh.earlier = map_get(&process->nodes, node);
    if (!fresh.earlier && process->nodes.count >= MAX_NODES) {
        joiner_count(joiner, "graph nodes past the limit", false);
        return;
    }
    if (!fresh.earlier || fresh.earlier->graph != fresh.graph)
        enrol(process, fresh.graph, node);
    struct node_site *site = NEW(struct node_site);
    *site = fresh;
    scope_hold(site->scope);
    map_put(&process->nodes, node, site);

    /* A version is needed only while a replay from before the next one may report. */
    int64_t horizon_ns = joiner_horizon_ns(joiner);
    for (int count = 1; site->earlier && site->since_ns > horizon_ns && count < MAX_VERSIONS;
         count++)
        site = site->earlier;
    free_sites(joiner, site->earlier);
    site->earlier = NULL;
}

static void link_node(struct joiner *joiner, struct thread_state *thread,
                      const struct graph_link_record *record)
{
    int64_t time_ns = joiner_time(joiner, record->time);
    const struct node_site *source = graphs_site(thread->process, record->source, time_ns);
    struct node_site site = source ? *source : (struct node_site){.source = record->source};
    site.since_ns = time_ns;
    site.graph = record->graph;
    site.thread = thread->id;
    if (record->node != record->source)
        set_site(joiner, thread->process, record->node, site);
}

static void plan_node(struct joiner *joiner, struct process_state *process,
                      const struct planned_node_record *node)
{
    struct graph_plan *plan = map_get(&process->plans, node->graph);
    size_t count = plan ? plan->nodes.count : 0;
    if (node->position > count ||
        (node->position == count && process->planned_nodes >= MAX_NODES)) {
        joiner_count(joiner, "graph nodes that could not be planned", true);
        return;
    }
    if (!plan)
        map_put(&process->plans, node->graph, plan = NEW(struct graph_plan));
    process->planned_nodes += node->position == count;
    *VECTOR_AT(&plan->nodes, node->position) = *node;
    plan->span_ns = 0;
}

static void free_plan(struct process_state *process, struct graph_plan *plan)
{
    if (!plan)
        return;
    process->planned_nodes -= plan->nodes.count;
    VECTOR_FREE(&plan->nodes);
    free(plan);
}

const struct graph_plan *graphs_plan(const struct process_state *process, uint64_t graph)
{
    struct graph_plan *plan = map_get(&process->plans, graph);
    if (plan && !plan->span_ns) {
        plan->span_ns = 1;
        VECTOR_EACH (node, &plan->nodes)
            plan->span_ns = GREATER(plan->span_ns, node->offset_ns + node->length_ns);
    }
    return plan;
}

struct operation_record graphs_expand(const struct graph_plan *plan,
                                      const struct planned_node_record *node,
                                      const struct operation_record *replay)
{
    const double most = 1e18;
    double scale = (double)(replay->end - replay->start) / (double)plan->span_ns;
    double length = fmin((double)node->length_ns * scale, most);
    double error = node->error_ns + fabs(length - (double)node->length_ns);
    uint64_t start = replay->start + (uint64_t)fmin((double)node->offset_ns * scale + 0.5, most);
    return (struct operation_record){
        replay->header,
        .work = node->work,
        .launch = replay->launch,
        .start = start,
        .end = start + (uint64_t)(length + 0.5),
        .bytes = node->bytes,
        .node = planned_node_id(node->graph, node->position),
        .queue = replay->queue,
        .flags = OPERATION_REPLAYED |
                 (replay->flags & OPERATION_INVALID ? OPERATION_INVALID : OPERATION_UNTIMED),
        .error_ns = replay->flags & OPERATION_INVALID ? 0 : (uint32_t)fmin(error, UINT32_MAX),
    };
}

void graphs_take(struct joiner *joiner, struct thread_state *thread, const struct record *record)
{
    if (record->kind == RECORD_graph_node) {
        const struct graph_node_record *node = RECORD_AS(graph_node, record);
        set_site(joiner, thread->process, node->node,
                 (struct node_site){.since_ns = joiner_time(joiner, node->time),
                                    .graph = node->graph,
                                    .scope = thread_scope(thread),
                                    .stack = node->stack,
                                    .thread = thread->id});
    } else if (record->kind == RECORD_graph_link) {
        link_node(joiner, thread, RECORD_AS(graph_link, record));
    } else if (record->kind == RECORD_planned_node) {
        plan_node(joiner, thread->process, RECORD_AS(planned_node, record));
    } else {
        const struct graph_end_record *end = RECORD_AS(graph_end, record);
        struct graph *graph = map_remove(&thread->process->graphs, end->graph);
        free_plan(thread->process, map_remove(&thread->process->plans, end->graph));
        if (graph) {
            graph->ended_ns = joiner_time(joiner, end->time);
            list_append(&joiner->ended_graphs, &graph->link);
        }
    }
}

static void free_graph(struct joiner *joiner, struct graph *graph)
{
    struct map *nodes = &graph->process->nodes;
    VECTOR_EACH (node, &graph->nodes) {
        const struct node_site *site = map_get(nodes, *node);
        bool reused = site && (site->graph != graph->id || (graph->ended_ns != TIME_UNKNOWN &&
                                                            site->since_ns > graph->ended_ns));
        if (!reused)
            free_sites(joiner, map_remove(nodes, *node));
    }
    if (graph->ended_ns != TIME_UNKNOWN)
        list_remove(&joiner->ended_graphs, &graph->link);
    VECTOR_FREE(&graph->nodes);
    free(graph);
}

void graphs_age(struct joiner *joiner)
{
    LIST_EACH (struct graph, graph, &joiner->ended_graphs) {
        if (graph->ended_ns + AFTERLIFE_NS > joiner_horizon_ns(joiner))
            return;
        free_graph(joiner, graph);
    }
}

void graphs_forget(struct joiner *joiner, struct process_state *process)
{
    LIST_EACH (struct graph, graph, &joiner->ended_graphs)
        if (graph->process == process)
            free_graph(joiner, graph);
    MAP_EACH (slot, &process->graphs)
        free_graph(joiner, slot->value);
    MAP_EACH (slot, &process->nodes)
        free_sites(joiner, slot->value);
    MAP_EACH (slot, &process->plans)
        free_plan(process, slot->value);
    map_free(&process->plans);
    map_free(&process->graphs);
    map_free(&process->nodes);
}

static uint32_t depth_of(const struct scope *scope)
{
    return scope ? scope->depth : 0;
}

static const struct scope *ancestor(const struct scope *scope, uint32_t depth)
{
    while (depth_of(scope) > depth)
        scope = scope->parent;
    return scope;
}

/* How many outer scopes two paths share by name. A whole program's scope is not repeated. */
static uint32_t shared_depth(const struct scope *a, const struct scope *b)
{
    uint32_t shared = LESSER(depth_of(a), depth_of(b));
    for (a = ancestor(a, shared), b = ancestor(b, shared); a; a = a->parent, b = b->parent)
        if (a->name != b->name)
            shared = a->depth - 1;
    return shared;
}

/* Copies of the captured scopes below `shared`, under `base`. Neighbouring nodes share most of
 * their path, so it reuses what it can of `last`. */
static struct scope *copy_path(struct joiner *joiner, const struct scope *base,
                               const struct scope *captured, uint32_t shared,
                               const struct scope *last)
{
    if (depth_of(captured) <= shared)
        return scope_hold(base);
    last = ancestor(last, depth_of(base) + captured->depth - shared);
    if (last && last != base && last->original == captured)
        return scope_hold(last);
    struct scope *parent = copy_path(joiner, base, captured->parent, shared, last);
    struct scope_instance *copy = scope_copy(joiner->instances, parent, captured);
    copy->scope.attributes = captured->attributes;
    copy->shares_attributes = true;
    scope_release(joiner->instances, parent);
    return &copy->scope;
}

struct scope *graphs_scope(struct joiner *joiner, struct call_instance *launch,
                           const struct scope *captured)
{
    struct scope *last = launch->replayed;
    if (!last || last->original != captured) {
        const struct scope *base = launch->call.scope;
        launch->replayed = copy_path(joiner, base, captured, shared_depth(base, captured), last);
        scope_release(joiner->instances, last);
    }
    return scope_hold(launch->replayed);
}
