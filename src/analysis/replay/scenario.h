/* Makes changes in a replay, by giving its edges other weights. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_SCENARIO_H
#define GPUTAPE_ANALYSIS_REPLAY_SCENARIO_H

#include "analysis/replay/change.h"
#include "analysis/replay/host_sites.h"

struct naming {
    uint32_t changes; /* a bit for each that names it */
    bool is_known;
};

/* Set the first two, and zero the rest. It serves any number of replays. */
struct scenario {
    const struct changes *changes;
    const struct host_sites *sites;
    uint32_t took_effect; /* a bit for each change that touched some step */
    VECTOR(struct naming) by_stack, by_work;
};

/* Work that goes on beside a step still has to be done once a step, so that the step takes at least
 * this long. */
struct step_floor {
    int64_t ns;
    const struct change *change; /* that moved the work */
};

/* `weights` are those without tracing, and `floors` has a zeroed entry for each step. `lean` goes
 * from -1, for the least that the changes may gain, to 1 for the most. */
void scenario_apply(struct scenario *scenario, const struct replay *replay, double lean,
                    int64_t *weights, struct step_floor *floors);

/* Whether the host's work at a stack is removed, or done elsewhere. */
bool scenario_moves(struct scenario *scenario, const struct stack *stack);

/* Whether a process is made to keep the others' pace. Its own steps then say nothing. */
bool scenario_is_punctual(const struct scenario *scenario, const struct process *process);

void scenario_free(struct scenario *scenario);

#endif
