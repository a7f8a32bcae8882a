#include "analysis/replay/tracing.h"

struct payer {
    uint32_t position; /* among the costs, from 1 */
    struct cost_clues clues;
};

struct payers {
    VECTOR(struct payer) by_process_and_api;
};

static struct payer *payer_of(struct payers *payers, struct replay *replay,
                              const struct process *process, unsigned api)
{
    api = api < API_COUNT ? api : API_NONE;
    struct payer *payer =
        VECTOR_AT(&payers->by_process_and_api, (size_t)process->index * API_COUNT + api);
    if (!payer->position) {
        VECTOR_PUSH(&replay->costs, costs_of(replay->timeline, process, api));
        payer->position = (uint32_t)replay->costs.count;
        payer->clues.node_gap_ns = replay->usual_ns[EDGE_NODE];
    }
    return payer;
}

void tracing_find_costs(struct replay *replay)
{
    const struct kept_stretch *stretch = replay->stretch;
    struct payers payers = {0};
    for (size_t i = 0; i < stretch->calls.count; i++) {
        const struct kept_call *call = &stretch->calls.items[i];
        struct payer *payer = payer_of(&payers, replay, call->thread->process, call->api);
        int64_t *quickest_ns = &payer->clues.quickest_launch_ns;
        replay->calls[i].costs = payer->position - 1;
        if (replay->calls[i].operation_count && !(call->flags & CALL_GRAPH) &&
            (!*quickest_ns || call->end_ns - call->start_ns < *quickest_ns))
            *quickest_ns = call->end_ns - call->start_ns;
    }
    for (size_t i = 0; i < stretch->operations.count; i++) {
        const struct kept_operation *operation = &stretch->operations.items[i];
        struct payer *payer =
            payer_of(&payers, replay, operation->queue->process, operation->queue->api);
        replay->operations[i].costs = payer->position - 1;
        payer->clues.is_light |= operation->error_ns != 0;
    }
    for (size_t i = 0; i < payers.by_process_and_api.count; i++) {
        const struct payer *payer = &payers.by_process_and_api.items[i];
        if (payer->position)
            costs_estimate(&replay->costs.items[payer->position - 1], i % API_COUNT, payer->clues);
    }
    VECTOR_FREE(&payers.by_process_and_api);
}

struct call_cost {
    int64_t before_ns, inside_ns;
};

/* Some of a plain call's cost lies outside it, so at most half of the call is taken for it while
 * the work before has room for the rest. */
static struct call_cost cost_of_call(const struct replay *replay, uint32_t position, double lean)
{
    const struct kept_call *call = &replay->stretch->calls.items[position];
    const struct call_facts *facts = &replay->calls[position];
    const struct costs *costs = &replay->costs.items[facts->costs];
    double before_ns = 0;
    for (int i = 0; i < SCOPE_COSTS; i++)
        before_ns += call->scopes[i] ? call->scopes[i] * cost_ns(costs, COST_SCOPE + i, lean) : 0;
    if (call->stack && !(call->flags & CALL_BORROWED_STACK))
        before_ns += cost_ns(costs, COST_STACK, lean);
    if (call->flags & CALL_GRAPH && facts->operation_count) {
        int64_t begun_ns = replay->stretch->operations.items[facts->first_operation].start_ns;
        int64_t held_ns = LESSER(call->end_ns, begun_ns) - call->start_ns;
        return (struct call_cost){(int64_t)before_ns,
                                  cost_of_replay_ns(costs, facts->operation_count, held_ns, lean)};
    }
    int64_t room_ns = facts->previous == NONE
                          ? 0
                          : call->start_ns - replay->stretch->calls.items[facts->previous].end_ns;
    double coldness = launch_coldness(costs, call->end_ns - call->start_ns, room_ns);
    int64_t own_ns = (int64_t)(call->launch_id ? cost_of_launch_ns(costs, coldness, lean)
                                               : cost_ns(costs, COST_CALL, lean));
    int64_t outside_ns =
        LESSER(own_ns - (call->end_ns - call->start_ns) / 2, room_ns - (int64_t)before_ns);
    outside_ns = GREATER(outside_ns, 0);
    return (struct call_cost){(int64_t)before_ns + outside_ns, own_ns - outside_ns};
}

struct operation_cost {
    int64_t gap_ns, inside_ns;
};

/* What the usual gap before it cannot hold has made the operation itself seem longer. */
static struct operation_cost cost_of_operation(const struct replay *replay, uint32_t position,
                                               double lean)
{
    const struct kept_operation *operation = &replay->stretch->operations.items[position];
    const struct costs *costs = &replay->costs.items[replay->operations[position].costs];
    bool is_node = operation->flags & OPERATION_REPLAYED;
    int64_t ns = (int64_t)cost_ns(costs, is_node ? COST_NODE : COST_KERNEL, lean);
    int64_t gap_ns = LESSER(ns, replay->usual_ns[is_node ? EDGE_NODE : EDGE_QUEUE]);
    return (struct operation_cost){
        gap_ns,
        LESSER(ns - gap_ns, cost_inside_limit_ns(operation->end_ns - operation->start_ns, lean))};
}

static int64_t cost_of_edge(const struct replay *replay, const struct edge *edge, double lean)
{
    uint32_t call = call_at(replay, edge->to), operation = operation_at(replay, edge->to);
    switch (edge->kind) {
    case EDGE_HOST:
        return cost_of_call(replay, call, lean).before_ns;
    case EDGE_CALL:
    case EDGE_WAIT_CALL:
    case EDGE_HELD_LAUNCH:
        return cost_of_call(replay, call, lean).inside_ns;
    case EDGE_EARLY_LAUNCH:
        return cost_of_call(replay, call_at(replay, edge->from), lean).inside_ns;
    case EDGE_WAKE:
        return cost_of_waking_ns(&replay->costs.items[replay->calls[call].costs], lean);
    case EDGE_QUEUE:
    case EDGE_NODE:
    case EDGE_CROSSING:
        return cost_of_operation(replay, operation, lean).gap_ns;
    case EDGE_RUN:
        return cost_of_operation(replay, operation, lean).inside_ns +
               (int64_t)(lean * replay->stretch->operations.items[operation].error_ns);
    default:
        return 0;
    }
}

/* A gap of less than the usual may go below 0, or else the sum would lose less than the cost. */
void tracing_take_out(const struct replay *replay, double lean, int64_t *weights)
{
    for (size_t i = 0; i < replay->graph.edges.count; i++) {
        const struct edge *edge = &replay->graph.edges.items[i];
        int64_t taken_ns = cost_of_edge(replay, edge, lean);
        weights[i] = edge->ns - (edge->kind == EDGE_NODE && edge->binds
                                     ? taken_ns
                                     : LESSER(taken_ns, GREATER(edge->ns, 0)));
    }
}
