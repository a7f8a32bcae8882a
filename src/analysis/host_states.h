/* How a thread spent some time: running, waiting for a processor or for the GIL, or blocked. */
#ifndef GPUTAPE_ANALYSIS_HOST_STATES_H
#define GPUTAPE_ANALYSIS_HOST_STATES_H

#include "analysis/histogram.h"
#include "format/events.h"

/* What is left of `sampled_ns` it was blocked. */
struct host_states {
    int64_t sampled_ns, running_ns, queued_ns, gil_ns;
    int64_t file_ns, sleep_ns; /* parts of the blocked time */
    /* The parts of `sampled_ns` in which those two waits could be seen at all. */
    int64_t knows_queue_ns, knows_gil_ns;
};

static inline void host_states_add(struct host_states *sum, const struct host_states *added)
{
    sum->sampled_ns = sum_bounded(sum->sampled_ns, added->sampled_ns);
    sum->running_ns = sum_bounded(sum->running_ns, added->running_ns);
    sum->queued_ns = sum_bounded(sum->queued_ns, added->queued_ns);
    sum->gil_ns = sum_bounded(sum->gil_ns, added->gil_ns);
    sum->file_ns = sum_bounded(sum->file_ns, added->file_ns);
    sum->sleep_ns = sum_bounded(sum->sleep_ns, added->sleep_ns);
    sum->knows_queue_ns = sum_bounded(sum->knows_queue_ns, added->knows_queue_ns);
    sum->knows_gil_ns = sum_bounded(sum->knows_gil_ns, added->knows_gil_ns);
}

static inline int64_t host_states_blocked_ns(const struct host_states *states)
{
    return states->sampled_ns - states->running_ns - states->queued_ns - states->gil_ns;
}

static inline bool host_states_are_blocked(const struct host_states *states)
{
    return host_states_blocked_ns(states) * 2 > states->sampled_ns;
}

/* What it mostly did, for people; NULL with no samples. */
const char *host_states_phrase(const struct host_states *states);

struct host_states host_states_of(const struct host_sample_record *sample);

/* Keeps the proportions. */
void host_states_scale(struct host_states *states, int64_t sampled_ns);

#endif
