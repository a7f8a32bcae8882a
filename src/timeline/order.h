/* Puts events in order of time. They come nearly sorted along each thread or queue, so it keeps
 * each of those as a sorted lane and merges the lanes; events of one time keep the order in which
 * they came. */
#ifndef GPUTAPE_TIMELINE_ORDER_H
#define GPUTAPE_TIMELINE_ORDER_H

#include "base/macros.h"
#include "base/vector.h"

enum { ORDER_TAG_BITS = 8 };

struct ordered {
    int64_t time_ns;
    const void *subject;
    uint64_t arrival; /* its lowest bits are the caller's tag */
};

/* A zeroed lane is empty. It must outlive its events, and holds memory only while it has some. */
struct lane {
    struct ordered *first, *end; /* its events */
    struct ordered *items, *limit;
};

/* A zeroed order is empty. */
struct order {
    /* The first event of each lane, and those that fit in none. */
    VECTOR(struct lane_head {
        struct ordered event;
        struct lane *lane;
    }) heap;
    uint64_t arrivals;
    size_t count;
};

void order_insert(struct order *order, struct lane *lane, struct ordered event);

static inline void order_add(struct order *order, struct lane *lane, int64_t time_ns,
                             const void *subject, uint8_t tag)
{
    struct ordered event = {time_ns, subject, order->arrivals++ << ORDER_TAG_BITS | tag};
    order->count++;
    if (LIKELY(lane->end != lane->limit && lane->end[-1].time_ns <= time_ns))
        *lane->end++ = event;
    else
        order_insert(order, lane, event);
}

/* For one that is of no lane. */
void order_add_alone(struct order *order, int64_t time_ns, const void *subject, uint8_t tag);

/* INT64_MAX if it is empty. */
static inline int64_t order_first_ns(const struct order *order)
{
    return order->count ? order->heap.items[0].event.time_ns : INT64_MAX;
}

/* Moves out the first events, up to `most`, of those before a time. Returns how many. */
size_t order_take(struct order *order, int64_t before_ns, struct ordered *taken, size_t most);

void order_free(struct order *order);

#endif
