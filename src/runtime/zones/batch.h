/* The timed work of one submit or frame, and the rules by which its timestamps are distrusted.
 *
 * A span is invalid if a stamp of its own was never written, repeats or precedes those of the batch
 * before it, or lies outside the time in which the host knows that the batch ran; or if it ends
 * when it starts, or earlier. A span over a wrap of the counter is repaired. One that sticks out of
 * its parent moves up to an ancestor that holds it. Each case is counted in health, and no stamp is
 * ever made up. */
#ifndef GPUTAPE_RUNTIME_ZONES_BATCH_H
#define GPUTAPE_RUNTIME_ZONES_BATCH_H

#include "runtime/zones/device_clock.h"

enum span_trait {
    /* It has no stamp there, and reaches as far as its children. With none it is left out. */
    SPAN_STARTS_WITH_CHILDREN = 1 << 0,
    SPAN_ENDS_WITH_CHILDREN = 1 << 1,
    SPAN_MAY_BE_INSTANT = 1 << 2, /* equal stamps are no fault */
};

struct span {
    uint64_t start, end; /* as the device wrote them */
    uint64_t bytes;
    uint32_t work;
    uint32_t stack;  /* where it was recorded, or 0 */
    uint32_t parent; /* the position of an earlier span plus 1, or 0 */
    uint32_t flags;  /* enum operation_flag */
    uint32_t traits; /* enum span_trait */
    /* For gtrt_batch_report() alone, and 0 before it. Places count from the window's base. */
    struct span_state {
        uint64_t from, to;
        uint64_t children_from, children_to;
        uint32_t last_child;
        bool has_children, has_sound_children, left_out;
    } state;
};

struct batch {
    uint64_t launch;
    struct host_moment launched; /* just before the launch began */
    /* CLOCK_MONOTONIC. Nothing ran before the first or after the last. */
    int64_t begun_ns, submitted_ns, finished_ns;
    uint32_t flags; /* given to every operation */
    uint32_t span_count;
    struct span *spans;
    /* Optional. It comes before each operation, to give that attributes. */
    void (*annotate)(void *context, uint32_t position);
    void *context;
};

enum { TRACK_REMEMBERED_SPANS = 64, TRACK_REMEMBERED_BATCHES = 8 };

/* A queue whose batches run in order. Its owner sets `queue` and zeroes the rest. */
struct track {
    uint32_t queue;
    /* Of earlier batches, to know a stale stamp by. */
    struct {
        uint64_t launch;
        uint32_t epoch; /* 0 if there is no floor */
        uint64_t floor; /* the first stamp that was believed */
        int64_t begun_ns;
        uint64_t starts[TRACK_REMEMBERED_SPANS];
        uint64_t last_ends[TRACK_REMEMBERED_BATCHES];
        uint32_t count;
    } past;
};

/* Reports the spans as operations, and changes them in doing so. A span's part is its position
 * plus 1. */
GTRT_EXPORT void gtrt_batch_report(struct batch *batch, struct track *track,
                                   struct device_clock *clock);

/* Says that a back end times all work of its API, so that zones around that work are shadows. */
GTRT_EXPORT void gtrt_zones_shadow(enum api api);
bool zones_are_shadowed(enum api api);

#endif
