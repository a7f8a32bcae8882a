/* Which of a job's ranks are not among a timeline's inputs. */
#ifndef GPUTAPE_TIMELINE_JOB_ROLL_CALL_H
#define GPUTAPE_TIMELINE_JOB_ROLL_CALL_H

#include <stdbool.h>
#include <stdint.h>

struct timeline;

struct roll_call {
    int64_t size, missing;
    int32_t first_missing[8]; /* as many as there are, or fit */
};

/* Of what has been read so far. A slice may not reach every process of a tape, so there nothing
 * counts as missing unless each input is known to be one rank's. */
struct roll_call roll_call_take(const struct timeline *timeline, bool sliced);

#endif
