/* Cuts each process into steps in every plausible way at once, and at its end keeps the best. It
 * also gives all time to phases, since some of those show only in how launches follow each other.
 *
 *     launches -> sites -> course  --+                  host's clues -> phase_clock -> wall_time
 *                       -> loops   --+-> series -> choice
 *     scopes, frames    -> marked  --+
 *     --step            -> named   --+      (all measure by the process's one meter)
 *
 * operations.c takes each operation through these. */
#ifndef GPUTAPE_ANALYSIS_STEPS_STEPS_H
#define GPUTAPE_ANALYSIS_STEPS_STEPS_H

#include "analysis/steps/series.h"
#include "analysis/steps/wall_time.h"

struct steps {
    const struct step_series *chosen; /* of all processes that have its kind; NULL for no steps */
    struct step_figures run;          /* the devices' busy and idle time, in steps or not */
    const struct wall_account *time;
};

/* Its state begins with a struct steps. */
extern const struct fold steps_fold;

/* Before the end: adds the times of the steps so far, without the warm-up, to a histogram. */
void steps_so_far(struct steps *steps, struct histogram *walls);

#endif
