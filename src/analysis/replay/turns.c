#include "analysis/replay/turns.h"

#include "timeline/dependencies.h"

enum { SEARCHES_A_NODE = 16 };

struct queue_turns *turns_of(const struct turns *turns, const struct queue *queue)
{
    bool is_known = queue && queue->index < turns->positions.count;
    uint32_t position = is_known ? turns->positions.items[queue->index] : 0;
    return position ? &turns->queues.items[position - 1] : NULL;
}

struct turn *turn_given_by(const struct queue_turns *queue, int64_t time_ns)
{
    size_t low = 0;
    for (size_t high = queue ? queue->turns.count : 0; low < high;) {
        size_t middle = (low + high) / 2;
        if (queue->turns.items[middle].given_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &queue->turns.items[low - 1] : NULL;
}

struct queue_turns *next_queue_of(struct turns *turns, const struct process *process,
                                  struct queue_turns *after)
{
    size_t position = after ? (size_t)(after - turns->queues.items) + 2
                            : *VECTOR_AT(&turns->first_by_process, process->index);
    if (!position || position > turns->queues.count ||
        turns->queues.items[position - 1].queue->process != process)
        return NULL;
    if (!turns->searches_left) {
        turns->replay->unknowns[UNKNOWN_WAIT]++;
        return NULL;
    }
    turns->searches_left--;
    return &turns->queues.items[position - 1];
}

static void give(struct turns *turns, const struct queue *queue, struct turn turn)
{
    if (!turns_of(turns, queue)) {
        VECTOR_PUSH(&turns->queues, (struct queue_turns){queue, queue_order_of(queue)});
        *VECTOR_AT(&turns->positions, queue->index) = (uint32_t)turns->queues.count;
    }
    struct queue_turns *given = turns_of(turns, queue);
    turn.gate = NONE;
    VECTOR_PUSH(&given->turns, turn);
}

static void give_launches(struct turns *turns)
{
    const struct replay *replay = turns->replay;
    const struct kept_operation *operations = replay->stretch->operations.items;
    for (uint32_t i = 0; i < replay->stretch->operations.count; i++) {
        uint32_t launch = replay->operations[i].launch;
        if (launch != NONE && replay->calls[launch].first_operation != i)
            continue;
        const struct queue *queue = operations[i].queue;
        /* A graph's nodes may run on queues of the driver's own. */
        if (launch != NONE && replay->stretch->calls.items[launch].flags & CALL_GRAPH &&
            replay->stretch->calls.items[launch].queue)
            queue = replay->stretch->calls.items[launch].queue;
        struct turn turn = {operations[i].launched_ns, operations[i].start_ns, INT64_MIN,
                            .call = launch, .first_operation = i};
        for (uint32_t each = i; each != NONE; each = replay->operations[each].next)
            turn.end_ns = GREATER(turn.end_ns, operations[each].end_ns);
        give(turns, queue, turn);
    }
}

/* A call that makes a queue wait is a turn only where no record says what for. */
static void give_waits(struct turns *turns)
{
    struct replay *replay = turns->replay;
    const struct kept_stretch *stretch = replay->stretch;
    bool *is_explained = memory_zeroed(stretch->calls.count + 1, sizeof *is_explained);
    VECTOR_EACH (each, &stretch->dependencies) {
        const struct queue *queue = timeline_queue(replay->timeline, each->record.queue);
        if (each->record.waiter != WAITER_QUEUE || !queue)
            continue;
        uint32_t call = replay_find_call(replay, each->thread, each->record.since);
        give(turns, queue,
             (struct turn){each->record.since, .call = call, .first_operation = NONE,
                           .dependency = each});
        if (call != NONE)
            is_explained[call] = true;
    }
    for (uint32_t i = 0; i < stretch->calls.count; i++) {
        const struct kept_call *call = &stretch->calls.items[i];
        if (call->kind != CALL_QUEUE_WAIT || is_explained[i] ||
            call->flags & (CALL_CAPTURED | CALL_FAILED) ||
            process_has_dependencies(call->thread->process, call->api))
            continue;
        replay->unknowns[UNKNOWN_QUEUE_WAIT]++;
        if (call->queue)
            give(turns, call->queue,
                 (struct turn){call->start_ns, .call = i, .first_operation = NONE});
    }
    free(is_explained);
}

/* A wait comes before the launch that is given at the same time. */
static int by_giving(const void *left, const void *right)
{
    const struct turn *a = left, *b = right;
    if (a->given_ns != b->given_ns)
        return COMPARE(a->given_ns, b->given_ns);
    if (a->first_operation != b->first_operation)
        return COMPARE(a->first_operation + 1, b->first_operation + 1);
    return COMPARE((uintptr_t)a->dependency, (uintptr_t)b->dependency);
}

static int by_process(const void *left, const void *right)
{
    const struct queue *a = ((const struct queue_turns *)left)->queue;
    const struct queue *b = ((const struct queue_turns *)right)->queue;
    return a->process != b->process ? COMPARE(a->process->index, b->process->index)
                                    : COMPARE(a->index, b->index);
}

/* A plain launch on a queue that keeps its order needs no nodes but its operation's. */
static void add_turn_nodes(struct replay *replay, struct queue_turns *queue)
{
    struct graph *graph = &replay->graph;
    const struct turn *before = NULL;
    VECTOR_EACH (turn, &queue->turns) {
        uint32_t first = turn->first_operation;
        bool is_single = first != NONE && replay->operations[first].next == NONE;
        bool follows = queue->order != ORDER_ANY && (!before || before->done_ns <= turn->start_ns);
        turn->done_ns =
            GREATER(before ? before->done_ns : INT64_MIN, first == NONE ? INT64_MIN : turn->end_ns);
        turn->own_end = is_single ? operation_end(replay, first) : graph_add_node(graph, JOINING);
        turn->done = first == NONE || follows ? turn->own_end : graph_add_node(graph, JOINING);
        graph_link(graph, turn->own_end, turn->done, EDGE_JOIN, false);
        if (before && (first == NONE || !follows))
            graph_link(graph, before->done, turn->done, EDGE_JOIN, false);
        before = turn;
    }
}

void turns_gather(struct turns *turns, struct replay *replay)
{
    *turns = (struct turns){replay, .searches_left = SEARCHES_A_NODE * replay->first_join_node};
    give_launches(turns);
    give_waits(turns);
    VECTOR_SORT(&turns->queues, by_process);
    for (uint32_t position = (uint32_t)turns->queues.count; position > 0; position--) {
        struct queue_turns *queue = &turns->queues.items[position - 1];
        turns->positions.items[queue->queue->index] = position;
        *VECTOR_AT(&turns->first_by_process, queue->queue->process->index) = position;
        for (size_t i = 1; i < queue->turns.count; i++) {
            if (by_giving(&queue->turns.items[i - 1], &queue->turns.items[i]) > 0) {
                VECTOR_SORT(&queue->turns, by_giving);
                break;
            }
        }
        add_turn_nodes(replay, queue);
    }
}

static void link_context(struct turns *turns, const struct kept_dependency *dependency,
                         uint32_t node, enum edge_kind kind)
{
    const struct dependency_record *record = &dependency->record;
    for (struct queue_turns *each = NULL;
         (each = next_queue_of(turns, dependency->thread->process, each));) {
        const struct turn *turn = turn_given_by(each, record->until);
        if (turn && (!record->device || record->device == each->queue->device->index) &&
            (!record->context || record->context == each->queue->context))
            graph_link(&turns->replay->graph, turn->done, node, kind, false);
    }
}

/* The thread let the waiter go some time after its last call, which is as near as the graph comes.
 */
static void link_host(struct replay *replay, const struct kept_dependency *dependency,
                      uint32_t node, enum edge_kind kind)
{
    uint32_t call = replay_last_call(replay, dependency->thread, dependency->record.until);
    if (call == NONE)
        return;
    uint32_t moment = graph_add_node(&replay->graph, within_reach(dependency->record.until));
    graph_link(&replay->graph, call_start(call), moment, EDGE_JOIN, false);
    graph_link(&replay->graph, moment, node, kind, false);
}

bool link_awaited(struct turns *turns, const struct kept_dependency *dependency, uint32_t node,
                  enum edge_kind kind)
{
    struct replay *replay = turns->replay;
    const struct dependency_record *record = &dependency->record;
    const struct turn *turn = turn_given_by(
        turns_of(turns, timeline_queue(replay->timeline, record->source)), record->until);
    switch (record->awaits) {
    case AWAITS_NOTHING:
        return true;
    case AWAITS_QUEUE:
        graph_link(&replay->graph, turn ? turn->done : NONE, node, kind, false);
        return true;
    case AWAITS_LAUNCH:
        if (turn)
            graph_link(&replay->graph, turn->given_ns == record->until ? turn->own_end : NONE, node,
                       kind, false);
        return true;
    case AWAITS_CONTEXT:
        link_context(turns, dependency, node, kind);
        return true;
    case AWAITS_HOST:
        link_host(replay, dependency, node, kind);
        return true;
    default:
        return false;
    }
}

void turns_free(struct turns *turns)
{
    VECTOR_EACH (queue, &turns->queues)
        VECTOR_FREE(&queue->turns);
    VECTOR_FREE(&turns->queues);
    VECTOR_FREE(&turns->positions);
    VECTOR_FREE(&turns->first_by_process);
}
