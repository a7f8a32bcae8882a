/* Takes tracing's cost out of a replay. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_TRACING_H
#define GPUTAPE_ANALYSIS_REPLAY_TRACING_H

#include "analysis/replay/replay.h"

/* Gives each call and operation its costs. */
void tracing_find_costs(struct replay *replay);

/* Shortens the recorded weights. `lean` is as for cost_ns(), and moves estimated lengths too. */
void tracing_take_out(const struct replay *replay, double lean, int64_t *weights);

#endif
