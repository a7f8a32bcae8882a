#include "analysis/host_states.h"

#include "format/host_sample.h"

struct host_states host_states_of(const struct host_sample_record *sample)
{
    struct host_span span = host_span_of(sample);
    int64_t ns = sample->period_ns;
    return (struct host_states){ns,
                                span.cpu_ns,
                                span.queued_ns,
                                span.gil_ns,
                                sample->flags & SAMPLE_IN_FILE ? span.blocked_ns : 0,
                                sample->flags & SAMPLE_SLEEPS ? span.blocked_ns : 0,
                                sample->flags & SAMPLE_KNOWS_QUEUE ? ns : 0,
                                sample->flags & SAMPLE_KNOWS_GIL ? ns : 0};
}

static int64_t scaled(int64_t ns, double factor)
{
    return (int64_t)((double)ns * factor);
}

void host_states_scale(struct host_states *states, int64_t sampled_ns)
{
    double factor = states->sampled_ns ? (double)sampled_ns / (double)states->sampled_ns : 0;
    int64_t running_ns = LESSER(scaled(states->running_ns, factor), sampled_ns);
    int64_t queued_ns = LESSER(scaled(states->queued_ns, factor), sampled_ns - running_ns);
    int64_t gil_ns = LESSER(scaled(states->gil_ns, factor), sampled_ns - running_ns - queued_ns);
    *states = (struct host_states){sampled_ns,
                                   running_ns,
                                   queued_ns,
                                   gil_ns,
                                   scaled(states->file_ns, factor),
                                   scaled(states->sleep_ns, factor),
                                   states->knows_queue_ns ? sampled_ns : 0,
                                   states->knows_gil_ns ? sampled_ns : 0};
}

const char *host_states_phrase(const struct host_states *states)
{
    int64_t blocked_ns = host_states_blocked_ns(states), all_ns = states->sampled_ns;
    if (!all_ns)
        return NULL;
    if (states->gil_ns > all_ns / 3)
        return "waiting for the GIL";
    if (states->queued_ns > all_ns / 3)
        return "waiting for a processor";
    if (states->running_ns >= blocked_ns)
        return "computing";
    if (states->file_ns > blocked_ns / 2 || states->sleep_ns > blocked_ns / 2)
        return states->file_ns > states->sleep_ns ? "blocked on a file" : "blocked in a sleep";
    return states->knows_queue_ns > all_ns / 2 ? "blocked" : "not running";
}
