/* Draws each sampled thread's stacks over time: a function's slice lasts as long as one sample
 * after another finds it there, and under the innermost is the thread's state, unless that is
 * running. */
#ifndef GPUTAPE_EXPORT_SCENE_SAMPLES_H
#define GPUTAPE_EXPORT_SCENE_SAMPLES_H

#include "export/scene/tracks.h"

/* A zeroed one is empty. */
struct drawn_samples {
    VECTOR(struct sampled_lane) lanes; /* by thread */
    VECTOR(struct sampled_level) levels;
    struct buffer text;
};

void samples_draw(struct drawn_samples *samples, struct tracks *tracks,
                  const struct timeline *timeline, const struct event *event);

/* Ends what is open, and frees all. */
void samples_finish(struct drawn_samples *samples, struct tracks *tracks);

#endif
