/* Refuses a change that names nothing in a timeline, and says what comes nearest. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_REFUSAL_H
#define GPUTAPE_ANALYSIS_REPLAY_REFUSAL_H

#include "analysis/replay/predictor.h"

/* After the timeline has been read. */
bool change_check(const struct change *change, const struct predictor *predictor,
                  struct error *error);

#endif
