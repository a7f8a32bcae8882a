/* Puts events in order of time. They come nearly sorted along each thread or queue, so it keeps
 * each of those as a sorted lane and merges the lanes; events of one time keep the order in which
 * they came. */
#ifndef GPUTAPE_TIMELINE_ORDER_H
#define GPUTAPE_TIMELINE_ORDER_H

#include "base/macros.h"
#include "base/vector.h"

struct ordered {
    int64_t time_ns;
    const void *subject;
    uint64_t arrival; /* rises from each event to the next; its lowest bits may be a tag */
};

struct ordered_list {
    struct ordered *items;
    size_t count, capacity;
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
    uint64_t arrivals; /* of those added alone */
    size_t count;
};

void order_add(struct order *order, struct lane *lane, const struct ordered *events, size_t count);

/* For an order that has no lanes. */
void order_add_alone(struct order *order, int64_t time_ns, const void *subject);

/* INT64_MAX if it is empty. */
static inline int64_t order_first_ns(const struct order *order)
{
    return order->count ? order->heap.items[0].event.time_ns : INT64_MAX;
}

/* Moves out the first events, up to `most`, of those before a time. Returns how many. */
size_t order_take(struct order *order, int64_t before_ns, struct ordered *taken, size_t most);

void order_free(struct order *order);

#endif
