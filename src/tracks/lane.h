/* One row of a viewer's track, whose slices must nest. A slice goes where the row is free, or
 * directly inside the operation that encloses it. */
#ifndef GPUTAPE_TRACKS_LANE_H
#define GPUTAPE_TRACKS_LANE_H

#include "base/vector.h"
#include "timeline/model.h"

struct lane_slice {
    int64_t start_ns, end_ns;
    uint64_t id, parent_id; /* of operations, or 0 */
    int64_t launch_end_ns;  /* for a viewer that wants it when the slice ends */
};

/* A zeroed one is empty. */
struct lane {
    bool used;
    int64_t last_edge_ns;           /* the latest beginning, or end that has been closed */
    VECTOR(struct lane_slice) open; /* outermost first */
};

static inline struct lane_slice lane_slice_of(const struct operation *operation)
{
    const struct operation *parent = operation->parent;
    while (parent && parent->flags & OPERATION_INVALID)
        parent = parent->parent;
    return (struct lane_slice){operation->start_ns, operation->end_ns, operation->id,
                               parent ? parent->id : 0};
}

/* If it fits, `depth` gets how many of the open slices stay around it. Close the rest first. */
static inline bool lane_fits(const struct lane *lane, const struct lane_slice *slice, size_t *depth)
{
    if (lane->used && slice->start_ns < lane->last_edge_ns)
        return false;
    for (*depth = lane->open.count; *depth; --*depth) {
        const struct lane_slice *around = &lane->open.items[*depth - 1];
        if (slice->parent_id && around->id == slice->parent_id && slice->end_ns <= around->end_ns)
            return true;
        if (around->end_ns > slice->start_ns)
            return false;
    }
    return true;
}

static inline void lane_open(struct lane *lane, const struct lane_slice *slice)
{
    lane->used = true;
    lane->last_edge_ns = slice->start_ns;
    VECTOR_PUSH(&lane->open, *slice);
}

/* Closes the innermost, and returns it. */
static inline struct lane_slice lane_close(struct lane *lane)
{
    struct lane_slice slice = lane->open.items[--lane->open.count];
    lane->last_edge_ns = slice.end_ns;
    return slice;
}

#endif
