#include "collect/placing/graph_lengths.h"

#include "base/macros.h"
#include "format/light.h"

#include <string.h>

/* A plan costs as much room as a timed replay, so it is renewed ever more rarely, down to this. */
enum { TIMED_REPLAYS_A_PLAN = 8 };

#define MANY_USES 1e9

static uint32_t name_of(const struct placing_output *output, uint32_t work)
{
    const struct work_record *found = output_definition(output, RECORD_work, work);
    return found ? found->name : 0;
}

static void apply(struct graph_lengths *graph, const struct placing_output *output,
                  const struct planned_node_record *change)
{
    if (change->position > graph->nodes.count || change->position >= LIMIT_PLANNED_NODES)
        return;
    graph->has_plan &= change->position < graph->nodes.count;
    struct node_length *node = VECTOR_AT(&graph->nodes, change->position);
    struct planned_node_record *planned = &node->planned;
    /* Until it is timed again, the old work's length stands for the new one's. */
    if (planned->work && change->work) {
        bool is_alike = name_of(output, planned->work) == name_of(output, change->work);
        double doubt_ns = (double)planned->length_ns * (is_alike ? 0.25 : 1);
        planned->error_ns = GREATER(planned->error_ns, whole_error_ns(doubt_ns));
        node->length.error = fmax(node->length.error, doubt_ns);
        node->length.is_provisional = true;
    }
    planned->header = change->header;
    planned->graph = graph->id;
    planned->position = change->position;
    planned->time = change->time;
    planned->work = change->work;
    planned->bytes = change->bytes;
    node->has_changed = graph->has_changed = true;
}

void graph_note_change(struct graph_lengths *graph, const struct planned_node_record *change)
{
    VECTOR_PUSH(&graph->changes, *change);
}

void graph_catch_up(struct graph_lengths *graph, const struct placing_output *output,
                    uint64_t change_count)
{
    if (change_count <= graph->applied_changes)
        return;
    size_t count = change_count - graph->applied_changes;
    for (size_t i = 0; i < count; i++)
        apply(graph, output, &graph->changes.items[i]);
    graph->changes.count -= count;
    memmove(graph->changes.items, graph->changes.items + count,
            graph->changes.count * sizeof *graph->changes.items);
    graph->applied_changes = change_count;
}

void graph_learn(struct graph_lengths *graph, const struct node_timings *timings)
{
    VECTOR_EACH (timing, &timings->all) {
        if (timing->position >= graph->nodes.count)
            continue;
        struct node_length *node = &graph->nodes.items[timing->position];
        running_mean_add(&node->length, (double)timing->length_ns, timing->error_ns, false);
        node->offset_ns = (double)timing->offset_ns;
        node->hops = timing->hops;
        if (!timing->after || timing->after > timing - timings->all.items)
            continue;
        /* It follows the node ahead as it did in this replay, but by that one's usual end. */
        const struct node_timing_record *ahead = &timings->all.items[timing->after - 1];
        if (ahead->position < graph->nodes.count) {
            const struct node_length *usual = &graph->nodes.items[ahead->position];
            node->offset_ns += usual->offset_ns + usual->length.mean - (double)ahead->offset_ns -
                               (double)ahead->length_ns;
        }
    }
    graph->timed_replays++;
}

/* The longest chain of nodes, with no time between them. */
struct chain {
    double length_ns;
    uint32_t hops;
};

static void extend(struct chain *chain, double end_ns, uint32_t hops)
{
    if (end_ns > chain->length_ns)
        *chain = (struct chain){end_ns, hops};
}

static struct chain usual_chain(const struct graph_lengths *graph)
{
    struct chain chain = {0};
    VECTOR_EACH (node, &graph->nodes)
        extend(&chain, node->offset_ns + node->length.mean, node->hops);
    return chain;
}

/* Each hop gets an equal part of the rest of a replay. It is negative where kernels overlap. */
static uint64_t offset_in(struct chain chain, double replay_ns, double offset_ns, uint32_t hops)
{
    return whole_ns(offset_ns +
                    (chain.hops ? (replay_ns - chain.length_ns) * hops / chain.hops : 0));
}

struct guess graph_guess(const struct graph_lengths *graph)
{
    double length_ns = usual_chain(graph).length_ns;
    return (struct guess){length_ns, length_ns / 10, length_ns / 5, length_ns > 0};
}

