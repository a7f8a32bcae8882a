#include "analysis/replay/critical_path.h"

#include "base/hash.h"

static struct path_part *part_of(struct critical_path *path, struct path_part like, uint32_t place)
{
    uint64_t key = hash_mix((uint64_t)(like.name ? like.name->index : 0) << 32 | place,
                            like.sort << 8 | like.kind);
    struct path_part *part = map_get(&path->by_key, key);
    if (!part) {
        part = ARENA_NEW(&path->arena, struct path_part);
        *part = (struct path_part){like.sort, like.kind, like.communicates, like.name, like.stack};
        map_put(&path->by_key, key, part);
        VECTOR_PUSH(&path->parts, part);
    }
    return part;
}

static struct path_part *part_at_stack(struct critical_path *path, struct path_part like)
{
    return part_of(path, like, like.stack ? like.stack->index : 0);
}

static struct path_part part_for_operation(const struct kept_operation *operation)
{
    return (struct path_part){PATH_OPERATION, operation->work->kind, operation->part != 0,
                              operation->work->name, operation->stack};
}

static struct path_part part_for_edge(const struct replay *replay, const struct edge *edge)
{
    uint32_t position = operation_at(replay, edge->to);
    if (position != NONE) {
        const struct kept_operation *operation = &replay->stretch->operations.items[position];
        if (edge->to == operation_end(replay, position))
            return part_for_operation(operation);
        if (edge->kind == EDGE_LAUNCH || edge->kind == EDGE_EARLY_LAUNCH)
            return (struct path_part){PATH_LATENCY, .stack = operation->stack};
        return (struct path_part){PATH_GAPS, .stack = operation->stack};
    }
    if ((position = call_at(replay, edge->to)) == NONE)
        return (struct path_part){PATH_HOST};
    const struct kept_call *call = &replay->stretch->calls.items[position];
    if (edge->kind == EDGE_WAKE || edge->kind == EDGE_ROOM)
        return (struct path_part){PATH_WAKING, .stack = call->stack};
    bool is_launching = call->launch_id && (call->stack || call->scope);
    return (struct path_part){PATH_HOST, 0, call->kind == CALL_COMMUNICATE,
                              !is_launching ? call->name
                              : call->stack ? NULL
                                            : call->scope,
                              call->stack};
}

static bool copies_host_memory(const struct replay *replay, const struct edge *edge)
{
    if (edge->kind != EDGE_RUN)
        return false;
    const struct work *work =
        replay->stretch->operations.items[operation_at(replay, edge->to)].work;
    return work->kind == OPERATION_COPY &&
           (work->source != MEMORY_DEVICE || work->destination != MEMORY_DEVICE);
}

/* Gives the part of it that the host's processor or memory took. */
static int64_t add_edge(struct critical_path *path, const struct replay *replay,
                        const struct host_sites *sites, const struct edge *edge, int64_t ns,
                        double weight)
{
    if (edge->kind != EDGE_HOST) {
        if (path)
            part_at_stack(path, part_for_edge(replay, edge))->ns += weight * (double)ns;
        return edge->kind == EDGE_CALL || edge->kind == EDGE_EARLY_LAUNCH ||
                       copies_host_memory(replay, edge)
                   ? ns
                   : 0;
    }
    uint32_t position = replay->calls[call_at(replay, edge->to)].site;
    const struct host_site *site = &sites->all.items[position];
    if (path)
        *VECTOR_AT(&path->ns_by_site, position) += weight * (double)ns;
    return site->running_ns * 2 >= site->sampled_ns ? ns : 0;
}

/* What is no part of a step, such as a wait for requests, is taken from the first that can hold it.
 */
int64_t critical_path_add(struct critical_path *path, const struct replay *replay,
                          const struct host_sites *sites, const struct timing *timing,
                          const struct step_time *time, double weight)
{
    int64_t until_ns = time->end_ns, apart_ns = time->end_ns - time->start_ns - time->ns;
    int64_t host_ns = 0;
    for (uint32_t node = time->end_node;
         until_ns > time->start_ns && timing->through[node] != NONE;) {
        const struct edge *edge = &replay->graph.edges.items[timing->through[node]];
        int64_t from_ns = GREATER(timing->times_ns[edge->from], time->start_ns);
        int64_t ns = GREATER(until_ns - from_ns, 0);
        until_ns -= ns;
        if (apart_ns > 0 && edge->kind == EDGE_HOST && ns * 2 >= apart_ns) {
            int64_t taken_ns = LESSER(ns, apart_ns);
            ns -= taken_ns;
            apart_ns -= taken_ns;
        }
        if (ns)
            host_ns += add_edge(path, replay, sites, edge, ns, weight);
        node = edge->from;
    }
    return host_ns;
}

