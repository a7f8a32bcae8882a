#include "timeline/order.h"

#include <assert.h>
#include <string.h>

enum { FIRST_CAPACITY = 32, MOST_OVERTAKEN = 32 };

static bool precedes(const struct ordered *a, const struct ordered *b)
{
    /* With no branches, since the outcome cannot be predicted. */
    return (a->time_ns < b->time_ns) | ((a->time_ns == b->time_ns) & (a->arrival < b->arrival));
}

static void add_head(struct order *order, struct lane_head rising)
{
    VECTOR_PUSH(&order->heap, rising);
    struct lane_head *heap = order->heap.items;
    size_t at = order->heap.count - 1;
    for (; at && precedes(&rising.event, &heap[(at - 1) / 2].event); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = rising;
}

static void make_room(struct lane *lane)
{
    size_t count = (size_t)(lane->end - lane->first),
           capacity = (size_t)(lane->limit - lane->items);
    if (count)
        memmove(lane->items, lane->first, count * sizeof *lane->items);
    if (count * 4 >= capacity) {
        capacity = GREATER(count * 2 > capacity ? 2 * capacity : capacity + capacity / 2,
                           (size_t)FIRST_CAPACITY);
        lane->items = memory_resize(lane->items, capacity, sizeof *lane->items);
    }
    *lane = (struct lane){lane->items, lane->items + count, lane->items, lane->items + capacity};
}

static void insert(struct order *order, struct lane *lane, struct ordered event)
{
    size_t count = (size_t)(lane->end - lane->first), overtaken = 0;
    while (overtaken < LESSER(count, (size_t)MOST_OVERTAKEN) &&
           (lane->end - overtaken)[-1].time_ns > event.time_ns)
        overtaken++;
    /* A lane's first event is in the heap, and so must stay its first. */
    if (overtaken == MOST_OVERTAKEN || (count && overtaken == count)) {
        add_head(order, (struct lane_head){event});
        return;
    }
    if (lane->end == lane->limit)
        make_room(lane);
    struct ordered *place = lane->end++ - overtaken;
    memmove(place + 1, place, overtaken * sizeof *place);
    *place = event;
    if (!count)
        add_head(order, (struct lane_head){event, lane});
}

void order_add(struct order *order, struct lane *lane, const struct ordered *events, size_t count)
{
    order->count += count;
    for (const struct ordered *end = events + count; events < end;) {
        struct ordered *out = lane->end;
        const struct ordered *last = events + LESSER(end - events, lane->limit - out);
        for (int64_t time_ns = events < last ? out[-1].time_ns : 0;
             events < last && events->time_ns >= time_ns; *out++ = *events++)
            time_ns = events->time_ns;
        lane->end = out;
        if (events < end)
            insert(order, lane, *events++);
    }
}

void order_add_alone(struct order *order, int64_t time_ns, const void *subject)
{
    order->count++;
    add_head(order, (struct lane_head){{time_ns, subject, order->arrivals++}});
}

static void replace_first(struct order *order, struct lane_head sinking)
{
    struct lane_head *heap = order->heap.items;
    size_t at = 0;
    for (size_t child = 1; child < order->heap.count; at = child, child = 2 * at + 1) {
        child +=
            child + 1 < order->heap.count && precedes(&heap[child + 1].event, &heap[child].event);
        if (!precedes(&heap[child].event, &sinking.event))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static void free_lane(struct lane *lane)
{
    free(lane->items);
    *lane = (struct lane){0};
}

/* The two lanes that come first are merged without the heap, up to the first event of any other:
 * most of a tape is one thread and one queue, taking turns. Returns the end of what it took. */
static struct ordered *merge_two(struct lane *a, struct lane *b, int64_t before_ns,
                                 struct ordered *out, const struct ordered *out_end)
{
    struct ordered *left = a->first, *right = b->first;
    for (ptrdiff_t sure; (sure = LESSER(LESSER(a->end - left, b->end - right), out_end - out));) {
        for (const struct ordered *stop = out + sure; out < stop;) {
            bool right_is_first = UNLIKELY(left->time_ns == right->time_ns)
                                      ? right->arrival < left->arrival
                                      : right->time_ns < left->time_ns;
            const struct ordered *next = right_is_first ? right : left;
            if (UNLIKELY(next->time_ns >= before_ns)) {
                out_end = out;
                break;
            }
            *out++ = *next;
            left += !right_is_first;
            right += right_is_first;
        }
    }
    a->first = left;
    b->first = right;
    return out;
}

static struct lane_head take_head(struct order *order)
{
    struct lane_head first = order->heap.items[0];
    order->heap.count--;
    replace_first(order, order->heap.items[order->heap.count]);
    return first;
}

static void put_back(struct order *order, struct lane *lane)
{
    if (lane->first < lane->end)
        add_head(order, (struct lane_head){*lane->first, lane});
    else
        free_lane(lane);
}

static int64_t before_next_ns(const struct order *order, int64_t before_ns)
{
    return order->heap.count ? LESSER(before_ns, order->heap.items[0].event.time_ns) : before_ns;
}

size_t order_take(struct order *order, int64_t before_ns, struct ordered *taken, size_t most)
{
    struct ordered *out = taken, *out_end = taken + most;
    while (out < out_end && order->heap.count && order->heap.items[0].event.time_ns < before_ns) {
        struct lane_head first = take_head(order);
        struct lane *lane = first.lane;
        *out++ = first.event;
        if (!lane)
            continue;
        assert(lane->first->arrival == first.event.arrival);
        lane->first++;
        int64_t alone_until_ns = before_next_ns(order, before_ns);
        while (lane->first < lane->end && lane->first->time_ns < alone_until_ns && out < out_end)
            *out++ = *lane->first++;
        if (lane->first < lane->end && out < out_end && order->heap.count &&
            order->heap.items[0].lane) {
            struct lane *second = take_head(order).lane;
            out = merge_two(lane, second, before_next_ns(order, before_ns), out, out_end);
            put_back(order, second);
        }
        put_back(order, lane);
    }
    order->count -= (size_t)(out - taken);
    return (size_t)(out - taken);
}

void order_free(struct order *order)
{
    VECTOR_EACH (head, &order->heap)
        if (head->lane)
            free_lane(head->lane);
    VECTOR_FREE(&order->heap);
    *order = (struct order){0};
}
