/* How to read `host_sample` records.
 *
 * With SAMPLE_PROFILED, a thread's spans follow each other without a hole or an overlap, from its
 * start until about its end, except while the recording is paused. Without it, as in tapes of
 * release 0.1, only launching threads were sampled, and only after 2 ms without a call.
 *
 * A thread that is not blocked gets a span at each look: every 2 to 10 ms, and more rarely under
 * --light or among many busy threads. What it was doing at the span's end stands for all of it, and
 * only the split between running and waiting for a processor is measured. Looks are independent of
 * the program, so the samples that end inside short gaps are a fair draw of what fills such gaps,
 * though most single ones have no sample.
 *
 * Looks that find it blocked at one place are joined, up to SAMPLE_LONGEST_REST_NS. Such a span
 * ends at the last of them, so it comes before whatever the thread does next. A launching thread
 * that ran between two looks starts a new one, where the kernel tells that.
 *
 * `late_ns` is large for what a process did before it was known to record or to be a worker. Those
 * spans all come at that moment, after its `process_start`, each thread's oldest first, and may be
 * longer. Otherwise it is about 0 for a thread that records, and under a second for the rest. */
#ifndef GPUTAPE_FORMAT_HOST_SAMPLE_H
#define GPUTAPE_FORMAT_HOST_SAMPLE_H

#include "format/events.h"

#define SAMPLE_LONGEST_REST_NS 250000000

/* These numbers are stored in tapes. Time that is not known to be either wait counts as blocked. */
enum sample_flag {
    SAMPLE_PROFILED = 1,
    SAMPLE_KNOWS_QUEUE = 2, /* without it, a `queued_ns` of 0 means not known */
    SAMPLE_KNOWS_GIL = 4,   /* and the same for `gil_ns` */
    SAMPLE_HOLDS_GIL = 8,   /* at the span's end */
    /* What it was blocked in, if that is known and one of these. */
    SAMPLE_AWAITS_INPUT = 16, /* a socket, pipe or terminal; a driver's poll() counts too */
    SAMPLE_AWAITS_LOCK = 32,  /* a futex: a lock, a queue or another thread */
    SAMPLE_SLEEPS = 64,
    SAMPLE_IN_FILE = 128,
    SAMPLE_AWAITS_CHILD = 256,
};

/* A span whose parts add up, whatever the record says. */
struct host_span {
    int64_t start_ns, end_ns;
    int64_t cpu_ns, queued_ns, gil_ns, blocked_ns;
};

static inline int64_t host_span_take(int64_t *left_ns, uint32_t wanted_ns)
{
    int64_t taken_ns = wanted_ns < *left_ns ? wanted_ns : *left_ns;
    *left_ns -= taken_ns;
    return taken_ns;
}

static inline struct host_span host_span_of(const struct host_sample_record *sample)
{
    const uint64_t latest_ns = (uint64_t)1 << 56;
    struct host_span span = {.blocked_ns = sample->period_ns};
    span.end_ns = sample->time - (int64_t)(sample->late_ns < latest_ns ? sample->late_ns : 0);
    span.start_ns = span.end_ns - sample->period_ns;
    span.cpu_ns = host_span_take(&span.blocked_ns, sample->cpu_ns);
    span.queued_ns = host_span_take(&span.blocked_ns, sample->queued_ns);
    span.gil_ns = host_span_take(&span.blocked_ns, sample->gil_ns);
    return span;
}

enum host_state { HOST_RUNNING, HOST_QUEUED, HOST_GIL, HOST_BLOCKED, HOST_STATE_COUNT };

/* The one that has most of it. */
static inline enum host_state host_span_state(struct host_span span)
{
    const int64_t parts_ns[] = {span.cpu_ns, span.queued_ns, span.gil_ns, span.blocked_ns};
    enum host_state main = HOST_RUNNING;
    for (enum host_state state = main; state < HOST_STATE_COUNT; state++)
        main = parts_ns[state] > parts_ns[main] ? state : main;
    return main;
}

#endif
