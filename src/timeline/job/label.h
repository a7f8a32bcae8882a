/* What an input says of the run that it belongs to. */
#ifndef GPUTAPE_TIMELINE_JOB_LABEL_H
#define GPUTAPE_TIMELINE_JOB_LABEL_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct input_label {
    uint64_t host, run;             /* hashes of the properties "host" and "job", or 0 */
    long rank;                      /* the recorder's own, or -1 */
    long lowest_rank, highest_rank; /* among its first processes, or else `rank` */
    long size;                      /* the job's ranks, or 0 */
    uint32_t pid;                   /* of its first process */
    bool restarted;                 /* its job was requeued */
    bool imported;                  /* it is another profiler's trace, or was made from one */
    bool is_empty;                  /* it does not even say when it began */
    bool has_other_hosts;           /* it is a merge, or its first processes are of several */
    bool sampled;                   /* it was recorded in windows */
    int64_t length_ns;              /* -1 until label_measure() */
    char *sources;                  /* of an exported tape, or NULL; the caller frees it */
};

#define LABEL_UNKNOWN {.rank = -1, .lowest_rank = -1, .highest_rank = -1, .length_ns = -1}

struct input_file;

/* Both open a tape once more: the first reads its beginning, and the second its end. */
bool label_read(struct input_label *label, struct input_file *file, struct error *error);
void label_measure(struct input_label *label, struct input_file *file);

uint64_t label_hash(const char *text); /* 0 for NULL or no text */

#endif
