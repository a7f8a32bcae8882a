/* Measures what tracing costs. One small program runs twice at once, traced and not, and the two
 * take turns on one processor and one device, so that a machine's drift falls on both alike. */
#ifndef GPUTAPE_COLLECT_COSTS_CALIBRATION_H
#define GPUTAPE_COLLECT_COSTS_CALIBRATION_H

#include "collect/costs/cost_cache.h"
#include "format/trials.h"

enum { CALIBRATION_ROUNDS = 9 };

/* What it times is taken out by its budget, and the trials are too short for that to settle. */
#define CALIBRATION_LIGHT_OPTION "--light=0.01%"

struct calibration {
    enum api api;
    const char *device;   /* a UUID or a name, or "" for the first */
    char *const *options; /* for `record`; ends with NULL */
    bool announces;       /* on standard error, once it is sure to begin */
};

enum calibration_result {
    CALIBRATION_DONE,
    CALIBRATION_PUT_OFF, /* it may work another time */
    CALIBRATION_FAILED,
};

bool calibration_knows(enum api api);

/* Stores the figures in the cache too. It takes a few seconds, and leaves no process behind. */
enum calibration_result calibration_run(const struct calibration *calibration,
                                        struct cost_figures *figures, struct error *error);

/* ---- cost_figures.c ---- */

struct trial_results {
    struct trial_round untraced[CALIBRATION_ROUNDS], traced[CALIBRATION_ROUNDS];
    /* As the tape has them, or 0: the usual lengths of each trial's launches and operations, and
     * the usual time from one operation's start to the next's. */
    double launch_ns[TRIAL_COUNT], operation_ns[TRIAL_COUNT], period_ns[TRIAL_COUNT];
};

void cost_figures_work_out(const struct trial_results *results, struct cost_figures *figures);

#endif
