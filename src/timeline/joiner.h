/* Follows one stream of records and knows what is open: scopes, calls, launches, graphs, clocks.
 *
 * A reader gives it a stage, onto which it puts joined events. A writer gives it none, and only
 * asks it to restate what is open. The files beside this one each own a part of the state. */
#ifndef GPUTAPE_TIMELINE_JOINER_H
#define GPUTAPE_TIMELINE_JOINER_H

#include "base/macros.h"
#include "timeline/instances.h"
#include "timeline/stage.h"

#define LONG_AGO_NS (INT64_MIN / 2)

struct open_scope {
    struct scope *scope;
    uint32_t depth; /* as its record gave it; 0 for a range */
    uint64_t range;
    int64_t due_ns; /* when another thread ended it, or INT64_MAX */
};

struct thread_state {
    uint32_t id;
    struct link link;
    struct process_state *process;
    struct thread_entry *entry; /* NULL with no stage */
    int64_t last_ns;            /* its events never go back before this */
    int64_t due_ns;             /* the earliest of its open scopes' */
    struct scope *adopted;
    VECTOR(struct open_scope) scopes;
    uint32_t call_depth;
    struct call_instance *calls[LIMIT_CALL_DEPTH];
    struct attribute *operation_attributes;
};

struct process_state {
    uint32_t id;
    struct link link;
    struct list threads;
    struct map launches[API_COUNT];
    int64_t watermark_ns[API_COUNT];
    struct map ranges;     /* to the thread that has each open */
    struct map early_ends; /* of ranges whose beginning has not come yet */
    struct map nodes, graphs, plans;
    size_t planned_nodes;
    struct map properties; /* by subject and key, to the value's id plus one */
    VECTOR(uint32_t) clocks;
};

struct joiner {
    struct instances *instances;
    struct stage *stage;       /* NULL in a writer */
    struct bindings *bindings; /* likewise */
    struct property **tape_properties;
    int64_t shift_ns; /* from the records' times to the timeline's */
    double drift;     /* likewise, for each nanosecond */
    int64_t patience_ns;
    bool trusts_watermarks; /* patience is only for back ends that give none */
    /* A writer may ask to hear of each scope's end. */
    void (*scope_ended)(struct joiner *joiner, uint32_t thread, const struct scope *scope);

    int64_t drained_ns, latest_ns;
    struct map processes_by_id, threads_by_id;
    struct map owners; /* the process of each thread defined, as an id */
    struct map clocks;
    VECTOR(uint8_t) apis; /* of each device and queue defined */
    struct list processes;
    struct map tape_values; /* like a process's properties */
    struct thread_state *last_thread;
    struct call_instance *last_call; /* held */
    bool restating;
    size_t due_ranges; /* ended by another thread, or before they began */
    struct map notes;

    struct list awaited;   /* launches whose work holds back the horizon */
    struct list complete;  /* until the next `drained`, in case of one more operation */
    struct list lingering; /* graphs that seem complete */
    struct list overdue;
    struct list ended_graphs;
};

void joiner_init(struct joiner *joiner, struct instances *instances);

/* Ends all that is open, and frees the joiner. With `cut`, the records go on elsewhere: launches
 * that are still awaited are then not unfinished. */
void joiner_finish(struct joiner *joiner, bool cut);

void joiner_define(struct joiner *joiner, const struct record *definition);

/* Takes any event. Returns the call that the record is part of or reports for, or NULL; it is
 * valid until the next record. */
struct call_instance *joiner_take(struct joiner *joiner, uint32_t thread,
                                  const struct record *record);

/* NULL if the id is no thread's. */
struct thread_state *joiner_thread(struct joiner *joiner, uint32_t id);

uint32_t joiner_process_of(const struct joiner *joiner, uint32_t thread);

/* No event to come lies before this time, unless it is late. */
int64_t joiner_horizon_ns(const struct joiner *joiner);

/* A record's time as the timeline's, kept far from overflow. */
static inline int64_t joiner_time(const struct joiner *joiner, int64_t time)
{
    const int64_t limit = INT64_MAX / 8;
    time = LESSER(GREATER(time, -limit), limit);
    if (UNLIKELY(joiner->drift != 0))
        time += (int64_t)(joiner->drift * (double)time);
    return time + joiner->shift_ns;
}

