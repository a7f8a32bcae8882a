/* Divides a job's inputs into parts that share no device, so that each can be read apart. */
#ifndef GPUTAPE_TIMELINE_JOB_PARTS_H
#define GPUTAPE_TIMELINE_JOB_PARTS_H

#include "timeline/job/job.h"

struct job_parts {
    VECTOR(uint32_t) inputs; /* positions: the first part's, then the second's, ... */
    VECTOR(size_t) ends;     /* where each part ends among those */
};

/* A part is one host's inputs. Where any input's host is in doubt, all are one part. */
struct job_parts job_parts_of(const struct job *job, bool may_divide);
void job_parts_free(struct job_parts *parts);

#endif
