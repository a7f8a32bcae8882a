/* What all parts of the light engine share. docs/light.md says how it works.
 *
 * Locks, in the order in which they may be taken:
 *   light.lock       polls, against the end of a context
 *   a graph's        its replays, against each other. Polls never take it: a launch may block.
 *   the graphs'      changes to any graph or twin. A replay only tries it.
 *   a stamper's      its setting up, which holds back the context's launches
 *   the queues'      looking at streams, against their capture and their end */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_STATE_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_STATE_H

#include "base/macros.h"
#include "functions.h"
#include "runtime/runtime.h"

#include <stdatomic.h>

#define RELAXED_LOAD(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define RELAXED_STORE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

struct light {
    /* Every launch reads these, and few write them. */
    _Alignas(CACHE_LINE_BYTES) _Atomic bool is_watching, is_recording;
    _Atomic bool has_missed_launches; /* so a context that is new to us may not be idle */
    _Atomic bool has_finished;        /* nobody will read another stamp */
    _Atomic uint32_t resumptions;
    _Atomic uint32_t code_epoch; /* changes when a function's handle may mean another */
    _Atomic int open_captures;
    int64_t started_ns;
    _Alignas(CACHE_LINE_BYTES) pthread_mutex_t lock;
};

extern struct light light;

struct thread_state {
    bool is_inside; /* a hook or a poll, where calls of the driver are not the program's */
    struct launcher *launcher;
};

extern _Thread_local struct thread_state thread;

/* The runtime pauses a little before we hear of it. */
static inline bool light_is_recording(void)
{
    return RELAXED_LOAD(light.is_recording) && gtrt_recording();
}

#endif
