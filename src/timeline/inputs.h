/* Turns what a user names into record sources, and keeps account of what it passes over. */
#ifndef GPUTAPE_TIMELINE_INPUTS_H
#define GPUTAPE_TIMELINE_INPUTS_H

#include "timeline/input_file.h"
#include "timeline/omissions.h"

struct input {
    struct input_file file;
    struct record_source *source;
    struct input_label label; /* only where there are several inputs */
    size_t argument;          /* the position of the path that led to it */
    bool named;               /* rather than found in a folder */
    bool left_out;
};

/* As rocprofv3's traces do. No wall clock says that it is before 2001. */
static inline bool input_counts_from_boot(const struct input *input)
{
    return input->source->origin_unix_ns &&
           input->source->origin_unix_ns < INT64_C(1000000000) * 1000000000;
}

/* Zeroed, it is empty. */
struct inputs {
    VECTOR(struct input) list;
    struct omissions omissions;
};

/* Opens files, pipes, and the tapes and traces in and below folders. On success there is at least
 * one. The caller frees the inputs either way. */
bool inputs_open(struct inputs *inputs, const char *const *paths, size_t path_count, bool follow,
                 struct error *error);

/* Where the inputs are many, makes one of their sources keep no descriptor open. */
void inputs_spare_descriptor(const struct inputs *inputs, struct record_source *source);

/* Closes and removes those that are marked `left_out`. */
void inputs_prune(struct inputs *inputs);

void inputs_free(struct inputs *inputs);

#endif
