/* Converts a device clock's readings to host time, by the pairs taken as the run went on. */
#ifndef GPUTAPE_TRACKER_CLOCKS_H
#define GPUTAPE_TRACKER_CLOCKS_H

#include "base/macros.h"
#include "base/vector.h"
#include "format/events.h"
#include "tracker/scope.h"

/* From an input's host times to a timeline's. A zeroed one changes nothing. */
struct time_scale {
    int64_t shift_ns;
    double drift; /* for each nanosecond */
    bool drifts;
};

/* The result is far from overflow. */
static inline int64_t time_scaled(const struct time_scale *scale, int64_t time)
{
    const int64_t limit = INT64_MAX / 8;
    if (UNLIKELY((uint64_t)time + limit > 2 * (uint64_t)limit))
        time = time < 0 ? -limit : limit;
    if (UNLIKELY(scale->drifts))
        time += (int64_t)(scale->drift * (double)time);
    return time + scale->shift_ns;
}

struct clock_pair {
    int64_t time_ns;
    uint64_t ticks; /* unwrapped */
    double slope;   /* nanoseconds a tick, from here on */
    uint32_t error_ns;
    bool estimated;
    bool begins_epoch; /* the clock was reset or stepped before this pair */
};

struct device_clock {
    double period_ns;
    uint32_t valid_bits;
    VECTOR(struct clock_pair) pairs; /* bounded: older ones are thinned */
    int64_t settled_ns; /* work launched from then on is of the last epoch, which is measured */
};

void device_clock_init(struct device_clock *clock, const struct clock_record *definition);
void device_clock_add_pair(struct device_clock *clock, const struct clock_pair_record *record);

/* What is known of when an operation can have run. */
struct clock_bounds {
    bool launched; /* if so, it cannot be long before `launch_ns` */
    int64_t launch_ns;
    int64_t latest_ns; /* the last host time seen when it was reported */
};

struct operation_times {
    int64_t start_ns, end_ns; /* of no use with OPERATION_INVALID */
    uint32_t flags;           /* enum operation_flag */
};

/* The flags are those that the conversion adds. */
struct operation_times device_clock_convert(const struct device_clock *clock, uint64_t start,
                                            uint64_t end, const struct clock_bounds *bounds);

/* Converts by the clock, or with none takes the readings for host times. The flags are the
 * record's, and those that the times show. */
static inline struct operation_times operation_times_of(const struct operation_record *record,
                                                        const struct device_clock *clock,
                                                        const struct time_scale *scale,
                                                        const struct clock_bounds *bounds)
{
    const uint32_t recorded_flags = UINT16_MAX;
    struct operation_times times = {.flags = OPERATION_INVALID};
    if (UNLIKELY(record->flags & OPERATION_INVALID)) {
        /* Its back end knows better than we could. */
    } else if (clock) {
        times = device_clock_convert(clock, record->start, record->end, bounds);
    } else {
        times.start_ns = time_scaled(scale, (int64_t)record->start);
        times.end_ns = time_scaled(scale, (int64_t)record->end);
        if (LIKELY(times.end_ns >= times.start_ns && (record->start | record->end)))
            times.flags = 0;
    }
    times.flags |= record->flags & recorded_flags;
    if (UNLIKELY(times.flags & OPERATION_INVALID))
        times.start_ns = times.end_ns = TIME_UNKNOWN;
    else if (bounds->launched && times.start_ns < bounds->launch_ns)
        times.flags |= OPERATION_EARLY;
    return times;
}

#endif
