#include "analysis/tracing_cost.h"

enum { MOST_GRAPHS = 4096 };

static void settle_costs(struct debtor *debtor)
{
    struct costs *costs = &debtor->costs;
    costs_estimate(costs, debtor->api, debtor->clues);
    debtor->is_measured = costs_are_measured(costs);
    debtor->launch_ns = (int64_t)(cost_ns(costs, COST_LAUNCH, 0) + cost_ns(costs, COST_STACK, 0));
    debtor->colder_ns = (int64_t)(cost_of_launch_ns(costs, 1, 0) - cost_of_launch_ns(costs, 0, 0));
    debtor->kernel_ns = (int64_t)cost_ns(costs, COST_KERNEL, 0);
    debtor->node_ns = (int64_t)cost_ns(costs, COST_NODE, 0);
}

static struct debtor *debtor_of(struct tracing_cost *cost, const struct operation *operation)
{
    const struct queue *queue = operation->queue;
    struct debtor **found = VECTOR_AT(&cost->by_process, queue->process->index);
    if (!*found) {
        *found = NEW(struct debtor);
        (*found)->api = queue->api;
    }
    struct debtor *debtor = *found;
    debtor->operations++;
    if (debtor->operations == 1 || !(debtor->operations % OPERATIONS_A_LOOK)) {
        debtor->costs = costs_of(cost->timeline, queue->process, debtor->api);
        debtor->clues.is_light |= operation->error_ns != 0;
        settle_costs(debtor);
    }
    cost->queue = queue;
    return cost->debtor = debtor;
}

/* A graph's size may be known only at a replay's end, so its last replay stands for it. */
static int64_t cost_of_replay(struct debtor *debtor, const struct operation *first)
{
    const struct call *launch = first->launch;
    uint64_t nodes = launch->expected;
    if (nodes == OPERATIONS_UNKNOWN)
        nodes = GREATER((uintptr_t)map_get(&debtor->sizes, first->node),
                        first->flags & OPERATION_REPLAYED ? 2u : 1u);
    int64_t held_ns = LESSER(launch->end_ns, first->start_ns) - launch->start_ns;
    return cost_of_replay_ns(&debtor->costs, nodes, held_ns, 0);
}

static void begin_launch(struct debtor *debtor, const struct operation *first)
{
    if (debtor->sizes.count >= MOST_GRAPHS)
        map_free(&debtor->sizes);
    if (debtor->node_count > 1)
        map_put(&debtor->sizes, debtor->first_node, (void *)(uintptr_t)debtor->node_count);
    debtor->launch_id = first->launch->launch_id;
    debtor->first_node = first->node;
    debtor->node_count = 1;
}

struct tracing_part tracing_cost_work_out(struct tracing_cost *cost,
                                          const struct operation *operation, int64_t gap_ns)
{
    struct debtor *debtor = debtor_of(cost, operation);
    const struct call *launch = operation->launch;
    if (!launch || launch->flags & CALL_OPEN)
        return (struct tracing_part){0};
    if (launch->launch_id == debtor->launch_id) {
        debtor->node_count++;
        debtor->busy_until_ns = operation->end_ns;
        int64_t ns = operation->flags & OPERATION_REPLAYED ? debtor->node_ns : debtor->kernel_ns;
        return (struct tracing_part){LESSER(gap_ns, ns), debtor->is_measured};
    }
    if (launch->expected != 1)
        begin_launch(debtor, operation);
    bool is_graph = launch->flags & CALL_GRAPH;
    int64_t length_ns = GREATER(launch->end_ns - launch->start_ns, 1);
    int64_t *quickest_ns = &debtor->clues.quickest_launch_ns;
    if (!is_graph && (!*quickest_ns || length_ns < *quickest_ns)) {
        *quickest_ns = length_ns;
        settle_costs(debtor);
    }
    debtor->debt_ns +=
        is_graph ? cost_of_replay(debtor, operation) : debtor_launch_ns(debtor, launch);
    if (debtor->operations == 1) /* what came before the first is in no gap */
        debtor->debt_ns = 0;
    bool is_held = is_graph && debtor->costs.holds_graphs && operation->flags & OPERATION_REPLAYED;
    return (struct tracing_part){debtor_pay(debtor, operation, gap_ns, debtor->kernel_ns),
                                 debtor->is_measured || is_held};
}

void tracing_cost_add_aside(struct tracing_cost *cost, const struct batch_event *aside)
{
    const struct thread *thread = aside->kind == EVENT_CALL          ? aside->call->thread
                                  : aside->kind == EVENT_SCOPE_BEGIN ? aside->scope->thread
                                                                     : NULL;
    if (!thread || thread->process->index >= cost->by_process.count)
        return;
    struct debtor *debtor = cost->by_process.items[thread->process->index];
    if (!debtor)
        return;
    const struct measured_cost *of = debtor->costs.of;
    if (aside->kind == EVENT_SCOPE_BEGIN) {
        debtor->debt_ns +=
            (int64_t)cost_ns(&debtor->costs, cost_of_scope_kind(aside->scope->kind), 0);
        return;
    }
    const struct call *call = aside->call;
    if (!call->launch_id)
        debtor->debt_ns += (int64_t)GREATER(of[COST_CALL].ns + of[COST_STACK].ns, 0);
    if (call->kind == CALL_WAIT || call->flags & CALL_BLOCKING) {
        int64_t late_ns = GREATER(call->start_ns - debtor->busy_until_ns, 0);
        debtor->debt_ns = LESSER(debtor->debt_ns, late_ns) + cost_of_waking_ns(&debtor->costs, 0);
    }
}

void tracing_cost_free(struct tracing_cost *cost)
{
    VECTOR_EACH (debtor, &cost->by_process) {
        if (*debtor)
            map_free(&(*debtor)->sizes);
        free(*debtor);
    }
    VECTOR_FREE(&cost->by_process);
    cost->queue = NULL;
}
