/* Converts a device clock's readings to host time, by the pairs taken as the run went on. */
#ifndef GPUTAPE_TRACKER_CLOCKS_H
#define GPUTAPE_TRACKER_CLOCKS_H

#include "base/vector.h"
#include "format/events.h"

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

#endif
