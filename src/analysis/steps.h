/* Cuts a timeline into steps in every plausible way at once, and at the end keeps the best. */
#ifndef GPUTAPE_ANALYSIS_STEPS_H
#define GPUTAPE_ANALYSIS_STEPS_H

#include "analysis/step_meter.h"

struct steps {
    const struct step_source *chosen; /* NULL if nothing repeats */
    uint64_t operations;
    struct step_figures run; /* the devices' busy and idle time, in steps or not */
};

/* Its state begins with a struct steps. */
extern const struct fold steps_fold;

/* Before the end: adds the times of the steps so far, without the warm-up, to a histogram. */
void steps_so_far(struct steps *steps, struct histogram *walls);

#endif
