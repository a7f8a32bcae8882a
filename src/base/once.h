/* pthread_once() for a guest. A zeroed one has not run. */
#ifndef GPUTAPE_BASE_ONCE_H
#define GPUTAPE_BASE_ONCE_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

struct once {
    pthread_once_t control;
    _Atomic bool done; /* spares later calls the system calls */
};

/* With signals blocked, since a handler that came back to the same `once` would wait for itself. */
static inline void run_once(struct once *once, void (*run)(void))
{
    if (atomic_load_explicit(&once->done, memory_order_acquire))
        return;
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old);
    pthread_once(&once->control, run);
    atomic_store_explicit(&once->done, true, memory_order_release);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

#endif
