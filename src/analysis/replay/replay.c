#include "analysis/replay/replay.h"

#include "analysis/histogram.h"

/* A longer one is no latency but a wait, such as for a compiler. */
#define LONGEST_LATENCY_NS (200 * MICROSECOND_NS)

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

int64_t quantile_of(int64_t *values, size_t count, double share)
{
    qsort(values, count, sizeof *values, by_value);
    return values[(size_t)(share * (double)(count - 1) + 0.49)];
}

const struct process *process_at(const struct replay *replay, uint32_t node)
{
    uint32_t call = call_at(replay, node), operation = operation_at(replay, node);
    if (call != NONE)
        return replay->stretch->calls.items[call].thread->process;
    return operation != NONE ? replay->stretch->operations.items[operation].queue->process : NULL;
}

uint32_t replay_last_call(const struct replay *replay, const struct thread *thread, int64_t time_ns)
{
    enum { FARTHEST_BACK = 1024 };
    const struct kept_call *calls = replay->stretch->calls.items;
    size_t low = 0;
    for (size_t high = replay->stretch->calls.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (calls[middle].start_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= LESSER(low, FARTHEST_BACK); back++)
        if (calls[low - back].thread == thread)
            return (uint32_t)(low - back);
    return NONE;
}

uint32_t replay_find_call(const struct replay *replay, const struct thread *thread,
                          int64_t start_ns)
{
    uint32_t call = replay_last_call(replay, thread, start_ns);
    return call != NONE && replay->stretch->calls.items[call].start_ns == start_ns ? call : NONE;
}

/* Of two that start together, the one that encloses the other is first. */
static int by_start(const void *left, const void *right)
{
    const struct kept_call *a = left, *b = right;
    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (a->thread != b->thread)
        return COMPARE(a->thread->index, b->thread->index);
    if ((a->end_ns == a->start_ns) != (b->end_ns == b->start_ns))
        return COMPARE(a->end_ns, b->end_ns);
    return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns)
                                  : COMPARE(a->launch_id, b->launch_id);
}

/* A call that encloses others ends where they begin, and the rest of it is the host's work. */
static void order_calls(struct kept_stretch *stretch)
{
    VECTOR(struct kept_call *) last_by_thread = {0};
    for (size_t i = 1; i < stretch->calls.count; i++) {
        if (by_start(&stretch->calls.items[i - 1], &stretch->calls.items[i]) > 0) {
            VECTOR_SORT(&stretch->calls, by_start);
            break;
        }
    }
    VECTOR_EACH (call, &stretch->calls) {
        struct kept_call **last = VECTOR_AT(&last_by_thread, call->thread->index);
        if (*last && (*last)->end_ns > call->start_ns) {
            (*last)->end_ns = call->start_ns;
            (*last)->part = 0;
        }
        *last = call;
    }
    VECTOR_FREE(&last_by_thread);
}

static void add_nodes(struct replay *replay)
{
    struct graph *graph = &replay->graph;
    VECTOR_EACH (call, &replay->stretch->calls) {
        graph_add_node(graph, call->start_ns);
        graph_add_node(graph, call->end_ns);
    }
    replay->first_operation_node = (uint32_t)graph->recorded_ns.count;
    VECTOR_EACH (operation, &replay->stretch->operations) {
        graph_add_node(graph, operation->start_ns);
        graph_add_node(graph, operation->end_ns);
    }
    replay->first_join_node = (uint32_t)graph->recorded_ns.count;
}

