/* What is known of an executable graph's nodes, and the plan by which a reader expands a replay. */
#ifndef GPUTAPE_COLLECT_PLACING_GRAPH_LENGTHS_H
#define GPUTAPE_COLLECT_PLACING_GRAPH_LENGTHS_H

#include "collect/placing/lengths.h"
#include "collect/placing/output.h"

struct node_timings {
    VECTOR(struct node_timing_record) all;
};

struct node_length {
    struct planned_node_record planned; /* as the tape has it, or is to */
    struct running_mean length;
    double offset_ns; /* by the mean lengths, with no time between nodes */
    uint32_t hops;
    bool has_changed; /* since the tape was told */
};

/* A zeroed one, given its id, has no nodes. */
struct graph_lengths {
    uint64_t id;
    VECTOR(struct node_length) nodes;
    /* Replays that were queued before a change may be placed after it has come. */
    VECTOR(struct planned_node_record) changes;
    uint64_t applied_changes;
    uint32_t timed_replays, planned_at; /* the second is the first's value at the last plan */
    bool has_plan, has_changed, has_ended;
    size_t unplaced_replays;
    int64_t first_replay_ns;
};

void graph_note_change(struct graph_lengths *graph, const struct planned_node_record *change);

/* What a replay that is queued now must later pass to graph_catch_up(). */
static inline uint64_t graph_change_count(const struct graph_lengths *graph)
{
    return graph->applied_changes + graph->changes.count;
}

void graph_catch_up(struct graph_lengths *graph, const struct placing_output *output,
                    uint64_t change_count);

void graph_learn(struct graph_lengths *graph, const struct node_timings *timings);

/* For a graph of which no replay has been timed whole. */
struct guess graph_guess(const struct graph_lengths *graph);

/* Brings the tape's plan up to date, for a replay of about this length. */
void graph_write_plan(struct graph_lengths *graph, const struct placing_output *output,
                      struct lengths *lengths, double length_ns);

/* Writes each node of a timed replay. `whole` has the fields that they share. */
void graph_write_timed(const struct graph_lengths *graph, const struct placing_output *output,
                       const struct node_timings *timings, const struct operation_record *whole);

void graph_lengths_free(struct graph_lengths *graph);
void node_timings_free(struct node_timings *timings); /* it takes NULL */

#endif
