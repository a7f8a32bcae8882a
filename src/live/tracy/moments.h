/* Frames, plots, marks, gaps and memory. Zero it, and set the curves. */
#ifndef GPUTAPE_LIVE_TRACY_MOMENTS_H
#define GPUTAPE_LIVE_TRACY_MOMENTS_H

#include "live/tracy/scene.h"
#include "tracks/curves.h"

struct moments {
    struct curves curves;
    uint64_t main_frames; /* the label of the first set */
    /* By process index: from each address in use to its pool's label. The viewer stops at a free
     * of what it does not know, and at an address allocated twice. */
    VECTOR(struct map) allocations;
};

void moments_add(struct moments *moments, struct scene *scene, const struct event *event);

/* For the curves, whose context is the scene. */
void moments_plot(void *context, const struct curve_point *point);

void moments_free(struct moments *moments);

#endif
