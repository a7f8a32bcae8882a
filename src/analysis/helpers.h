/* What the rest of a program did while its launching thread waited and a device was idle. */
#ifndef GPUTAPE_ANALYSIS_HELPERS_H
#define GPUTAPE_ANALYSIS_HELPERS_H

#include "analysis/host_activity.h"

struct helpers {
    int64_t working_ns;
    const struct place *busiest; /* or NULL */
    int64_t weight;              /* of that place */
    bool counts_native;
};

/* Of the other threads of the launcher's process, and of its workers. In Python, those with no
 * Python frames count only if asked for: a driver's and OpenMP's may spin while idle. */
struct helpers helpers_find(const struct host_watch *watch, const struct watched_device *device,
                            const struct thread *launcher, bool counts_native);

#endif
