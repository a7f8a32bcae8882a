/* The answer to `whatif`, for the changes in the analysis's options. It is in no report. Its table
 * has one row, or none if no step could be replayed. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_ANSWER_H
#define GPUTAPE_ANALYSIS_REPLAY_ANSWER_H

#include "analysis/analysis.h"

extern const struct view answer_view;

#endif
