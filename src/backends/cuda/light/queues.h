/* The program's contexts and streams, and which of them have work that is not known to be done. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_QUEUES_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_QUEUES_H

#include "base/list.h"
#include "format/light.h"
#include "stamper.h"

enum { QUEUE_RECENT_SAMPLES = 128 };

/* These are reused but never freed. */
struct context {
    CUcontext handle;
    unsigned long long number; /* no later context gets it */
    uint32_t ordinal, device;
    _Atomic bool is_alive;
    /* The last queue with work that the legacy stream orders, times two, plus one if it is that. */
    _Atomic uint64_t last_blocking;
    struct stamper stamper;
    struct context *next;
};

struct queue {
    CUstream stream; /* never NULL: a default stream has its own constant */
    struct context *context;
    uint32_t id;
    bool is_blocking;
    _Atomic bool has_work;       /* that no look has found done */
    _Atomic uint32_t resumption; /* in which it last had work */
    _Atomic uint32_t sample_count;
    _Atomic uint16_t recent_samples[QUEUE_RECENT_SAMPLES];
    uint64_t key;
    const struct thread_state *owner; /* of a per-thread stream */
    struct link link;
};

/* The calling thread's, or NULL. */
struct context *context_current(void);

/* All contexts that there have been. Only under `light.lock` does a live one stay so. */
struct context *context_first(void);

/* Makes a context current for our own calls, which a capture elsewhere must not forbid. */
struct visit {
    CUstreamCaptureMode mode;
};
bool context_enter(const struct context *context, struct visit *visit);
void context_leave(struct visit *visit);

/* Under `light.lock`, after a call that may have ended some; `ended` it certainly has, or is NULL.
 * `tell` hears of each. */
void contexts_forget_ended(CUcontext ended, void (*tell)(struct context *context));

/* A stream's queue. It is NULL if the stream is being captured, which sets `captured`; or if the
 * stream is none, so that the program's call will fail. */
struct queue *queue_find(CUstream stream, bool *captured);

bool stream_is_captured(CUstream stream);

/* To be called before each record of something that is put on a queue. Returns whether the queue
 * must first wait for work that it was not told to wait for. */
bool queue_note_order(struct queue *queue);

/* And this after it. */
static inline void queue_note_work(struct queue *queue)
{
    if (!RELAXED_LOAD(queue->has_work))
        atomic_store_explicit(&queue->has_work, true, memory_order_release);
}

void queue_tell(const struct queue *queue, enum queue_fact fact, int64_t began);

/* No stream is looked at between these, as none may be while it is captured or destroyed. */
void queues_lock(void);
void queues_unlock(void);

/* These need that lock. */
void queue_forget(CUstream stream);
void queues_forget_all(void);

void queues_forget_thread(void);

/* Looks at each queue that has work. `before_telling` reports the stamps, which must come before
 * the news that all is done. Returns whether all was. */
bool queues_look(void (*before_telling)(void));

#endif
