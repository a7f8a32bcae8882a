/* Draws marks, plots, counters, frames, memory and gaps in the data. */
#ifndef GPUTAPE_EXPORT_SCENE_MOMENTS_H
#define GPUTAPE_EXPORT_SCENE_MOMENTS_H

#include "analysis/analysis.h"
#include "analysis/frame_tracker.h"
#include "base/macros.h"
#include "export/scene/counter_tracks.h"
#include "export/scene/tracks.h"

/* Zero it, and set where the slice begins. */
struct moments {
    int64_t from_ns;
    struct dictionary gaps;
    VECTOR(struct open_gap *) all_gaps;
    struct map allocations; /* by process and address, to the size */
    VECTOR(int64_t) in_use; /* bytes, by device */
    struct counter_tracks counters;
};

void moments_draw(struct moments *moments, struct tracks *tracks, const struct timeline *timeline,
                  const struct event *event);

/* For a frame tracker, whose context is the tracks. */
void moments_draw_frame(void *tracks, const struct gpu_frame *frame);

/* Draws the gaps that never closed, and what health warns of. Frees all. */
void moments_finish(struct moments *moments, struct tracks *tracks, struct analysis *analysis,
                    int64_t end_ns);

/* Viewers drop what lies before 0. */
static inline int64_t shown_ns(int64_t time_ns)
{
    return GREATER(time_ns, 0);
}

#endif