static void plan_from_timings(struct graph_lengths *graph, double replay_ns)
{
    struct chain chain = usual_chain(graph);
    VECTOR_EACH (node, &graph->nodes) {
        const struct running_mean *length = &node->length;
        node->planned.offset_ns = offset_in(chain, replay_ns, node->offset_ns, node->hops);
        node->planned.length_ns = whole_ns(length->mean);
        node->planned.error_ns = whole_error_ns(
            length->count ? running_mean_error(length, running_mean_deviation(length), MANY_USES)
                          : replay_ns);
    }
}

static struct guess guess_node(const struct placing_output *output, struct lengths *lengths,
                               const struct planned_node_record *planned)
{
    const struct work_record *work = output_definition(output, RECORD_work, planned->work);
    if (!work)
        return (struct guess){.has_basis = true};
    struct fellows fellows = fellows_of(planned->work, work, planned->bytes, (uint64_t[2]){0});
    return lengths_guess(lengths, &fellows);
}

/* One after another, as long as they take when launched singly. The others share what is left. */
static void plan_from_fellows(struct graph_lengths *graph, const struct placing_output *output,
                              struct lengths *lengths, double replay_ns)
{
    VECTOR(struct guess) guesses = {0};
    double known_ns = 0, unknown_count = 0, offset_ns = 0;
    VECTOR_EACH (node, &graph->nodes) {
        struct guess guess = guess_node(output, lengths, &node->planned);
        known_ns += guess.has_basis ? guess.length_ns : 0;
        unknown_count += !guess.has_basis;
        VECTOR_PUSH(&guesses, guess);
    }
    double least_ns = replay_ns / (double)GREATER(graph->nodes.count, 1) / 10;
    double unknown_ns = fmax((replay_ns - known_ns) / fmax(unknown_count, 1), least_ns);
    double scale = replay_ns / fmax(known_ns + unknown_count * unknown_ns, 1);
    for (size_t i = 0; i < guesses.count; i++) {
        struct planned_node_record *planned = &graph->nodes.items[i].planned;
        struct guess guess = guesses.items[i];
        double length_ns = scale * (guess.has_basis ? guess.length_ns : unknown_ns);
        planned->offset_ns = whole_ns(offset_ns);
        planned->length_ns = whole_ns(length_ns);
        planned->error_ns = whole_error_ns(
            guess.has_basis ? guess.error_ns + fabs(length_ns - guess.length_ns) : replay_ns);
        offset_ns += length_ns;
    }
    VECTOR_FREE(&guesses);
}

static bool plan_is_due(const struct graph_lengths *graph)
{
    uint32_t newer = graph->timed_replays - graph->planned_at;
    return !graph->has_plan || (newer && newer >= LESSER(graph->planned_at, TIMED_REPLAYS_A_PLAN));
}

void graph_write_plan(struct graph_lengths *graph, const struct placing_output *output,
                      struct lengths *lengths, double length_ns)
{
    bool is_due = plan_is_due(graph);
    if (is_due && graph->timed_replays)
        plan_from_timings(graph, length_ns);
    else if (is_due)
        plan_from_fellows(graph, output, lengths, length_ns);
    else if (!graph->has_changed)
        return;
    VECTOR_EACH (node, &graph->nodes) {
        if (is_due || node->has_changed)
            output_record(output, &node->planned.header);
        node->has_changed = false;
    }
    graph->planned_at = is_due ? graph->timed_replays : graph->planned_at;
    graph->has_plan = true;
    graph->has_changed = false;
}

void graph_write_timed(const struct graph_lengths *graph, const struct placing_output *output,
                       const struct node_timings *timings, const struct operation_record *whole)
{
    struct chain chain = {0};
    VECTOR_EACH (timing, &timings->all)
        extend(&chain, (double)timing->offset_ns + (double)timing->length_ns, timing->hops);
    struct operation_record node = *whole;
    node.flags = OPERATION_REPLAYED;
    VECTOR_EACH (timing, &timings->all) {
        if (timing->position >= graph->nodes.count)
            continue;
        node.work = graph->nodes.items[timing->position].planned.work;
        node.bytes = graph->nodes.items[timing->position].planned.bytes;
        node.node = planned_node_id(graph->id, timing->position);
        node.start = whole->start + offset_in(chain, (double)(whole->end - whole->start),
                                              (double)timing->offset_ns, timing->hops);
        node.end = node.start + timing->length_ns;
        node.error_ns = GREATER(timing->error_ns, 1);
        output_record(output, &node.header);
    }
}

void graph_lengths_free(struct graph_lengths *graph)
{
    VECTOR_FREE(&graph->nodes);
    VECTOR_FREE(&graph->changes);
    free(graph);
}

void node_timings_free(struct node_timings *timings)
{
    if (timings)
        VECTOR_FREE(&timings->all);
    free(timings);
}
