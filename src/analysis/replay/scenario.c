#include "analysis/replay/fates.h"

#include <math.h>

bool scenario_moves(struct scenario *scenario, const struct stack *stack)
{
    return changes_naming_stack(scenario, stack) &
           (changes_of_kind(scenario->changes, CHANGE_REMOVE) |
            changes_of_kind(scenario->changes, CHANGE_OVERLAP));
}

bool scenario_is_punctual(const struct scenario *scenario, const struct process *process)
{
    for (size_t i = 0; process && i < scenario->changes->count; i++)
        if (scenario->changes->items[i].kind == CHANGE_PUNCTUAL &&
            scenario->changes->items[i].rank == process->rank)
            return true;
    return false;
}

static bool lies_under(const struct stack *stack, const struct stack *caller)
{
    while (stack && stack->depth > caller->depth)
        stack = stack->parent;
    return stack == caller;
}

/* The share of a site's time inside the outermost call that leads to the launch after it, and not
 * to the call before. A graph that begins with that launch would be a capture of this call. */
static double captured_share(const struct host_site *site, double lean)
{
    const struct stack *captured = site->after;
    double ns = 0;
    if (lean < 0 || !captured || !site->samples)
        return lean > 0;
    while (captured->parent && !lies_under(site->before, captured->parent))
        captured = captured->parent;
    VECTOR_EACH (seen, &site->seen)
        ns += lies_under(seen->stack, captured) ? (double)seen->ns : 0;
    return fmin(ns / (double)site->sampled_ns + lean / sqrt((double)site->samples), 1);
}

static int64_t graph_launch_ns(const struct changer *changer, uint32_t call, int64_t plain_ns)
{
    const struct costs *costs = &changer->replay->costs.items[changer->replay->calls[call].costs];
    if (!costs->of[COST_UNTRACED_REPLAY].is_known)
        return plain_ns;
    double nodes = changer->fates[call].graph_size + 1;
    return llround(cost_ns(costs, COST_UNTRACED_REPLAY, -changer->lean) +
                   nodes * cost_ns(costs, COST_UNTRACED_REPLAY_NODE, -changer->lean));
}

/* Where it was not measured, it is known only to be well below a queue's. It may be below 0. */
static int64_t node_gap_ns(const struct changer *changer, uint32_t operation)
{
    const struct replay *replay = changer->replay;
    const struct measured_cost *gap =
        &replay->costs.items[replay->operations[operation].costs].of[COST_UNTRACED_NODE_GAP];
    double queued_ns = (double)replay->usual_ns[EDGE_QUEUE];
    if (gap->is_known)
        return llround(gap->ns - changer->lean * gap->error_ns);
    if (replay->stretch->operations.items[operation].queue->api != API_CUDA)
        return llround(queued_ns * (1 - fmax(changer->lean, 0)));
    return llround(queued_ns * (changer->lean < 0 ? -changer->lean / 4 : 0));
}

static int64_t weigh_host(const struct changer *changer, uint32_t call, int64_t ns)
{
    const struct call_fate *fate = &changer->fates[call];
    if (fate->is_merged)
        return 0;
    if (ns <= 0)
        return ns;
    ns = GREATER(ns - fate->moved_ns, 0);
    if (!fate->graph_size || !only_launches_before(changer, call))
        return ns;
    const struct host_site *site =
        &changer->scenario->sites->all.items[changer->replay->calls[call].site];
    return GREATER(llround((double)ns * (1 - captured_share(site, changer->lean))),
                   LESSER(ns, changer->replay->launch_ns));
}

static int64_t weigh_call(struct changer *changer, const struct edge *edge, int64_t ns)
{
    uint32_t call = call_at(changer->replay, edge->to);
    const struct call_fate *fate = &changer->fates[call];
    if (edge->kind == EDGE_HOST)
        return weigh_host(changer, call, ns);
    if (edge->from != call_start(call)) {
        bool is_free =
            fate->is_gone || fate->is_merged || (fate->waits_no_more && edge->kind == EDGE_WAKE);
        return is_free ? DROPPED : ns;
    }
    if (fate->is_gone || fate->is_merged)
        return 0;
    if (fate->graph_size)
        return graph_launch_ns(changer, call, ns);
    return fate->waits_no_more ? LESSER(ns, changer->replay->launch_ns) : ns;
}

static int64_t faster(struct changer *changer, uint32_t operation, int64_t ns)
{
    const struct replay *replay = changer->replay;
    const struct work *work = replay->stretch->operations.items[operation].work;
    uint32_t changes =
        changes_naming_work(changer->scenario, work) & changer->of_kind[CHANGE_FASTER];
    double changed_ns = (double)ns;
    if (replay->operations[operation].in_step)
        changer->scenario->took_effect |= changes;
    for (; changes; changes &= changes - 1)
        changed_ns /= changer->scenario->changes->items[__builtin_ctz(changes)].factor;
    return llround(fmax(fmin(changed_ns, 0x1p50), -0x1p50));
}

