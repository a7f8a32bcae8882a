/* What the joins of a timeline's inputs share: its things, its rows, and the events that wait to be
 * handed on in order.
 *
 * One thread at a time works here, while others read earlier batches. So it may write only to what
 * it has made since the last batch was handed over. Any other change waits in `changes`. */
#ifndef GPUTAPE_TIMELINE_STAGE_H
#define GPUTAPE_TIMELINE_STAGE_H

#include "timeline/catalog.h"
#include "timeline/changes.h"
#include "timeline/pages.h"
#include "timeline/timeline.h"

/* An event's tag in the order is its kind, and these. */
enum { TAG_KIND = 7, TAG_LAUNCH = 8, TAG_PLAIN = 16 };

struct stage {
    struct catalog catalog;
    struct instances instances;
    struct order order;
    struct lane stray; /* for events of no thread or queue */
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

/* The page holds all that the event needs. */
static inline void stage_add(struct stage *stage, struct page *page, struct lane *lane,
                             int64_t time_ns, const void *subject, unsigned tag)
{
    page->latest_ns = GREATER(page->latest_ns, time_ns);
    order_add(&stage->order, lane, time_ns, subject, (uint8_t)tag);
}

static inline bool stage_has_shown(const struct stage *stage, const struct scope *scope)
{
    return scope->id <= stage->shown_scope_count;
}

void stage_change(struct stage *stage, struct change change);
void stage_tally(struct stage *stage, const struct name *what, uint64_t count, bool lost);
void stage_count(struct stage *stage, const char *what, uint64_t count, bool lost);
void stage_note(struct stage *stage, enum note_level level, const struct name *text);

#endif
