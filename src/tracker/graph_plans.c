#include "tracker/graph_plans.h"

#include "format/light.h"

#include <math.h>

void graph_plans_take(struct tracker *tracker, struct process_state *process,
                      const struct planned_node_record *node)
{
    struct graph_plan *plan = map_get(&process->plans, node->graph);
    size_t count = plan ? plan->nodes.count : 0;
    if (node->position > count ||
        (node->position == count && process->planned_nodes >= MAX_GRAPH_NODES)) {
        tracker_count(tracker, "graph nodes that could not be planned", true);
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

void graph_plans_remove(struct process_state *process, uint64_t graph)
{
    free_plan(process, map_remove(&process->plans, graph));
}

void graph_plans_forget(struct process_state *process)
{
    MAP_EACH (slot, &process->plans)
        free_plan(process, slot->value);
    map_free(&process->plans);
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
