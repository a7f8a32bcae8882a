/* A whole input's levels: from its index where that is fine enough, and else from its records. */
#ifndef GPUTAPE_TIMELINE_LEVEL_READER_H
#define GPUTAPE_TIMELINE_LEVEL_READER_H

#include "format/level_coding.h"
#include "format/source.h"

/* How many segments came from each. An imported trace counts as one, scanned. */
struct level_origins {
    uint64_t indexed, scanned;
};

/* Adds a source that has not been read yet. It is then good only for closing. */
struct level_origins tape_levels_read(struct tape_levels *sum, struct record_source *source);

#endif
