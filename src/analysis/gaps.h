/* Finds the one cause of each gap between a device's operations, and the code responsible. */
#ifndef GPUTAPE_ANALYSIS_GAPS_H
#define GPUTAPE_ANALYSIS_GAPS_H

#include "analysis/scope_paths.h"

enum idle_cause {
    /* The host was in a call of this kind: */
    IDLE_HOST_WAIT,
    IDLE_COMPILATION,
    IDLE_ALLOCATION,
    IDLE_GARBAGE_COLLECTION,
    IDLE_COMMUNICATION,
    IDLE_DISPLAY,
    IDLE_CALL_CAUSES,
    /* Or else: */
    IDLE_NO_LAUNCH = IDLE_CALL_CAUSES,
    IDLE_NO_REQUESTS,
    IDLE_LAUNCH_LATENCY,
    IDLE_QUEUE_WAIT,
    IDLE_NOT_RECORDED,
    IDLE_UNKNOWN,
    IDLE_CAUSE_COUNT
};

struct gap {
    int64_t ns;        /* 0 if there is none, and then only `rested_ns` is set */
    int64_t rested_ns; /* its thread's wait for requests since its last operation, by samples */
    enum idle_cause cause;
    const struct scope_path *path;
    const struct frame *frame;
    const struct frame *sampled_frame; /* where the host was mostly found, or NULL */
    bool loads_data;                   /* by the names of its functions or scope */
    int64_t sampled_ns, running_ns; /* how much samples cover, and how much of that was on a CPU */
    int64_t between_requests_ns;    /* how much of it samples found a server waiting */
    int64_t tracing_ns;             /* an estimate of the part that is tracing's own cost */
};

/* Its state begins with a struct gap: the one that the latest operation ended. */
extern const struct fold gaps_fold;

/* A process's own gap is longer than the device's where other processes used it meanwhile. Only
 * what samples found a server waiting is between requests, whatever the whole gap is called. */
struct process_gap {
    int64_t ns, between_requests_ns; /* these add up to it */
    enum idle_cause cause;           /* of `ns` */
};

/* Divides the one that the latest operation ended. */
struct process_gap gap_in_process(const struct gap *gap, const struct operation *operation,
                                  int64_t ns);

const char *idle_cause_name(enum idle_cause cause);   /* for programs */
const char *idle_cause_phrase(enum idle_cause cause); /* for people */

#endif