static int64_t weigh_operation(struct changer *changer, const struct edge *edge, int64_t ns)
{
    const struct replay *replay = changer->replay;
    uint32_t operation = operation_at(replay, edge->to);
    const struct operation_facts *facts = &replay->operations[operation];
    const struct call_fate *fate =
        facts->launch == NONE ? &(struct call_fate){0} : &changer->fates[facts->launch];
    /* Without the backlog that the stretch began with, the steps find their new pace at once. */
    if (fate->work_is_gone || (facts->leads_in && !replay->steps_lead_in))
        return 0;
    int64_t gap_ns = fate->is_merged && !fate->is_fused ? node_gap_ns(changer, operation) : 0;
    uint32_t before = operation_at(replay, edge->from);
    switch (edge->kind) {
    case EDGE_RUN:
        return faster(changer, operation,
                      ns - LESSER(GREATER(-gap_ns, 0), cost_inside_limit_ns(ns, changer->lean)));
    case EDGE_TRANSFER:
        return faster(changer, operation, ns);
    case EDGE_LAUNCH:
        return fate->is_merged ? LESSER(ns, replay->usual_ns[EDGE_LAUNCH]) : ns;
    case EDGE_EARLY_LAUNCH:
        if (fate->graph_size)
            return graph_launch_ns(changer, facts->launch, ns) + replay->usual_ns[EDGE_LAUNCH];
        return fate->is_merged || fate->waits_no_more ? LESSER(ns, replay->launch_ns) : ns;
    case EDGE_NODE:
        if (before != NONE && fusings_of(changer, before) & fusings_of(changer, operation)) {
            note_effect(changer, facts->step, fusings_of(changer, operation));
            return 0;
        }
        /* fall through */
    case EDGE_QUEUE:
    case EDGE_CROSSING:
        if (fate->is_merged)
            return LESSER(ns, GREATER(gap_ns, 0));
        /* An overlap shrinks with the work that it overlaps. */
        return ns < 0 && before != NONE ? faster(changer, before, ns) : ns;
    default:
        return ns;
    }
}

static bool is_transfer(const struct replay *replay, const struct edge *edge)
{
    uint32_t call = call_at(replay, edge->to), operation = operation_at(replay, edge->to);
    if (operation != NONE)
        return replay->stretch->operations.items[operation].part &&
               (edge->kind == EDGE_RUN || edge->kind == EDGE_TRANSFER);
    return call != NONE && replay->stretch->calls.items[call].kind == CALL_COMMUNICATE &&
           edge->kind != EDGE_HOST && edge->kind != EDGE_JOIN;
}

/* Nothing waits for communication that is overlapped, but a step's must still fit in a step. */
static int64_t weigh_for_ranks(struct changer *changer, const struct edge *edge, int64_t ns)
{
    const struct replay *replay = changer->replay;
    uint32_t overlaps = changer->of_kind[CHANGE_OVERLAP_COMMUNICATION];
    if ((edge->kind == EDGE_ARRIVAL || edge->kind == EDGE_MESSAGE) &&
        scenario_is_punctual(changer->scenario, process_at(replay, edge->from))) {
        changer->scenario->took_effect |= changer->of_kind[CHANGE_PUNCTUAL];
        return DROPPED;
    }
    if (!overlaps || ns == DROPPED || !is_transfer(replay, edge))
        return ns;
    uint32_t call = call_at(replay, edge->to), operation = operation_at(replay, edge->to);
    uint32_t step = call != NONE                            ? replay->calls[call].step
                    : replay->operations[operation].in_step ? replay->operations[operation].step
                                                            : NONE;
    note_effect(changer, step, overlaps);
    if (step != NONE && edge->binds)
        changer->beside_ns[step][__builtin_ctz(overlaps)] += (double)GREATER(ns, 0);
    return edge->from + 1 == edge->to ? 0 : DROPPED;
}

static void set_floors(const struct changer *changer, struct step_floor *floors)
{
    const struct changes *changes = changer->scenario->changes;
    for (size_t step = 0; step < changer->replay->steps.count; step++) {
        for (size_t i = 0; i < changes->count; i++) {
            double threads =
                changes->items[i].kind == CHANGE_OVERLAP ? changes->items[i].factor : 1;
            int64_t ns = llround(fmin(changer->beside_ns[step][i] / threads, FARTHEST_NS));
            if (ns > floors[step].ns)
                floors[step] = (struct step_floor){ns, &changes->items[i]};
        }
    }
}

void scenario_apply(struct scenario *scenario, const struct replay *replay, double lean,
                    int64_t *weights, struct step_floor *floors)
{
    if (!scenario->changes->count)
        return;
    struct changer changer = {scenario, replay, replay->stretch->calls.items, lean};
    for (enum change_kind kind = 0; kind < CHANGE_KIND_COUNT; kind++)
        changer.of_kind[kind] = changes_of_kind(scenario->changes, kind);
    changer.fates = memory_zeroed(replay->stretch->calls.count + 1, sizeof *changer.fates);
    changer.beside_ns = memory_zeroed(replay->steps.count + 1, sizeof *changer.beside_ns);
    fates_decide(&changer);
    for (size_t i = 0; i < replay->graph.edges.count; i++) {
        const struct edge *edge = &replay->graph.edges.items[i];
        if (edge->to < replay->first_operation_node && edge->kind != EDGE_JOIN)
            weights[i] = weigh_call(&changer, edge, weights[i]);
        else if (edge->to >= replay->first_operation_node && edge->to < replay->first_join_node)
            weights[i] = weigh_operation(&changer, edge, weights[i]);
        weights[i] = weigh_for_ranks(&changer, edge, weights[i]);
    }
    set_floors(&changer, floors);
    free(changer.fates);
    free((void *)changer.beside_ns);
}

void scenario_free(struct scenario *scenario)
{
    VECTOR_FREE(&scenario->by_stack);
    VECTOR_FREE(&scenario->by_work);
}
