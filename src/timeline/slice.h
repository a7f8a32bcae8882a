/* Picks out the events that --from, --to and --match keep. */
#ifndef GPUTAPE_TIMELINE_SLICE_H
#define GPUTAPE_TIMELINE_SLICE_H

#include "timeline/match.h"
#include "timeline/stage.h"

struct scope_list {
    const struct scope **items;
    size_t count, capacity;
};

struct slice {
    int64_t from_ns, to_ns;
    struct matcher *matcher; /* or NULL */
    /* Beginnings from before the slice, until it is known which scopes reach into it. */
    struct ordered_list withheld;
    struct scope_list holds, releases; /* of those scopes, until the stage is idle */
};

static inline bool slice_is_bounded(const struct slice *slice)
{
    return slice->from_ns != INT64_MIN || slice->to_ns != INT64_MAX;
}

/* Takes every event in order, and appends those that are now to be handed on. */
void slice_select(struct slice *slice, const struct ordered *event, struct ordered_list *kept);

/* Takes the holds that it needs, and adds those that it is done with to `releases`. */
void slice_settle_holds(struct slice *slice, struct scope_list *releases);

void slice_free(struct slice *slice);

#endif
