/* Follows a tape as it grows, and gives its totals so far: what `top` and the metrics show. */
#ifndef GPUTAPE_LIVE_PULSE_H
#define GPUTAPE_LIVE_PULSE_H

#include "analysis/histogram.h"
#include "base/vector.h"
#include "timeline/timeline.h"

struct pulse;

struct pulse_device {
    const struct device *device; /* NULL if it has done nothing yet */
    int64_t operations, busy_ns, first_ns, busy_until_ns, unrecorded_ns;
    int64_t memory_bytes, peak_bytes;
};

struct pulse_kernel {
    const struct name *name;
    const struct frame *line; /* that launched most of its time, or NULL */
    int64_t count, total_ns;
};

/* Devices and kernels keep their positions from one reading to the next. Its pointers last as long
 * as the pulse. */
struct pulse_reading {
    int64_t time_ns;      /* when it was taken, on the timeline's clock */
    int64_t in_flight_ns; /* the age of the oldest work that is not yet in these figures, or 0 */
    double sample;        /* the share of the time that is recorded */
    VECTOR(struct pulse_device) devices;
    VECTOR(struct pulse_kernel) kernels;
    struct histogram steps;
    struct health health;
};

enum pulse_state { PULSE_BEHIND, PULSE_CURRENT, PULSE_ENDED };

/* It starts at `from_ns`, which is 0 for the whole tape. */
struct pulse *pulse_open(const char *const *paths, size_t path_count, int64_t from_ns, bool redact,
                         struct error *error);
void pulse_close(struct pulse *pulse);

/* Reads what has been written, but for no more than a few tens of milliseconds. */
enum pulse_state pulse_advance(struct pulse *pulse);
struct timeline *pulse_timeline(const struct pulse *pulse);

/* Fills a zeroed reading. */
void pulse_read(struct pulse *pulse, struct pulse_reading *reading);
void pulse_reading_free(struct pulse_reading *reading); /* leaves it zeroed */

#endif
