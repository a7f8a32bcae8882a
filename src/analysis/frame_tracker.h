/* Cuts a timeline into frames at its presents. The `frames` view and the exports' plots share it.
 *
 * Work belongs to the frame that submitted it, and may run later. So a frame is handed on, in
 * order within its sequence, about a second of the timeline after it ends. */
#ifndef GPUTAPE_ANALYSIS_FRAME_TRACKER_H
#define GPUTAPE_ANALYSIS_FRAME_TRACKER_H

#include "timeline/timeline.h"

/* The frames of one window, or of one queue that the program times itself. */
struct frame_sequence {
    uint32_t index; /* counts densely from 0 */
    const struct name *name;
    const struct process *process;
    const struct device *device; /* NULL if the frames are of all the process's devices */
};

struct gpu_frame {
    const struct frame_sequence *sequence;
    uint64_t number; /* from 1 */
    /* The first frame has no present before it, and begins with its first work. */
    int64_t begin_ns, end_ns;

    /* Of the work that it submitted: */
    uint32_t operations, passes;
    int64_t gpu_ns; /* the union of its passes and innermost operations */

    /* Of the time from its beginning to its end, whichever frame's work ran then: */
    int64_t idle_ns;
    const struct work *longest; /* the pass, or operation outside one, that ran longest; or NULL */
    int64_t longest_ns;
    int64_t wait_ns;               /* for the GPU, on the presenting thread */
    int64_t display_ns;            /* in acquires and presents */
    int64_t compile_ns;            /* on the presenting thread */
    int64_t background_compile_ns; /* the longest on any other */
};

struct frame_tracker;

struct frame_tracker *frame_tracker_open(const struct timeline *timeline,
                                         void (*take)(void *context, const struct gpu_frame *frame),
                                         void *context);

/* It wants every call, operation and moment. */
void frame_tracker_add(struct frame_tracker *tracker, const struct event *event);

/* The same for each event of a batch, but quick where nothing presents. */
void frame_tracker_add_batch(struct frame_tracker *tracker, const struct batch *batch);

/* Hands on the frames that it still holds. */
void frame_tracker_finish(struct frame_tracker *tracker);
void frame_tracker_close(struct frame_tracker *tracker); /* takes NULL */

#endif