static inline void joiner_count(const struct joiner *joiner, const char *what, bool lost)
{
    if (joiner->stage)
        stage_count(joiner->stage, what, 1, lost);
}

static inline struct scope *thread_scope(const struct thread_state *thread)
{
    return thread->scopes.count ? thread->scopes.items[thread->scopes.count - 1].scope
                                : thread->adopted;
}

/* ---- scopes.c ---- */

void scopes_begin(struct joiner *joiner, struct thread_state *thread, uint32_t depth,
                  uint64_t range, uint32_t name, uint32_t kind);
void scopes_end(struct joiner *joiner, struct thread_state *thread, uint32_t depth);
void scopes_end_range(struct joiner *joiner, struct thread_state *thread, uint64_t range,
                      int64_t time_ns);
void scopes_adopt(struct joiner *joiner, struct thread_state *thread,
                  const struct adopt_record *record);
/* Ends the thread's ranges that others ended by this time. */
void scopes_end_due(struct joiner *joiner, struct thread_state *thread, int64_t time_ns);
void scopes_forget_early_ends(struct joiner *joiner, struct process_state *process, bool all);
void scopes_abandon(struct joiner *joiner, struct thread_state *thread);

/* ---- calls.c ---- */

struct call_instance *calls_begin(struct joiner *joiner, struct thread_state *thread,
                                  const struct call_begin_record *record);
struct call_instance *calls_end(struct joiner *joiner, struct thread_state *thread,
                                const struct call_end_record *record);
struct call_instance *calls_innermost(const struct thread_state *thread);
void calls_abandon(struct joiner *joiner, struct thread_state *thread, uint32_t from_depth);

/* ---- launches.c ---- */

void launches_add(struct joiner *joiner, struct process_state *process,
                  struct call_instance *launch);
/* To be called when it has ended or reported. */
void launches_update(struct joiner *joiner, struct call_instance *launch);
void launches_age(struct joiner *joiner);
void launches_retire(struct joiner *joiner, const struct process_state *process, bool cut);
bool launch_is_unfinished(const struct call_instance *launch);

/* ---- operations.c ---- */

/* Converts a record's times, given the operation's flags and launch, and adds to those flags. */
void operations_set_times(const struct joiner *joiner, struct operation *operation,
                          uint32_t clock_id, const struct operation_record *record);
struct call_instance *operations_join(struct joiner *joiner, struct thread_state *thread,
                                      const struct operation_record *record);
struct call_instance *operations_pending(struct joiner *joiner, struct thread_state *thread,
                                         const struct pending_record *record);

/* ---- graphs.c ---- */

/* What a graph's node stands for from some time on. */
struct node_site {
    int64_t since_ns;
    uint64_t graph;
    uint64_t source; /* not 0 while the node that it copies is unknown */
    struct scope *scope;
    uint32_t stack, thread;
    struct node_site *earlier;
};

/* The nodes that one record of a replay stands for. */
struct graph_plan {
    VECTOR(struct planned_node_record) nodes;
    uint64_t span_ns; /* 0 until graphs_plan() has worked it out */
};

/* NULL if the graph has none. */
const struct graph_plan *graphs_plan(const struct process_state *process, uint64_t graph);

/* A node's part of a replay: the plan is stretched to the replay's length. */
struct operation_record graphs_expand(const struct graph_plan *plan,
                                      const struct planned_node_record *node,
                                      const struct operation_record *replay);

void graphs_take(struct joiner *joiner, struct thread_state *thread, const struct record *record);
const struct node_site *graphs_site(const struct process_state *process, uint64_t node,
                                    int64_t launch_ns);
/* The replay's scope followed by the capture's, held for the caller. */
struct scope *graphs_scope(struct joiner *joiner, struct call_instance *launch,
                           const struct scope *captured);
void graphs_age(struct joiner *joiner);
void graphs_forget(struct joiner *joiner, struct process_state *process);

#endif
