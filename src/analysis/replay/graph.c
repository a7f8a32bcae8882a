#include "analysis/replay/graph.h"

#include "analysis/histogram.h"

uint32_t graph_add_node(struct graph *graph, int64_t recorded_ns)
{
    VECTOR_PUSH(&graph->recorded_ns, recorded_ns == JOINING ? JOINING : within_reach(recorded_ns));
    return (uint32_t)graph->recorded_ns.count - 1;
}

struct timed_node {
    int64_t time_ns;
    uint32_t node;
};

/* A node is ranked once all that it waits for is. */
struct ranking {
    uint32_t *waits_for, *rank;
    uint32_t *first_follower, *followers; /* the latter by edge, grouped by `from` */
    VECTOR(uint32_t) ready;
    VECTOR(struct timed_node) stuck; /* earliest first */
    size_t next_stuck;
};

static int by_time(const void *left, const void *right)
{
    const struct timed_node *a = left, *b = right;
    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->node, b->node);
}

/* What it still waits for was recorded no earlier than itself, so those edges are the wrong ones.
 */
static uint32_t earliest_unranked(struct ranking *ranking, const struct graph *graph)
{
    if (!ranking->stuck.count) {
        for (uint32_t node = 0; node < graph->recorded_ns.count; node++)
            if (ranking->rank[node] == NONE)
                VECTOR_PUSH(&ranking->stuck,
                            (struct timed_node){graph->recorded_ns.items[node], node});
        VECTOR_SORT(&ranking->stuck, by_time);
    }
    for (; ranking->next_stuck < ranking->stuck.count; ranking->next_stuck++)
        if (ranking->rank[ranking->stuck.items[ranking->next_stuck].node] == NONE)
            return ranking->stuck.items[ranking->next_stuck].node;
    return 0;
}

static void list_followers(struct ranking *ranking, const struct graph *graph)
{
    VECTOR_EACH (edge, &graph->edges) {
        ranking->waits_for[edge->to]++;
        ranking->first_follower[edge->from + 2]++;
    }
    for (size_t node = 0; node < graph->recorded_ns.count; node++)
        ranking->first_follower[node + 2] += ranking->first_follower[node + 1];
    VECTOR_EACH (edge, &graph->edges)
        ranking->followers[ranking->first_follower[edge->from + 1]++] = edge->to;
}

static size_t rank_nodes(struct ranking *ranking, const struct graph *graph)
{
    uint32_t count = (uint32_t)graph->recorded_ns.count;
    size_t cycles = 0;
    for (uint32_t node = 0; node < count; node++) {
        ranking->rank[node] = NONE;
        if (!ranking->waits_for[node])
            VECTOR_PUSH(&ranking->ready, node);
    }
    for (uint32_t ranked = 0; ranked < count; ranked++) {
        cycles += !ranking->ready.count;
        uint32_t node = ranking->ready.count ? ranking->ready.items[--ranking->ready.count]
                                             : earliest_unranked(ranking, graph);
        ranking->rank[node] = ranked;
        for (uint32_t i = ranking->first_follower[node]; i < ranking->first_follower[node + 1];
             i++) {
            uint32_t follower = ranking->followers[i];
            if (!--ranking->waits_for[follower] && ranking->rank[follower] == NONE)
                VECTOR_PUSH(&ranking->ready, follower);
        }
    }
    return cycles;
}

/* In place, since the edges are most of a graph's memory. */
static void sort_edges(struct graph *graph, const uint32_t *rank, uint32_t *places)
{
    struct edge *edges = graph->edges.items;
    uint32_t *first = memory_zeroed(graph->recorded_ns.count + 1, sizeof *first);
    size_t count = 0;
    VECTOR_EACH (edge, &graph->edges) {
        if (rank[edge->from] < rank[edge->to]) {
            first[rank[edge->to] + 1]++;
            edges[count++] = *edge;
        }
    }
    graph->edges.count = count;
    for (size_t i = 0; i < graph->recorded_ns.count; i++)
        first[i + 1] += first[i];
    for (size_t i = 0; i < count; i++)
        places[i] = first[rank[edges[i].to]]++;
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t place; (place = places[i]) != i; places[place] = place) {
            struct edge moved = edges[place];
            edges[place] = edges[i];
            edges[i] = moved;
            places[i] = places[place];
        }
    }
    free(first);
}

