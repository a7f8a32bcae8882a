/* Twins: second executables of the program's graphs, with a stamp around each node. Now and then
 * one runs in its graph's place.
 *
 * A twin is
 *     free
 *     ready      a replay may claim it, and a poll may destroy it
 *     claimed    a replay is launching it
 *     running    its stamps have yet to be read, so it runs only once at a time
 * A retired twin has no graph and no executable, and is free once it is not running. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_TWINS_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_TWINS_H

#include "graphs.h"

/* These need the graphs' lock. The first does nothing where memory is short. */
void twin_make(struct graph *graph);
void twin_retire(struct graph *graph);
bool twins_give_way(void);
void twins_mind_memory(void);
void twins_forget_context(const struct context *context);

/* Reports the stamps of those that have run. Returns whether none is still running. */
bool twins_report(void);

/* These need the graph's own lock. A claim is followed by a launch, which may fail harmlessly. */
struct twin *twin_claim(struct graph *graph);
int64_t twin_cost_ns(const struct graph *graph);
bool twin_launch(struct twin *twin, const struct queue *queue, uint64_t launch, uint64_t hash);

#endif
