/* Tells the latest run from earlier ones that lie in the same folder. docs/ranks.md has the rules.
 */
#ifndef GPUTAPE_TIMELINE_JOB_RUNS_H
#define GPUTAPE_TIMELINE_JOB_RUNS_H

#include "timeline/inputs.h"

/* An earlier one that the user named is an error if its recorder had a rank or a job's id. Any
 * other stays, and `stray` is then its path. */
bool leave_out_earlier_runs(struct inputs *inputs, const char **stray, struct error *error);

#endif
