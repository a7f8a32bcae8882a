/* Makes a timeline's batches, each in one task: reads whichever input lags most, and takes what
 * is then sure to come next.
 *
 * Where a batch ends depends only on the records, so every number of jobs gives the same batches.
 * The task owns all here, and the stage, from its start until batcher_hand_over(). */
#ifndef GPUTAPE_TIMELINE_BATCHER_H
#define GPUTAPE_TIMELINE_BATCHER_H

#include "base/workers.h"
#include "timeline/feed.h"
#include "timeline/job/parts.h"
#include "timeline/slice.h"
#include "timeline/totals.h"

struct batch_store {
    struct batch batch;
    VECTOR(struct batch_event) events, asides;
    VECTOR(const struct operation *) operations;
    struct page_list spent; /* released when the store is used again */
};

struct batcher {
    struct task task;
    struct stage stage;
    struct slice slice;
    struct feed *feeds;
    size_t feed_count;
    struct feed_options options;
    size_t batch_events;

    struct job_parts parts;
    bool is_apart;
    uint32_t part;
    size_t first_open, end_open; /* among the parts' inputs: those being read */
    size_t first_unshown;        /* likewise: those before it ended before the last batch */
    struct order lagging;        /* the open feeds by their horizons, */
    struct feed *hindmost;       /* but for this one, whose horizon is the timeline's */

    struct batch_store stores[TIMELINE_BATCHES_KEPT + 1];
    size_t filling;
    bool is_stale; /* the store to be filled still has an old batch */
    bool has_ended, is_waiting;
    struct ordered_list taken, kept;
    int64_t given_ns;
    uint64_t operation_count;
    struct health counts; /* of events */
    struct running_totals totals;
};

/* Once the feeds and the options are set. */
void batcher_open(struct batcher *batcher, const struct job *job);
void batcher_close(struct batcher *batcher);

/* After the task, while nobody reads a batch. NULL if it had to wait and has no events. */
const struct batch *batcher_hand_over(struct batcher *batcher);

#endif
