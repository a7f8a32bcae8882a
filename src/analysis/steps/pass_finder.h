/* A loop of one line may call a model that is nothing but like layers. All launches then have the
 * same stacks, and one pass runs into the next. This finds how many layers make a pass: from the
 * order of their launches, and else from the time that the host takes to leave the model and call
 * it again. */
#ifndef GPUTAPE_ANALYSIS_STEPS_PASS_FINDER_H
#define GPUTAPE_ANALYSIS_STEPS_PASS_FINDER_H

#include "analysis/steps/meter.h"

struct layer_start {
    struct step_mark mark;
    int64_t launch_ns;
};

struct pass_finder {
    uint64_t entries; /* of the model's region, while nothing else has shown where a call ends */
    VECTOR(struct layer_start) held;
    bool is_decided, is_timed;
    size_t period; /* layers a pass */
    /* The owner's: */
    struct loop *passes;
    uint64_t turns;
};

/* With the start of the first layer of the first pass. */
struct pass_finder *pass_finder_new(uint64_t entries, const struct step_mark *mark,
                                    int64_t launch_ns);
/* False once it holds enough. */
bool pass_finder_hold(struct pass_finder *finder, const struct step_mark *mark, int64_t launch_ns);
/* Whether a pass has several layers. If not, it lets go of what it holds. */
bool pass_finder_decide(struct pass_finder *finder);
void pass_finder_free(struct pass_finder *finder); /* takes NULL */

#endif
