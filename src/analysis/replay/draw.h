/* Keeps a fair draw of a timeline for replaying, in bounded memory.
 *
 * The timeline is cut into stretches of some thousand operations, or of a few steps where that is
 * more. Each has a lot, a hash of its number, and those with the lowest lots are kept. So a short
 * run is kept whole, and nothing depends on where batches end.
 *
 * The steps' fold feeds it, since only that knows how large a step is. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_DRAW_H
#define GPUTAPE_ANALYSIS_REPLAY_DRAW_H

#include "analysis/histogram.h"
#include "analysis/replay/stretch.h"

/* Steps with fewer operations than this need no larger stretches. */
enum { DRAW_LARGE_STEP = 256 };

/* One way of cutting the timeline found this step. Which way holds is known only at the end. */
struct drawn_step {
    uint64_t series;           /* that way's number */
    const struct label *label; /* this and the next three are what its group is found by */
    uint64_t shape, operations;
    uint32_t phase, part;
    const struct process *process;
    int64_t start_ns, end_ns, wall_ns;
};

struct step_size {
    uint64_t position;   /* from this operation of the timeline on, */
    uint64_t operations; /* a step of all processes together has so many */
};

struct thread_tally {
    uint16_t scopes[SCOPE_COSTS];
    bool calls; /* else its samples say nothing of the GPU */
};

/* Zero all but its timeline. */
struct draw {
    const struct timeline *timeline;
    /* For changes that a user names: */
    bool (*wants_scope)(const void *context, const char *name); /* may be NULL */
    const void *context;
    VECTOR(uint8_t) verdicts_by_name;
    VECTOR(bool) waits_by_stack; /* anywhere in the timeline, if there is `wants_scope` */

    VECTOR(struct kept_stretch *) kept; /* in order of time */
    VECTOR(struct drawn_step) steps;    /* those that lie in them, and others */
    struct histogram launch_lengths;    /* in all that were ever kept, as the first always is */
    uint64_t operations, series_count;
    bool has_large_step; /* so its feeder should say the size of steps anew */
    int64_t span_ns;     /* from the first operation to the last, in the last part */

    /* Its own: */
    struct kept_stretch *open; /* NULL while one passes that is not kept */
    uint64_t stretches, next_cut;
    VECTOR(struct step_size) sizes; /* those not yet reached */
    size_t room, steps_pruned_at;
    uint32_t part, rankless_count;
    int64_t first_ns, last_ns;
    bool in_part;
    VECTOR(struct thread_tally) by_thread;
    struct communication_finder finder;
};

/* Both are for what was found in a batch, before the draw is given that batch. */
void draw_add_step(struct draw *draw, struct drawn_step step);
void draw_set_step_size(struct draw *draw, struct step_size size);

void draw_add_batch(struct draw *draw, const struct batch *batch);
void draw_end_part(struct draw *draw);

/* Joins the stretches that follow each other. */
void draw_finish(struct draw *draw);
/* What a launch takes when nothing holds it up. In a stretch with a full queue, none does. */
int64_t draw_launch_ns(const struct draw *draw);
void draw_free(struct draw *draw);

#endif
