/* Finds a replay's steps among its operations, and times them in a run of its graph.
 *
 * A step ends with the last of its process's work, so a host that runs ahead into later steps needs
 * no special care: the whole stretch is run at once. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_REPLAYED_STEPS_H
#define GPUTAPE_ANALYSIS_REPLAY_REPLAYED_STEPS_H

#include "analysis/replay/replay.h"

/* After the caller has put in the replay the steps that its stretch holds. */
void replay_settle_steps(struct replay *replay);
/* Instead of those: all of the stretch is one. */
void replay_take_as_one_step(struct replay *replay, uint32_t group);

struct step_time {
    int64_t start_ns, end_ns; /* in the run */
    int64_t ns;               /* its wall time there */
    uint32_t end_node;        /* NONE if the step cannot be timed */
};

/* Fills an entry for each step. */
void replay_time_steps(const struct replay *replay, const struct timing *timing,
                       struct step_time *times);

#endif
