/* What happened on each track, coarsely enough to draw a long run.
 *
 * Time is cut into bins of 2^shift nanoseconds from time 0. A span at least as long as a bin is
 * kept as it is, and shorter ones are summed up in their bins. Two bins add up exactly to one of
 * the next level, so one level gives every coarser one, and those of several segments can be added.
 * Past its limit of entries it moves up a level by itself. */
#ifndef GPUTAPE_FORMAT_LEVELS_H
#define GPUTAPE_FORMAT_LEVELS_H

#include "base/macros.h"
#include "base/map.h"
#include "base/vector.h"

/* Times are kept within the limit, so at the greatest shift every span is short. */
enum { LEVELS_MOST_SHIFT = 62 };
#define LEVELS_LIMIT_NS (INT64_C(1) << 60)

/* These numbers are stored in tapes. */
enum track_type {
    TRACK_QUEUE,  /* the operations that count as busy time */
    TRACK_CALLS,  /* a thread's outermost calls */
    TRACK_SCOPES, /* a thread's scopes at one depth */
    TRACK_MARKS,  /* a thread's */
    TRACK_FRAMES, /* the ends of one sequence of frames */
    TRACK_PLOT,
    TRACK_TYPE_COUNT
};

/* What tells a track from others in any segment. Each is 0 where it does not apply. */
enum track_fact {
    TRACK_FACT_TYPE,
    TRACK_FACT_DEPTH,
    TRACK_FACT_NAME,
    TRACK_FACT_RECORDING,
    TRACK_FACT_PROCESS, /* its serial */
    TRACK_FACT_PID,
    TRACK_FACT_THREAD, /* likewise */
    TRACK_FACT_TID,
    TRACK_FACT_API,
    TRACK_FACT_DEVICE, /* its ordinal */
    TRACK_FACT_CONTEXT,
    TRACK_FACT_QUEUE, /* its number */
    TRACK_FACT_COUNT
};

struct level_span {
    int64_t start_ns, end_ns;
    uint32_t name;
};

struct level_bin {
    int64_t number;   /* it begins at number * 2^shift */
    uint64_t busy_ns; /* of the spans' parts inside it; where they overlap, each counts */
    uint64_t count;   /* of the spans or samples that begin in it */
    double greatest;  /* among those: the longest's length, or the greatest value */
    uint32_t name;    /* the longest's */
};

/* Bins and spans are in no order until levels_sort(). */
struct level_track {
    uint64_t facts[TRACK_FACT_COUNT];
    VECTOR(struct level_bin) bins;
    VECTOR(struct level_span) spans;
    struct map positions;       /* of the bins, plus one, by number */
    struct level_bin *last_bin; /* that was added to, or NULL */
};

/* Zero it, and set the first two. What a name's number means is the owner's to know. */
struct levels {
    unsigned shift;
    size_t most_entries; /* bins and spans, besides two for each track */
    size_t entry_count;
    VECTOR(struct level_track *) tracks;
};

struct level_track *levels_add_track(struct levels *levels);
void levels_add_any_span(struct levels *levels, struct level_track *track, struct level_span span);
void levels_add_sample(struct levels *levels, struct level_track *track, int64_t time_ns,
                       double value);
/* A bin of this level or a finer one. */
void levels_add_bin(struct levels *levels, struct level_track *track, struct level_bin bin,
                    unsigned shift);

/* The collector does this for each record, and nearly all lie inside the same bin as the last. */
static inline void levels_add_span(struct levels *levels, struct level_track *track,
                                   int64_t start_ns, int64_t end_ns, uint32_t name)
{
    struct level_bin *bin = track->last_bin;
    if (UNLIKELY(!bin || start_ns >> levels->shift != bin->number ||
                 end_ns >> levels->shift != bin->number || end_ns < start_ns)) {
        levels_add_any_span(levels, track, (struct level_span){start_ns, end_ns, name});
        return;
    }
    int64_t length_ns = end_ns - start_ns;
    bin->busy_ns += (uint64_t)length_ns;
    if (UNLIKELY(!bin->count++ || (double)length_ns > bin->greatest)) {
        bin->greatest = (double)length_ns;
        bin->name = name;
    }
}

void levels_move_up_to(struct levels *levels, unsigned shift);
/* Moves up until it is within `most_entries`. */
void levels_fit(struct levels *levels);

/* Nothing may be added afterwards. */
void levels_sort(struct levels *levels);

/* Leaves it empty, at the same level. */
void levels_free(struct levels *levels);

#endif
