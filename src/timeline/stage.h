/* What the joins of a timeline's inputs share: its things, its rows, and the events that they have
 * made since the last yield.
 *
 * One thread at a time works here, while others read earlier batches. So it may write only to what
 * it has made since the last batch was handed over. Any other change waits in `changes`. */
#ifndef GPUTAPE_TIMELINE_STAGE_H
#define GPUTAPE_TIMELINE_STAGE_H

#include "timeline/catalog.h"
#include "timeline/changes.h"
#include "timeline/pages.h"
#include "timeline/timeline.h"

/* The lowest byte of an event's `arrival` is its kind, and these. */
enum {
    TAG_BITS = 8,
    TAG_KIND = 7,
    TAG_LAUNCH = 8,        /* a call that has a launch id, and is an aside */
    TAG_PLAIN_LAUNCH = 16, /* one that is no aside */
    TAG_OPERATION = 128,
};

/* With a lane, the events from its first until the next step's are that lane's. With none, it marks
 * that nothing to come lies before a time, and how many events may go on waiting. */
struct yield_step {
    struct lane *lane;
    size_t first_event;
    int64_t horizon_ns;
    size_t most_waiting;
};

/* What the joins have made in one turn, in the order of making. Its last step is a mark. */
struct yield {
    uint32_t part;
    struct ordered_list events;
    VECTOR(struct yield_step) steps;
    struct page_list closed;
};

void yield_free(struct yield *yield);

struct stage {
    struct catalog catalog;
    struct instances instances;
    struct dictionary node_orders; /* each is a key */
    struct yield yield;
    const struct lane *lane; /* of its last step */
    uint64_t arrivals;
    struct lane *stray; /* for events of no thread or queue */
    struct pages pages;
    struct page *host_page, *device_page; /* the open ones */
    VECTOR(struct change) changes;
    uint64_t shown_scope_count; /* scopes with ids up to this may be being read */
    bool attributes_wait;       /* among the changes */
    uint64_t outlived;

    /* These change only with the changes. */
    struct health health;
    struct map tallies, notes; /* by their names' indices */
};

void stage_open(struct stage *stage); /* a zeroed one */
void stage_free(struct stage *stage);

/* Returns the open page, after turning it if it lacks room for a row. */
static inline struct page *stage_page(struct stage *stage, struct page **open, size_t size)
{
    if (UNLIKELY(!page_has_room(*open, size)))
        *open = pages_turn(&stage->pages, *open);
    return *open;
}

/* Room for so many events of a lane. The caller then says how many it has added. */
static inline struct ordered *stage_room(struct stage *stage, struct lane *lane, size_t count)
{
    struct yield *yield = &stage->yield;
    if (stage->lane != lane)
        VECTOR_PUSH(&yield->steps, (struct yield_step){lane, yield->events.count});
    stage->lane = lane;
    VECTOR_RESERVE(&yield->events, yield->events.count + count);
    return yield->events.items + yield->events.count;
}

static inline void ordered_set(struct ordered *event, int64_t time_ns, const void *subject,
                               uint64_t arrivals, unsigned tag)
{
    event->time_ns = time_ns;
    event->subject = subject;
    event->arrival = arrivals + tag;
}

static inline void stage_count_added(struct stage *stage, size_t count)
{
    stage->yield.events.count += count;
    stage->arrivals += count << TAG_BITS;
}

/* The page holds all that the event needs. */
static inline void stage_add(struct stage *stage, struct page *page, struct lane *lane,
                             int64_t time_ns, const void *subject, unsigned tag)
{
    page->latest_ns = GREATER(page->latest_ns, time_ns);
    ordered_set(stage_room(stage, lane, 1), time_ns, subject, stage->arrivals, tag);
    stage_count_added(stage, 1);
}

void stage_mark(struct stage *stage, int64_t horizon_ns, size_t most_waiting);
void stage_swap_yield(struct stage *stage, struct yield *taken);

static inline bool stage_has_shown(const struct stage *stage, const struct scope *scope)
{
    return scope->id <= stage->shown_scope_count;
}

void stage_change(struct stage *stage, struct change change);
void stage_tally(struct stage *stage, const struct name *what, uint64_t count, bool lost);
void stage_count(struct stage *stage, const char *what, uint64_t count, bool lost);
void stage_note(struct stage *stage, enum note_level level, const struct name *text);

#endif
