/* Frames, plots, marks, gaps and memory. Zero it, and set the curves and the allocations. */
#ifndef GPUTAPE_LIVE_TRACY_MOMENTS_H
#define GPUTAPE_LIVE_TRACY_MOMENTS_H

#include "analysis/allocations.h"
#include "live/tracy/scene.h"
#include "tracks/curves.h"

struct moments {
    struct curves curves;
    uint64_t main_frames;           /* the label of the first set */
    struct allocations allocations; /* each one's holder is its pool's label, or 0 */
    uint32_t thread;                /* of the latest memory record */
};

void moments_add(struct moments *moments, struct scene *scene, const struct event *event);

/* For the curves, whose context is the scene. */
void moments_plot(void *context, const struct curve_point *point);

/* For the allocations, whose context is the moments. */
void moments_show_free(void *context, const struct allocation *allocation, int64_t time_ns);

void moments_free(struct moments *moments);

#endif
