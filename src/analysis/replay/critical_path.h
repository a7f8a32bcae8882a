/* Sums what the ends of steps waited for: each moment of a step belongs to the one thing that then
 * held it up. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_CRITICAL_PATH_H
#define GPUTAPE_ANALYSIS_REPLAY_CRITICAL_PATH_H

#include "analysis/histogram.h"
#include "analysis/own_code.h"
#include "analysis/replay/replayed_steps.h"
#include "analysis/replay/scenario.h"

enum path_sort {
    PATH_OPERATION,
    PATH_HOST,
    PATH_GAPS,    /* between operations that are already queued */
    PATH_LATENCY, /* from a launch to its work */
    PATH_WAKING,  /* from work to the end of a wait for it */
};

struct path_part {
    enum path_sort sort;
    enum operation_kind kind; /* of operations and their gaps */
    bool communicates;
    const struct name *name;   /* of the operation; or on the host of a call or a scope; or NULL */
    const struct stack *stack; /* the one with the most time, or NULL */
    double ns, most_ns;        /* the latter is that stack's */
    /* Of an operation, on the path or not: */
    double own_ns;
    struct histogram slack;
};

/* A zeroed one is empty. */
struct critical_path {
    VECTOR(struct path_part *) parts; /* once finished: by line on the host, and longest first */
    double ns;
    VECTOR(double) ns_by_site;
    struct map by_key;
    struct arena arena;
};

/* Adds a step's path, `weight` times. With no `path` it only gives its result: the time for which
 * the host's processor or memory set the pace. */
int64_t critical_path_add(struct critical_path *path, const struct replay *replay,
                          const struct host_sites *sites, const struct timing *timing,
                          const struct step_time *time, double weight);

/* Adds the operations of each step that has a weight, and how much longer each might have taken
 * without making any step end later. */
void critical_path_add_slack(struct critical_path *path, const struct replay *replay,
                             const struct timing *timing, const struct step_time *times,
                             const double *weights);

void critical_path_finish(struct critical_path *path, struct scenario *scenario,
                          const struct own_code *own_code);
void critical_path_free(struct critical_path *path);

#endif
