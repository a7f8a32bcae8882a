/* Levels as an index block holds them: with their own names, so that no record need be read. */
#ifndef GPUTAPE_FORMAT_LEVEL_CODING_H
#define GPUTAPE_FORMAT_LEVEL_CODING_H

#include "format/definitions.h"
#include "format/levels.h"
#include "format/varint.h"

/* Sorts and appends levels whose names are the ids of names or of works. */
void levels_encode(struct levels *levels, const struct definitions *definitions,
                   struct buffer *bytes);

/* The sum of several segments' levels. Zero it, and prepare `levels`. */
struct tape_levels {
    struct levels levels;
    struct definitions names;
    struct dictionary tracks_by_facts;
};

/* Adds all or nothing: false if they are malformed, or coarser than the sum. */
bool tape_levels_add(struct tape_levels *sum, struct cursor coded);
void tape_levels_free(struct tape_levels *sum);

#endif
