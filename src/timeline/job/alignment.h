#ifndef GPUTAPE_TIMELINE_JOB_ALIGNMENT_H
#define GPUTAPE_TIMELINE_JOB_ALIGNMENT_H

#include "timeline/job/job.h"

/* Fills in clocks whose `host` is set, counting from 0 for the first input's. It may read every
 * input, and puts each host on the clock of one that it met in collectives, outwards from the
 * first. */
void align_hosts(const struct input *inputs, struct input_clock *clocks, size_t count,
                 size_t host_count, struct workers *workers);

#endif
