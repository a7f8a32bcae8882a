/* The thing that has over half of some time, if one does, found in fixed memory. */
#ifndef GPUTAPE_ANALYSIS_MAJORITY_H
#define GPUTAPE_ANALYSIS_MAJORITY_H

#include "analysis/histogram.h"

/* A zeroed one has none. */
struct majority {
    const void *thing;
    int64_t lead_ns;
};

static inline void majority_vote(struct majority *majority, const void *thing, int64_t ns)
{
    if (thing == majority->thing)
        majority->lead_ns = sum_bounded(majority->lead_ns, ns);
    else if ((majority->lead_ns -= ns) < 0)
        *majority = (struct majority){thing, -majority->lead_ns};
}

#endif
