/* The task that makes a batch: puts a yield's events in order, and takes those that its horizons
 * show to be next. It owns all here until it has been waited for, and writes to no row but an
 * operation that it has not handed on. */
#ifndef GPUTAPE_TIMELINE_BATCHER_H
#define GPUTAPE_TIMELINE_BATCHER_H

#include "base/workers.h"
#include "timeline/feed.h"
#include "timeline/slice.h"
#include "timeline/totals.h"

struct batch_store {
    struct batch batch;
    VECTOR(struct batch_event) events, asides;
    VECTOR(const struct operation *) operations;
    /* To be released once the batch is over: */
    struct page_list spent;
    struct scope_list scopes;
};

struct batcher {
    struct task task;
    const struct feed *feeds;
    struct slice slice;
    size_t most_events;

    struct yield yield;
    size_t steps_taken; /* of the yield's */
    struct order order;
    struct page_list waiting; /* closed pages, with events in the order */

    struct batch_store stores[TIMELINE_BATCHES_KEPT + 1];
    size_t filling;
    struct ordered_list taken, kept;
    uint32_t part;
    int64_t given_ns;
    uint64_t operation_count;
    struct health counts; /* of events */
    struct running_totals totals;
};

void batcher_open(struct batcher *batcher);
void batcher_close(struct batcher *batcher);

static inline bool batcher_has_work(const struct batcher *batcher)
{
    return batcher->steps_taken < batcher->yield.steps.count;
}

/* After the task, while no other thread works or reads. The oldest batch is then over, and its
 * pages are added to `spent`. */
const struct batch *batcher_hand_over(struct batcher *batcher, struct stage *stage,
                                      struct page_list *spent);

#endif