static void find_launches(struct replay *replay)
{
    const struct kept_stretch *stretch = replay->stretch;
    struct map by_id = {0};
    for (size_t i = 0; i < stretch->calls.count; i++) {
        const struct kept_call *call = &stretch->calls.items[i];
        replay->calls[i] = (struct call_facts){NONE, NONE, .step = NONE};
        if (call->launch_id)
            map_put(&by_id, call->launch_id, &replay->calls[i]);
    }
    for (uint32_t i = (uint32_t)stretch->operations.count; i-- > 0;) {
        const struct kept_operation *operation = &stretch->operations.items[i];
        struct call_facts *launch = map_get(&by_id, operation->launch_id);
        replay->operations[i] = (struct operation_facts){
            launch ? (uint32_t)(launch - replay->calls) : NONE,
            launch ? launch->first_operation : NONE, NONE,
            .leads_in = !launch && operation->launch_id && !stretch->starts_part};
        replay->unknowns[UNKNOWN_LAUNCH] += !launch && !replay->operations[i].leads_in;
        replay->unknowns[UNKNOWN_TIMES] +=
            !!(operation->flags & (OPERATION_UNTIMED | OPERATION_ESTIMATED));
        if (launch) {
            launch->first_operation = i;
            launch->operation_count++;
        }
    }
    map_free(&by_id);
}

static void count_changes_of_process(struct replay *replay)
{
    VECTOR(const struct process *) last_by_device = {0};
    VECTOR_EACH (operation, &replay->stretch->operations) {
        const struct process **last = VECTOR_AT(&last_by_device, operation->queue->device->index);
        replay->unknowns[UNKNOWN_TURNS] += *last && *last != operation->queue->process;
        *last = operation->queue->process;
    }
    VECTOR_FREE(&last_by_device);
}

/* A node that nothing explains would stay at its recorded time, and hold all after it there. So it
 * follows what its process did last. */
static void tie_loose_nodes(struct replay *replay)
{
    struct graph *graph = &replay->graph;
    const struct kept_stretch *stretch = replay->stretch;
    bool *is_tied = memory_zeroed(graph->recorded_ns.count + 1, sizeof *is_tied);
    VECTOR(uint32_t) latest_by_process = {0};
    VECTOR_EACH (edge, &graph->edges)
        is_tied[edge->to] = true;
    for (uint32_t call = 0, operation = 0;
         call < stretch->calls.count || operation < stretch->operations.count;) {
        bool is_call =
            operation == stretch->operations.count ||
            (call < stretch->calls.count &&
             stretch->calls.items[call].start_ns <= stretch->operations.items[operation].start_ns);
        uint32_t node = is_call ? call_start(call++) : operation_start(replay, operation++);
        uint32_t *latest = VECTOR_AT(&latest_by_process, process_at(replay, node)->index);
        if (!is_tied[node] && *latest)
            graph_link(graph, *latest - 1, node, is_call ? EDGE_HOST : EDGE_TURN, true);
        *latest = node + 1;
    }
    VECTOR_FREE(&latest_by_process);
    free(is_tied);
}

/* Whether an operation's launch had not yet returned when the work before it ended. */
static bool may_await_launch(const struct replay *replay, const struct edge *edge)
{
    if (edge->kind != EDGE_QUEUE && edge->kind != EDGE_CROSSING)
        return false;
    uint32_t launch = replay->operations[operation_at(replay, edge->to)].launch;
    return launch != NONE && replay->stretch->calls.items[launch].end_ns >
                                 replay->graph.recorded_ns.items[edge->from];
}

