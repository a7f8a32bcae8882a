/* Inputs that hold the same work: copies, packed twins, and exports beside their sources. */
#ifndef GPUTAPE_TIMELINE_JOB_COPIES_H
#define GPUTAPE_TIMELINE_JOB_COPIES_H

#include "timeline/inputs.h"

/* Keeps one of each. Fails if it would have to leave out one that the user named. */
bool leave_out_copies(struct inputs *inputs, struct error *error);

#endif
