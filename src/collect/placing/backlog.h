/* One queue's work that has not been placed yet, in the order in which it runs.
 *
 * A stretch of it can be placed when it ends in an anchor: an item by whose end something is known,
 * or the start of a timed one. An item whose timing is still to come holds back all behind it. */
#ifndef GPUTAPE_COLLECT_PLACING_BACKLOG_H
#define GPUTAPE_COLLECT_PLACING_BACKLOG_H

#include "base/list.h"
#include "collect/placing/fitting.h"
#include "collect/placing/graph_lengths.h"

/* The end of an item, which another queue waits for. */
struct queue_point {
    uint32_t holders;
    struct backlog *backlog; /* NULL once it is placed */
    uint64_t number;         /* of its item there */
    bool has_time;           /* at least a first guess */
    double time_ns;
};

enum item_kind { ITEM_WORK, ITEM_AWAITS_POINT, ITEM_HOLD };
enum item_timing { TIMING_NONE, TIMING_AWAITED, TIMING_STARTED, TIMING_KNOWN };

struct item {
    uint8_t kind, timing;
    bool is_anchor, is_replay;
    uint32_t work;
    uint64_t launch, bytes;
    int64_t began_ns, ready_ns;
    struct known_end end; /* of an anchor */
    struct fellows fellows;
    struct queue_point *point, *own_point; /* held: what it awaits, and its own end; or NULL */
    double forecast_ns;                    /* of its end, once it has been passed */
    struct graph_lengths *graph;
    uint64_t graph_changes;
    /* Of one that is timed: */
    int64_t start_ns, end_ns;
    uint32_t error_ns, lead_ns;
    struct node_timings *nodes;
};

/* What the backlogs of a process share. */
struct placing {
    struct placing_output output;
    struct lengths lengths;
    int64_t now_ns;
    bool is_urgent; /* no better figures are worth waiting for */
};

struct backlog {
    struct placing *placing;
    uint32_t queue, context;
    VECTOR(struct item) items;
    size_t placed;         /* so many of them */
    uint64_t first_number; /* counts all that the queue has had */
    uint64_t finished;     /* the items with lower numbers are known to have */
    uint64_t timed;        /* the item that the last timing was for */
    uint64_t named;        /* the launch that the tape has as pending */
    uint64_t blocked;      /* the launch that has finished with no timing, since `blocked_ns` */
    uint64_t earlier[2];   /* for fellows_of() */
    double free_ns;        /* when the last one placed ended */
    int64_t blocked_ns, used_ns;
    uint64_t forecast_count; /* the items below it would end at `forecast_ns` */
    double forecast_ns;
    bool is_passing, has_failed;
    VECTOR(struct piece) pieces;
    struct link link;
};

static inline bool backlog_is_empty(const struct backlog *backlog)
{
    return backlog->placed == backlog->items.count;
}

/* Returns the item's number. */
uint64_t backlog_add(struct backlog *backlog, const struct item *item);

/* The number after the last item that was queued by this time. */
uint64_t backlog_count_by(const struct backlog *backlog, int64_t time_ns);

/* The end of the last item that was queued by this time, held; or NULL if that has been placed. */
struct queue_point *backlog_point(struct backlog *backlog, int64_t time_ns);

/* The items with numbers below `count` have ended like this. With END_UNKNOWN that is only assumed.
 */
void backlog_anchor(struct backlog *backlog, uint64_t count, struct known_end end);

/* Takes over `nodes`, which may be NULL. The times are the host's. */
void backlog_take_timing(struct backlog *backlog, const struct timing_record *timing,
                         int64_t start_ns, int64_t end_ns, struct node_timings *nodes);

/* Places all that can be, and names the oldest work if that is overdue. */
void backlog_settle(struct backlog *backlog);

/* Writes what remains with no times. */
void backlog_abandon(struct backlog *backlog);

void backlog_free(struct backlog *backlog);
void queue_point_release(struct queue_point *point);

#endif