void critical_path_add_slack(struct critical_path *path, const struct replay *replay,
                             const struct timing *timing, const struct step_time *times,
                             const double *weights)
{
    size_t count = replay->graph.recorded_ns.count;
    int64_t *latest_ns = memory_resize(NULL, count + 1, sizeof *latest_ns);
    for (size_t node = 0; node < count; node++)
        latest_ns[node] = INT64_MAX;
    for (size_t i = 0; i < replay->steps.count; i++)
        if (times[i].end_node != NONE)
            latest_ns[times[i].end_node] = timing->times_ns[times[i].end_node];
    for (uint32_t i = 0; i < replay->stretch->operations.count; i++) {
        const struct operation_facts *facts = &replay->operations[i];
        if (facts->in_step)
            latest_ns[operation_end(replay, i)] = times[facts->step].end_ns;
    }
    timing_run_back(timing, &replay->graph, latest_ns);
    for (uint32_t i = 0; i < replay->stretch->operations.count; i++) {
        const struct operation_facts *facts = &replay->operations[i];
        if (!facts->in_step || !(weights[facts->step] > 0))
            continue;
        uint32_t end = operation_end(replay, i);
        struct path_part *part =
            part_at_stack(path, part_for_operation(&replay->stretch->operations.items[i]));
        part->own_ns +=
            weights[facts->step] * (double)(timing->times_ns[end] - timing->times_ns[end - 1]);
        histogram_add(&part->slack, latest_ns[end] - timing->times_ns[end]);
    }
    free(latest_ns);
}

/* Among the stacks that the changes have left there. With none, it goes to the call that ends it.
 */
static void share_out_site(struct critical_path *path, struct scenario *scenario,
                           const struct host_site *site, double ns)
{
    double left_ns = 0;
    VECTOR_EACH (seen, &site->seen)
        left_ns += scenario_moves(scenario, seen->stack) ? 0 : (double)seen->ns;
    if (!(left_ns > 0))
        part_at_stack(path, (struct path_part){PATH_HOST, 0, false, site->scope, site->after})
            ->ns += ns;
    VECTOR_EACH (seen, &site->seen)
        if (!scenario_moves(scenario, seen->stack))
            part_at_stack(path, (struct path_part){PATH_HOST, .stack = seen->stack})->ns +=
                ns * (double)seen->ns / left_ns;
}

static int by_time(const void *left, const void *right)
{
    const struct path_part *a = *(struct path_part *const *)left;
    const struct path_part *b = *(struct path_part *const *)right;
    if (a->ns != b->ns || a->own_ns != b->own_ns)
        return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(b->own_ns, a->own_ns);
    return strcmp(a->name ? a->name->text : "", b->name ? b->name->text : "");
}

void critical_path_finish(struct critical_path *path, struct scenario *scenario,
                          const struct own_code *own_code)
{
    struct critical_path merged = {0};
    for (size_t i = 0; i < path->ns_by_site.count; i++)
        if (path->ns_by_site.items[i] > 0)
            share_out_site(path, scenario, &scenario->sites->all.items[i],
                           path->ns_by_site.items[i]);
    VECTOR_EACH (each, &path->parts) {
        const struct path_part *part = *each;
        const struct frame *line =
            part->sort == PATH_HOST ? own_code_shown(own_code, part->stack) : NULL;
        struct path_part *sum = part_of(&merged, *part, line ? line->index : 0);
        double size_ns = part->ns > 0 ? part->ns : part->own_ns * 1e-9;
        if (size_ns > sum->most_ns) {
            sum->most_ns = size_ns;
            sum->stack = part->stack;
        }
        sum->ns += part->ns;
        sum->own_ns += part->own_ns;
        histogram_merge(&sum->slack, &part->slack);
        merged.ns += part->ns;
    }
    VECTOR_SORT(&merged.parts, by_time);
    critical_path_free(path);
    *path = merged;
}

void critical_path_free(struct critical_path *path)
{
    VECTOR_EACH (part, &path->parts)
        histogram_free(&(*part)->slack);
    VECTOR_FREE(&path->parts);
    VECTOR_FREE(&path->ns_by_site);
    map_free(&path->by_key);
    arena_free(&path->arena);
}
