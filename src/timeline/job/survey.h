/* A first pass over each of a job's inputs, on its own, for the collectives that align hosts. */
#ifndef GPUTAPE_TIMELINE_JOB_SURVEY_H
#define GPUTAPE_TIMELINE_JOB_SURVEY_H

#include "base/workers.h"
#include "timeline/inputs.h"

/* A rank's part in a synchronising collective, in nanoseconds since its input's origin. */
struct sighting {
    uint64_t series, ordinal;
    int64_t entry_ns, exit_ns;
};

struct survey {
    struct task task;
    const struct input *input; /* given */
    /* A bounded sample, chosen so that all inputs keep the same collectives. */
    VECTOR(struct sighting) sightings;
    int64_t first_ns, last_ns; /* of its events */
};

/* Reads the inputs in parallel. */
void surveys_run(struct survey *surveys, size_t count, struct workers *workers);

#endif
