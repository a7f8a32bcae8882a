/* The graph of one stretch: what each call and operation waited for.
 *
 * A call has two nodes, its start and its end, and so has an operation. Calls' come first, then
 * operations', and then those that join others. So an edge's nodes say what it belongs to. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_REPLAY_H
#define GPUTAPE_ANALYSIS_REPLAY_REPLAY_H

#include "analysis/costs.h"
#include "analysis/replay/graph.h"
#include "analysis/replay/stretch.h"

enum edge_kind {
    EDGE_JOIN,
    /* To a call's start: */
    EDGE_HOST, /* the program's own work since the call before */
    /* To a call's end: */
    EDGE_CALL,        /* from its start */
    EDGE_WAIT_CALL,   /* likewise, of a call that also waits for work */
    EDGE_HELD_LAUNCH, /* likewise, of a launch that found its queue full */
    EDGE_WAKE,        /* from the work that it waited for */
    EDGE_ROOM,        /* from the work whose end made room in its queue */
    EDGE_MESSAGE,     /* from another rank's call */
    /* To an operation's start: */
    EDGE_LAUNCH,       /* from its launch's end, */
    EDGE_EARLY_LAUNCH, /* or that one's start, if it began before the launch returned */
    EDGE_QUEUE,        /* from the work before it */
    EDGE_NODE,         /* from an operation of the same launch */
    EDGE_CROSSING,     /* from work on another queue */
    EDGE_TURN,         /* from the start of work that it overlaps */
    /* To an operation's end: */
    EDGE_RUN,
    /* Of a collective, on a device or the host: */
    EDGE_INSIDE,   /* from its start to its end */
    EDGE_ARRIVAL,  /* from its start to the meeting of all ranks */
    EDGE_TRANSFER, /* from there to its end */
    EDGE_KIND_COUNT
};

/* What a tape does not say, so that it was inferred or left out. */
enum unknown {
    UNKNOWN_WAIT,       /* what a wait of the host's waited for */
    UNKNOWN_QUEUE_WAIT, /* likewise of a queue's */
    UNKNOWN_GRAPH,      /* the edges of a graph with branches */
    UNKNOWN_LAUNCH,     /* an operation's launch */
    UNKNOWN_HAND_OVER,  /* what a helping thread waits for */
    UNKNOWN_RANKS,      /* the other ranks' parts in a collective or a message */
    UNKNOWN_TURNS,      /* how processes that share a device take turns on it */
    UNKNOWN_TIMES,      /* when untimed work ran */
    UNKNOWN_ORDER,      /* times contradict what waits for what */
    UNKNOWN_COUNT
};

struct call_facts {
    uint32_t previous; /* the call that its start follows, or NONE */
    uint32_t first_operation, operation_count;
    uint32_t strand; /* threads that take turns share one */
    uint32_t site;   /* of the host's work before it: see host_sites.h */
    uint32_t step;   /* of its own or the next launch's first operation, or NONE */
    uint32_t costs;  /* a position in the replay's */
    bool waits;      /* for work, if that is still to come */
    bool in_launching_strand;
};

struct operation_facts {
    uint32_t launch; /* a call, or NONE */
    uint32_t next;   /* of the same launch */
    uint32_t step;   /* that it is in or comes just before, or NONE */
    uint32_t costs;
    bool in_step;
    bool leads_in; /* it was launched before the stretch */
    bool is_followed;
};

/* A step, or where there are none the whole stretch. */
struct replayed_step {
    const struct process *process; /* NULL for all */
    int64_t start_ns, end_ns;
    int64_t wall_ns; /* less than that by what is no part of a step, such as a wait for requests */
    uint32_t group;
    uint32_t operations;
    bool leads_in; /* some of its launches are not in the stretch */
};

struct replay {
    const struct timeline *timeline;
    struct kept_stretch *stretch; /* its calls now in order of their starts */
    struct graph graph;
    struct call_facts *calls;
    struct operation_facts *operations;
    uint32_t first_operation_node, first_join_node;
    int64_t usual_ns[EDGE_KIND_COUNT]; /* of those that are latencies */
    int64_t launch_ns;                 /* of a launch that nothing holds up */
    uint64_t unknowns[UNKNOWN_COUNT];
    VECTOR(struct costs) costs;         /* see tracing.h */
    VECTOR(struct replayed_step) steps; /* see replayed_steps.h */
    bool steps_lead_in;
};

/* The stretch stays the caller's. */
void replay_build(struct replay *replay, struct kept_stretch *stretch,
                  const struct timeline *timeline, int64_t launch_ns);
void replay_free(struct replay *replay);

static inline uint32_t call_start(uint32_t call)
{
    return 2 * call;
}

static inline uint32_t call_end(uint32_t call)
{
    return call == NONE ? NONE : 2 * call + 1;
}

static inline uint32_t operation_start(const struct replay *replay, uint32_t operation)
{
    return replay->first_operation_node + 2 * operation;
}

static inline uint32_t operation_end(const struct replay *replay, uint32_t operation)
{
    return operation == NONE ? NONE : operation_start(replay, operation) + 1;
}

/* These two give NONE for a node of something else. */
static inline uint32_t call_at(const struct replay *replay, uint32_t node)
{
    return node < replay->first_operation_node ? node / 2 : NONE;
}

static inline uint32_t operation_at(const struct replay *replay, uint32_t node)
{
    bool is_one = node >= replay->first_operation_node && node < replay->first_join_node;
    return is_one ? (node - replay->first_operation_node) / 2 : NONE;
}

const struct process *process_at(const struct replay *replay, uint32_t node); /* or NULL */

/* A thread's last call that began by a time, and the one that began just then; or NONE. */
uint32_t replay_last_call(const struct replay *replay, const struct thread *thread,
                          int64_t time_ns);
uint32_t replay_find_call(const struct replay *replay, const struct thread *thread,
                          int64_t start_ns);

/* The parts of the building. */
void link_threads(struct replay *replay);
void link_queues(struct replay *replay);
void link_ranks(struct replay *replay);

/* Sorts the values, of which there must be some. */
int64_t quantile_of(int64_t *values, size_t count, double share);

#endif
