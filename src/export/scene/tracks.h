/* Makes tracks when they are first needed, and finds each slice a lane on which it nests. */
#ifndef GPUTAPE_EXPORT_SCENE_TRACKS_H
#define GPUTAPE_EXPORT_SCENE_TRACKS_H

#include "base/map.h"
#include "export/scene/canvas.h"
#include "tracks/lane.h"

/* Zero it, and set the canvas. */
struct tracks {
    struct canvas *canvas;
    struct arena arena;
    struct dictionary by_key;
    struct map pids, tids;
    VECTOR(struct lanes *) lanes;
    VECTOR(struct thread_track *) threads; /* by index */
    uint32_t count;
};

struct thread_track {
    struct track track;
    const struct thread *thread;
    int64_t last_scope_ns; /* the last beginning or end of one */
    /* For each depth from 1, of the calls on this track since the last shallower one: */
    int64_t first_start_ns[LIMIT_CALL_DEPTH + 2], last_end_ns[LIMIT_CALL_DEPTH + 2];
};

/* With no process, the group of the recording as a whole. */
const struct track *tracks_process(struct tracks *tracks, const struct process *process);
const struct track *tracks_device(struct tracks *tracks, const struct device *device);
struct thread_track *tracks_thread(struct tracks *tracks, const struct thread *thread);
const struct track *tracks_counter(struct tracks *tracks, const struct track *group,
                                   const char *name, const char *unit);

/* A set of lanes of one name. */
struct lanes *tracks_lanes(struct tracks *tracks, const struct track *group, const char *name);
struct lanes *tracks_queue(struct tracks *tracks, const struct queue *queue);

/* A lane that is its caller's alone. */
const struct track *tracks_new_lane(struct tracks *tracks, const struct track *group,
                                    const char *name);

const struct track *lanes_first(struct tracks *tracks, struct lanes *lanes);

/* The first lane on which it fits. */
const struct track *lanes_place(struct tracks *tracks, struct lanes *lanes,
                                struct lane_slice slice);

/* Describes again the threads that were named after their first event, and frees all. */
void tracks_finish(struct tracks *tracks);

#endif