size_t graph_order(struct graph *graph)
{
    size_t count = graph->recorded_ns.count + 2;
    struct ranking ranking = {memory_zeroed(count, sizeof(uint32_t)),
                              memory_zeroed(count, sizeof(uint32_t)),
                              memory_zeroed(count, sizeof(uint32_t)),
                              memory_zeroed(graph->edges.count + 1, sizeof(uint32_t))};
    list_followers(&ranking, graph);
    size_t cycles = rank_nodes(&ranking, graph);
    free(ranking.waits_for);
    free(ranking.first_follower);
    sort_edges(graph, ranking.rank, ranking.followers);
    free(ranking.rank);
    free(ranking.followers);
    VECTOR_FREE(&ranking.ready);
    VECTOR_FREE(&ranking.stuck);
    return cycles;
}

/* The edges of one node. Among equals the last binds. */
static void fit_node(int64_t *recorded_ns, struct edge *first, const struct edge *end,
                     const int64_t *usual_ns)
{
    struct edge *binding = first;
    int64_t latest_ns = INT64_MIN;
    for (struct edge *edge = first; edge < end; edge++) {
        if (recorded_ns[edge->from] == JOINING) /* it gathers nothing */
            recorded_ns[edge->from] = -FARTHEST_NS;
        if (recorded_ns[edge->from] + usual_ns[edge->kind] >= latest_ns) {
            latest_ns = recorded_ns[edge->from] + usual_ns[edge->kind];
            binding = edge;
        }
    }
    if (recorded_ns[first->to] == JOINING)
        recorded_ns[first->to] = latest_ns;
    for (struct edge *edge = first; edge < end; edge++) {
        int64_t apart_ns = recorded_ns[edge->to] - recorded_ns[edge->from];
        edge->binds = edge == binding;
        edge->ns = edge->binds ? apart_ns : LESSER(apart_ns, usual_ns[edge->kind]);
    }
}

void graph_fit(struct graph *graph, const int64_t *usual_ns)
{
    struct edge *edges = graph->edges.items;
    for (size_t first = 0, end = 0; first < graph->edges.count; first = end) {
        while (end < graph->edges.count && edges[end].to == edges[first].to)
            end++;
        fit_node(graph->recorded_ns.items, edges + first, edges + end, usual_ns);
    }
}

struct timing timing_new(const struct graph *graph)
{
    size_t count = graph->recorded_ns.count + 1;
    struct timing timing = {memory_resize(NULL, graph->edges.count + 1, sizeof(int64_t)),
                            memory_resize(NULL, count, sizeof(int64_t)),
                            memory_resize(NULL, count, sizeof(uint32_t))};
    for (size_t i = 0; i < graph->edges.count; i++)
        timing.weights[i] = graph->edges.items[i].ns;
    return timing;
}

void timing_run(struct timing *timing, const struct graph *graph)
{
    for (size_t node = 0; node < graph->recorded_ns.count; node++) {
        timing->times_ns[node] = graph->recorded_ns.items[node];
        timing->through[node] = NONE;
    }
    for (uint32_t i = 0; i < graph->edges.count; i++) {
        const struct edge *edge = &graph->edges.items[i];
        if (timing->weights[i] == DROPPED)
            continue;
        int64_t time_ns = sum_bounded(timing->times_ns[edge->from], timing->weights[i]);
        int64_t *to_ns = &timing->times_ns[edge->to];
        if (timing->through[edge->to] == NONE || time_ns > *to_ns ||
            (time_ns == *to_ns && edge->binds)) {
            *to_ns = within_reach(time_ns);
            timing->through[edge->to] = i;
        }
    }
}

void timing_run_back(const struct timing *timing, const struct graph *graph, int64_t *latest_ns)
{
    for (size_t i = graph->edges.count; i-- > 0;) {
        const struct edge *edge = &graph->edges.items[i];
        if (timing->weights[i] == DROPPED || latest_ns[edge->to] == INT64_MAX)
            continue;
        int64_t allowed_ns = sum_bounded(latest_ns[edge->to], -timing->weights[i]);
        latest_ns[edge->from] = LESSER(latest_ns[edge->from], allowed_ns);
    }
}

void timing_free(struct timing *timing)
{
    free(timing->weights);
    free(timing->times_ns);
    free(timing->through);
}

void graph_free(struct graph *graph)
{
    VECTOR_FREE(&graph->recorded_ns);
    VECTOR_FREE(&graph->edges);
}