/* From the edges that bound their nodes, when no kind was given any head start. */
static void learn_latencies(struct replay *replay)
{
    static const bool is_latency[EDGE_KIND_COUNT] = {
        [EDGE_WAIT_CALL] = true, [EDGE_WAKE] = true,         [EDGE_MESSAGE] = true,
        [EDGE_LAUNCH] = true,    [EDGE_EARLY_LAUNCH] = true, [EDGE_QUEUE] = true,
        [EDGE_NODE] = true,      [EDGE_CROSSING] = true};
    struct histogram seen[EDGE_KIND_COUNT] = {0};
    int64_t *usual_ns = replay->usual_ns;
    VECTOR_EACH (edge, &replay->graph.edges)
        if (edge->binds && is_latency[edge->kind] && edge->ns >= 0 &&
            edge->ns < LONGEST_LATENCY_NS && !may_await_launch(replay, edge))
            histogram_add(&seen[edge->kind], edge->ns);
    for (size_t kind = 0; kind < EDGE_KIND_COUNT; kind++)
        usual_ns[kind] = histogram_quantile(&seen[kind], 0.5);
    if (!seen[EDGE_QUEUE].count)
        usual_ns[EDGE_QUEUE] = usual_ns[EDGE_LAUNCH];
    if (!seen[EDGE_LAUNCH].count)
        usual_ns[EDGE_LAUNCH] = usual_ns[EDGE_QUEUE];
    if (!seen[EDGE_CROSSING].count)
        usual_ns[EDGE_CROSSING] = usual_ns[EDGE_QUEUE];
    if (!seen[EDGE_WAKE].count)
        usual_ns[EDGE_WAKE] = LESSER(usual_ns[EDGE_WAIT_CALL], replay->launch_ns);
    usual_ns[EDGE_WAIT_CALL] = seen[EDGE_WAIT_CALL].count
                                   ? LESSER(usual_ns[EDGE_WAIT_CALL], usual_ns[EDGE_WAKE])
                                   : LESSER(replay->launch_ns, usual_ns[EDGE_WAKE]);
    usual_ns[EDGE_EARLY_LAUNCH] =
        LESSER(usual_ns[EDGE_EARLY_LAUNCH], replay->launch_ns + usual_ns[EDGE_LAUNCH]);
    for (size_t kind = 0; kind < EDGE_KIND_COUNT; kind++)
        histogram_free(&seen[kind]);
}

/* Work that began inside a long launch, and well after the work before it, waited for that launch.
 */
static void fit_early_launches(struct replay *replay)
{
    if (!replay->graph.edges.count)
        return;
    struct edge *edges = replay->graph.edges.items, *end = edges + replay->graph.edges.count;
    const int64_t *recorded_ns = replay->graph.recorded_ns.items;
    for (struct edge *launch = edges; launch < end; launch++) {
        struct edge *queue = launch + 1;
        if (launch->kind != EDGE_EARLY_LAUNCH || queue == end || queue->to != launch->to ||
            queue->kind != EDGE_QUEUE || !queue->binds ||
            queue->ns <= 2 * replay->usual_ns[EDGE_QUEUE] ||
            queue->ns <= recorded_ns[queue->from] - recorded_ns[launch->from])
            continue;
        launch->ns = recorded_ns[launch->to] - recorded_ns[launch->from];
        queue->ns = replay->usual_ns[EDGE_QUEUE];
        launch->binds = true;
        queue->binds = false;
    }
}

/* A launch that found its queue full takes what others do, and the rest of it is waiting. */
static void fit_held_launches(struct replay *replay)
{
    VECTOR_EACH (edge, &replay->graph.edges) {
        if (edge->kind == EDGE_HELD_LAUNCH) {
            const struct kept_call *call = &replay->stretch->calls.items[call_at(replay, edge->to)];
            edge->ns = LESSER(call->end_ns - call->start_ns, replay->launch_ns);
        }
    }
}

void replay_build(struct replay *replay, struct kept_stretch *stretch,
                  const struct timeline *timeline, int64_t launch_ns)
{
    *replay = (struct replay){timeline, stretch, .launch_ns = launch_ns};
    replay->calls = memory_zeroed(stretch->calls.count + 1, sizeof *replay->calls);
    replay->operations = memory_zeroed(stretch->operations.count + 1, sizeof *replay->operations);
    order_calls(stretch);
    add_nodes(replay);
    find_launches(replay);
    count_changes_of_process(replay);
    link_threads(replay);
    link_queues(replay);
    link_ranks(replay);
    tie_loose_nodes(replay);
    replay->unknowns[UNKNOWN_ORDER] += graph_order(&replay->graph);
    graph_fit(&replay->graph, replay->usual_ns);
    learn_latencies(replay);
    graph_fit(&replay->graph, replay->usual_ns);
    fit_early_launches(replay);
    fit_held_launches(replay);
}

void replay_free(struct replay *replay)
{
    graph_free(&replay->graph);
    VECTOR_FREE(&replay->costs);
    VECTOR_FREE(&replay->steps);
    free(replay->calls);
    free(replay->operations);
}
