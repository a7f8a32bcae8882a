/* The program's executable graphs: what each node does, and a copy to make a twin from.
 *
 * The copy must do exactly what the executable does, or a timed replay would change the program's
 * results. So every change either reaches the copy or drops it, and always retires the twin. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_GRAPHS_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_GRAPHS_H

#include "backends/cuda/driver/call_table.h"
#include "base/hash.h"
#include "graph_plan.h"

struct graph {
    CUgraphExec executable;
    uint64_t id;
    uint32_t work; /* of a replay as a whole */
    bool is_whole; /* its replays do not stand for their nodes */
    struct link link;

    /* Under the graphs' lock. */
    struct graph_plan plan;
    CUgraph copy;
    uint64_t flags; /* to instantiate the copy with */
    _Atomic uint32_t changes;
    uint32_t changes_when_polled;
    uint64_t replays_when_polled;
    int64_t replayed_ns; /* roughly */
    _Atomic uint32_t timed_replays;
    struct twin *_Atomic twin;

    /* Under its own. Replays of one executable wait for each other, but a twin is another one. */
    pthread_mutex_t lock;
    _Atomic uint64_t replays;
    struct context *_Atomic context; /* of its first recorded replay */
    uint32_t last_queue;             /* or 0 if that is not known */
    int64_t last_time;               /* just after that replay was launched */
    bool changes_streams;
    bool has_marked_end; /* of the last replay, by the event `ended` */
    CUevent ended;
};

/* For the budget. */
static inline uint64_t graph_hash(const struct graph *graph)
{
    return hash_mix(0, graph->id);
}

void graphs_lock(void);
bool graphs_try_lock(void);
void graphs_unlock(void);

/* With `adopts`, one that is older than we are is taken in, to be timed whole. */
struct graph *graph_find(CUgraphExec executable, bool adopts);

/* These follow the program's calls, and take the lock. */
void graph_instantiated(CUgraphExec executable, CUgraph source);
void graph_updated(CUgraphExec executable, CUgraph source);
void graph_node_changed(CUgraphExec executable, CUgraphNode node, enum node_change change,
                        uint64_t argument);
void graph_destroyed(CUgraphExec executable);

/* The driver will not let a graph be instantiated once its code is gone. */
void graphs_before_unloading(void);

/* Destroys the twins that are not running. Returns whether there were any. */
bool graphs_give_way(void);

/* With the lock held. */
void graph_drop_copy(struct graph *graph);

/* Whether a graph that changes too often for polls to keep up should get a twin for its replay of
 * this number. */
bool graph_wants_twin_now(const struct graph *graph, uint64_t replay);

/* The rest need `light.lock`. This makes twins for the graphs that are in use. */
void graphs_poll(void);
void graphs_forget_context(struct context *context);
void graphs_forget_all(void);

/* Reads the settings, and looks whether this driver can change graphs in ways that we know. */
void graphs_start(void);

#endif
