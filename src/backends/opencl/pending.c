#include "backends/opencl/pending.h"

/* Only the pages of the greatest number ever in flight are touched. */
static struct pending pool[MAX_PENDING];
static size_t pool_used;
static struct pending *spare;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void pending_init(struct pending_list *list)
{
    list->first = list->last = NULL;
    list->overlapped = false;
    list->oldest = (struct gtrt_oldest){0};
    pthread_mutex_init(&list->collecting, NULL);
}

struct pending *pending_add(struct pending_list *list)
{
    pthread_mutex_lock(&lock);
    struct pending *pending = spare;
    if (pending)
        spare = atomic_load_explicit(&pending->next, memory_order_relaxed);
    else if (pool_used < MAX_PENDING)
        pending = &pool[pool_used++];
    if (pending) {
        atomic_store_explicit(&pending->next, NULL, memory_order_relaxed);
        atomic_store_explicit(&pending->state, PENDING_IN_CALL, memory_order_relaxed);
        pending->ticket = gtrt_in_flight_add(API_OPENCL);
        struct pending *last = list->last;
        if (last && last->state == PENDING_IN_CALL)
            list->overlapped = true;
        atomic_store_explicit(last ? &last->next : &list->first, pending, memory_order_release);
        atomic_store_explicit(&list->last, pending, memory_order_release);
    }
    pthread_mutex_unlock(&lock);
    return pending;
}

void pending_remove(struct pending_list *list, struct pending *previous, struct pending *last)
{
    pthread_mutex_lock(&lock);
    _Atomic(struct pending *) *link = previous ? &previous->next : &list->first;
    struct pending *first = *link;
    atomic_store_explicit(link, last->next, memory_order_release);
    if (list->last == last)
        atomic_store_explicit(&list->last, previous, memory_order_relaxed);
    atomic_store_explicit(&last->next, spare, memory_order_relaxed);
    spare = first;
    pthread_mutex_unlock(&lock);
}

void pending_reset_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    pool_used = 0;
    spare = NULL;
}
