/* What each API gives to the program that tracing's cost is measured on: see format/trials.h.
 * A function that fails ends the program. */
#ifndef GPUTAPE_BACKENDS_TRIALS_TRIALS_H
#define GPUTAPE_BACKENDS_TRIALS_TRIALS_H

#include "format/trials.h"

#include <stdbool.h>

enum trial_work {
    WORK_LEAST,
    WORK_LONG,        /* far longer than its launch, so that a queue of them never runs dry */
    WORK_SMALL_GRAPH, /* chains of kernels of a few microseconds */
    WORK_LARGE_GRAPH,
};

/* The least work comes up to IN_A_TURN at a time, and long work in the other two counts. */
enum { IN_A_TURN = 12, FEW_QUEUED = 20, MANY_QUEUED = 120 };

#define TRIAL_MEMBER(function) __typeof__(function) *function; // NOLINT

extern const bool trials_have_graphs;

void trials_find_device(const char *wanted, struct trial_device *found);
void trials_prepare(void);
void trials_launch(enum trial_work work, int count); /* after the wait for any earlier ones */
void trials_wait(void);

void trials_name_uuid(struct trial_device *device, const unsigned char bytes[16]);

/* Ends the program, and names the call, unless its result is 0. */
#define TRIAL_CHECK(call) trials_check((long)(call), #call)
void trials_check(long result, const char *call);

#endif
