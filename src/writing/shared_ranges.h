/* When the ranges were open that hold for a whole process, as NVTX's start and end do.
 *
 * Threads' records are not in order with each other, so this is told of beginnings and ends ahead
 * of the stream, in any order and any number of times. */
#ifndef GPUTAPE_WRITING_SHARED_RANGES_H
#define GPUTAPE_WRITING_SHARED_RANGES_H

#include "tracker/tracker.h"

/* A zeroed one is empty. */
struct shared_ranges {
    struct map by_key;
};

void shared_ranges_begin(struct shared_ranges *ranges, uint32_t process,
                         const struct range_begin_record *record);
/* Unless its beginning `may_follow`, the end of an unknown range is ignored. */
void shared_ranges_end(struct shared_ranges *ranges, uint32_t process,
                       const struct range_end_record *record, bool may_follow);

bool shared_ranges_hold(const struct shared_ranges *ranges, uint32_t process, uint32_t name,
                        int64_t time_ns);

/* Forgets those that ended before a time, and those whose process the tracker no longer has. */
void shared_ranges_forget(struct shared_ranges *ranges, const struct tracker *tracker,
                          int64_t before_ns);
void shared_ranges_free(struct shared_ranges *ranges);

#endif
