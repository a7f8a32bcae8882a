/* A priority queue of pointers. Zero it, and set `before`. */
#ifndef GPUTAPE_TIMELINE_IMPORT_HEAP_H
#define GPUTAPE_TIMELINE_IMPORT_HEAP_H

#include "base/vector.h"

struct pointer_heap {
    bool (*before)(const void *a, const void *b);
    void **items; /* the first is the least */
    size_t count, capacity;
};

static inline void pointer_heap_push(struct pointer_heap *heap, void *item)
{
    VECTOR_PUSH(heap, item);
    size_t at = heap->count - 1;
    for (; at && heap->before(item, heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}

static inline void *pointer_heap_pop(struct pointer_heap *heap)
{
    void *least = heap->items[0], *last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child +=
            child + 1 < heap->count && heap->before(heap->items[child + 1], heap->items[child]);
        if (!heap->before(heap->items[child], last))
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return least;
}

#endif
