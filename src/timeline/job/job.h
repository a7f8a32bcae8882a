/* Makes one job of the tapes of its ranks: leaves out copies and earlier runs, and aligns the
 * hosts' clocks. Once made it never changes, and any number of timelines may read it. */
#ifndef GPUTAPE_TIMELINE_JOB_JOB_H
#define GPUTAPE_TIMELINE_JOB_JOB_H

#include "timeline/inputs.h"

/* What to add to an input's times once they are placed by its wall clock: offset_ns, and `drift`
 * times the time since the input's own origin. */
struct input_clock {
    int64_t offset_ns;
    double drift;
    int64_t error_ns;     /* from the first input's host; -1 if only its wall clock says so */
    uint32_t collectives; /* that it rests on */
    uint32_t host;        /* equal for inputs that share a clock */
};

struct job {
    struct inputs inputs;
    struct input_clock *clocks; /* one for each input */
    bool clocks_unrelated;      /* an imported input counts from a boot that another does not */
    const char *stray;          /* the path of a named input that seems to be of another run */
};

/* Unless it is to be followed, it may read each input once. The sources are open, for the first
 * timeline to take. */
struct job *job_open(const char *const *paths, size_t path_count, bool follow,
                     struct workers *workers, struct error *error);
void job_close(struct job *job); /* takes NULL */

#endif
