/* Launches whose work has not been reported, listed by queue in the order of their calls.
 *
 * Any thread may add. Only the holder of a list's `collecting` lock walks it and removes, and it
 * calls the driver meanwhile; adding never waits for that, since a driver's callback may launch. */
#ifndef GPUTAPE_BACKENDS_OPENCL_PENDING_H
#define GPUTAPE_BACKENDS_OPENCL_PENDING_H

#include "backends/opencl/dispatch.h"
#include "runtime/in_flight.h"

#include <stdatomic.h>

enum { MAX_PENDING = 1 << 18 };

enum pending_state { PENDING_IN_CALL, PENDING_ENQUEUED, PENDING_REFUSED };

struct pending {
    _Atomic(struct pending *) next;
    _Atomic enum pending_state state;
    uint32_t ticket; /* of work in flight */

    /* The launching thread's, until the state changes: */
    uint32_t work, queue, generation;
    cl_event event; /* with a reference of our own */
    uint64_t launch, bytes;
    int64_t call_begin, call_end;
};

struct pending_list {
    _Atomic(struct pending *) first, last;
    atomic_bool overlapped; /* threads have raced to enqueue, so the driver's order may differ */
    pthread_mutex_t collecting;
    struct gtrt_oldest oldest; /* under that lock */
};

void pending_init(struct pending_list *list);

static inline bool pending_is_empty(struct pending_list *list)
{
    return !atomic_load_explicit(&list->first, memory_order_acquire);
}

/* NULL if too many are in flight. */
struct pending *pending_add(struct pending_list *list);

/* Removes the launches after `previous` (or from the first) up to and including `last`. */
void pending_remove(struct pending_list *list, struct pending *previous, struct pending *last);

void pending_reset_after_fork(void);

#endif
