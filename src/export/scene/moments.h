/* Draws marks, plots, counters, frames, memory and gaps in the data. */
#ifndef GPUTAPE_EXPORT_SCENE_MOMENTS_H
#define GPUTAPE_EXPORT_SCENE_MOMENTS_H

#include "analysis/allocations.h"
#include "analysis/analysis.h"
#include "base/macros.h"
#include "export/scene/tracks.h"
#include "tracks/curves.h"

/* Zero it, and set where the slice begins, the curves and the allocations. */
struct moments {
    int64_t from_ns;
    struct dictionary gaps;
    VECTOR(struct open_gap *) all_gaps;
    struct allocations allocations;
    VECTOR(int64_t) in_use; /* bytes, by device */
    struct curves curves;
};

void moments_draw(struct moments *moments, struct tracks *tracks, const struct timeline *timeline,
                  const struct event *event);

/* For the curves, whose context is the tracks. */
void moments_draw_point(void *tracks, const struct curve_point *point);

/* For the allocations, whose context is the moments. */
void moments_end_allocation(void *moments, const struct allocation *allocation, int64_t time_ns);

/* Draws the gaps that never closed, and what health warns of. Frees all. */
void moments_finish(struct moments *moments, struct tracks *tracks, struct analysis *analysis,
                    int64_t end_ns);

/* Viewers drop what lies before 0. */
static inline int64_t shown_ns(int64_t time_ns)
{
    return GREATER(time_ns, 0);
}

#endif
