/* Where joined events wait to be handed on in order, and where health is kept. */
#ifndef GPUTAPE_TIMELINE_STAGE_H
#define GPUTAPE_TIMELINE_STAGE_H

#include "timeline/catalog.h"
#include "timeline/instances.h"
#include "timeline/timeline.h"

struct staged {
    struct ordered place;
    enum event_kind kind;
    const void *subject; /* a held scope, call or operation, or a moment */
};

struct moment {
    uint32_t input;
    const struct thread *thread;
    const struct scope *scope; /* held */
    uint64_t record[];
};

/* A zeroed stage is empty. */
struct stage {
    struct catalog catalog;
    struct instances instances;
    struct order order;
    struct pool spare;
    struct lane stray; /* for events of no thread or queue */
    struct health health;
    struct map tallies, notes; /* by their names' indices */
};

/* The event takes over one hold on its subject. */
static inline void stage_add(struct stage *stage, struct lane *lane, enum event_kind kind,
                             int64_t time_ns, const void *subject)
{
    struct staged *event = pool_take(&stage->spare, &stage->instances.arena, sizeof *event);
    event->kind = kind;
    event->subject = subject;
    order_add(&stage->order, lane, &event->place, time_ns);
}

/* The first event in order. There must be one. */
struct staged *stage_take(struct stage *stage);

/* For an event that has been taken from the order. It takes NULL. */
void stage_release(struct stage *stage, struct staged *event);

void stage_tally(struct stage *stage, const struct name *what, uint64_t count, bool lost);
void stage_count(struct stage *stage, const char *what, uint64_t count, bool lost);
void stage_note(struct stage *stage, enum note_level level, const struct name *text);
void stage_free(struct stage *stage);

#endif
