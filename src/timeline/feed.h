/* One input of a timeline: its source, and the join that takes its records. */
#ifndef GPUTAPE_TIMELINE_FEED_H
#define GPUTAPE_TIMELINE_FEED_H

#include "timeline/input_file.h"
#include "timeline/join.h"

struct feed {
    struct timeline_input public;
    struct record_source shown; /* the source's counts, as of the latest batch */

    struct record_source *source; /* NULL once it has ended */
    struct record_source last;    /* its counts then */
    struct join *join;            /* NULL but while it is read */
    struct record_run run;        /* what is left of the latest */
    int64_t horizon_ns;           /* INT64_MAX once it has ended */
};

struct feed_options {
    int64_t origin_unix_ns, from_ns;
    bool follow;
    struct workers *workers;
    size_t blocks_ahead;
};

void feed_begin(struct feed *feed, uint32_t input, struct stage *stage,
                const struct feed_options *options);

/* Once it has begun: looks through its file, and enters all its processes and devices in the
 * catalog. They are numbered as they are entered, and so not by how the inputs are interleaved. */
void feed_introduce(struct feed *feed, struct input_file *file, const struct feed_options *options);

/* Reads on until the horizon may have moved, and ends the feed at its source's end or once that has
 * passed `to_ns`. Where it stops does not depend on how the records were decoded. False if the
 * source, which is followed, has nothing for now. */
bool feed_read(struct feed *feed, bool follow, int64_t to_ns);

void feed_close(struct feed *feed);

/* A tape that was cut within its first block does not say when it began. */
static inline bool source_is_placed(const struct record_source *source)
{
    return source->origin_unix_ns != 0;
}

#endif
