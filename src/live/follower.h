/* Follows a tape as it grows, and gives its totals so far: what `top` and the metrics show. */
#ifndef GPUTAPE_LIVE_FOLLOWER_H
#define GPUTAPE_LIVE_FOLLOWER_H

#include "analysis/histogram.h"
#include "base/vector.h"
#include "timeline/timeline.h"

struct follower;

struct device_totals {
    const struct device *device; /* NULL if it has done nothing yet */
    int64_t operations, busy_ns, first_ns, busy_until_ns, unrecorded_ns;
    int64_t memory_bytes, peak_bytes;
};

struct kernel_totals {
    const struct name *name;
    const struct frame *line; /* that launched most of its time, or NULL */
    int64_t count, total_ns;
};

/* Devices and kernels keep their positions from one reading to the next. Its pointers last as long
 * as the follower. */
struct run_totals {
    int64_t time_ns;      /* when it was taken, on the timeline's clock */
    int64_t in_flight_ns; /* the age of the oldest work that is not yet in these figures, or 0 */
    double sample;        /* the share of the time that is recorded */
    VECTOR(struct device_totals) devices;
    VECTOR(struct kernel_totals) kernels;
    struct histogram steps;
    struct health health;
};

enum follower_state { FOLLOWER_BEHIND, FOLLOWER_CURRENT, FOLLOWER_ENDED };

/* It starts at `from_ns`, which is 0 for the whole tape. */
struct follower *follower_open(const char *const *paths, size_t path_count, int64_t from_ns,
                               bool redact, struct error *error);
void follower_close(struct follower *follower);

/* Reads what has been written, but for no more than a few tens of milliseconds. */
enum follower_state follower_advance(struct follower *follower);
struct timeline *follower_timeline(const struct follower *follower);

/* Fills a zeroed reading. */
void follower_read(struct follower *follower, struct run_totals *reading);
void run_totals_free(struct run_totals *reading); /* leaves it zeroed */

#endif
