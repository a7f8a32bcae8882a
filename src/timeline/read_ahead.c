#include "timeline/read_ahead.h"

#include "base/ledger.h"
#include "base/list.h"
#include "base/macros.h"
#include "base/vector.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

/* Joining is most of the work and has one thread, so a few are enough to feed it. */
enum { MAX_WORKERS = 3, BATCH_BYTES = 32 << 10 };

struct read_ahead {
    pthread_t workers[MAX_WORKERS];
    size_t worker_count;
    struct ledger *ledger;
    pthread_mutex_t lock; /* for the rest, and for each wrapper's `state` */
    pthread_cond_t wanted, filled;
    struct list queue;
    bool closing;
};

/* What precedes each record in a batch. */
struct label {
    uint32_t step, thread;
};

struct batch {
    struct buffer bytes;
    bool is_last;
    struct record_source counts; /* as they stood at its end */
};

enum state { RESTING, QUEUED, FILLING, FILLED };

struct wrapper {
    struct record_source source;
    struct link link;
    struct record_source *inner;
    struct read_ahead *ahead;
    enum state state; /* of `next` */
    struct batch current, next;
    size_t position;
};

static void fill(void *context)
{
    struct wrapper *wrapper = context;
    struct batch *batch = &wrapper->next;
    batch->bytes.count = 0;
    while (batch->bytes.count < BATCH_BYTES && !batch->is_last) {
        struct source_record next;
        enum source_step step = wrapper->inner->next(wrapper->inner, &next);
        batch->is_last = step != SOURCE_RECORD && step != SOURCE_RESTATED;
        if (batch->is_last)
            break;
        size_t size = record_size(next.record), at = batch->bytes.count;
        VECTOR_RESERVE(&batch->bytes, at + sizeof(struct label) + size);
        memcpy(batch->bytes.items + at, &(struct label){step, next.thread}, sizeof(struct label));
        memcpy(batch->bytes.items + at + sizeof(struct label), next.record, size);
        batch->bytes.count += sizeof(struct label) + size;
    }
    batch->counts = *wrapper->inner;
}

static void *work(void *argument)
{
    struct read_ahead *ahead = argument;
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->closing) {
        struct wrapper *wrapper = list_item(ahead->queue.first, offsetof(struct wrapper, link));
        if (!wrapper) {
            pthread_cond_wait(&ahead->wanted, &ahead->lock);
            continue;
        }
        list_remove(&ahead->queue, &wrapper->link);
        wrapper->state = FILLING;
        pthread_mutex_unlock(&ahead->lock);
        ledger_run(ahead->ledger, fill, wrapper);
        pthread_mutex_lock(&ahead->lock);
        wrapper->state = FILLED;
        pthread_cond_signal(&ahead->filled);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

/* Takes the inner source back from the workers. Returns whether they have filled the next batch. */
static bool reclaim(struct wrapper *wrapper)
{
    struct read_ahead *ahead = wrapper->ahead;
    pthread_mutex_lock(&ahead->lock);
    while (wrapper->state == FILLING)
        pthread_cond_wait(&ahead->filled, &ahead->lock);
    if (wrapper->state == QUEUED)
        list_remove(&ahead->queue, &wrapper->link);
    bool filled = wrapper->state == FILLED;
    wrapper->state = RESTING;
    pthread_mutex_unlock(&ahead->lock);
    ledger_check();
    return filled;
}

static void show_counts(struct record_source *source, struct record_source counts)
{
    counts.next = source->next;
    counts.seek = source->seek;
    counts.stop = source->stop;
    counts.close = source->close;
    *source = counts;
}

static void turn(struct wrapper *wrapper)
{
    if (!reclaim(wrapper))
        fill(wrapper);
    struct buffer spent = wrapper->current.bytes;
    wrapper->current = wrapper->next;
    wrapper->next.bytes = spent;
    wrapper->position = 0;
    show_counts(&wrapper->source, wrapper->current.counts);
    if (wrapper->current.is_last)
        return;
    pthread_mutex_lock(&wrapper->ahead->lock);
    wrapper->state = QUEUED;
    list_append(&wrapper->ahead->queue, &wrapper->link);
    pthread_cond_signal(&wrapper->ahead->wanted);
    pthread_mutex_unlock(&wrapper->ahead->lock);
}

static enum source_step next_record(struct record_source *source, struct source_record *out)
{
    struct wrapper *wrapper = CONTAINER_OF(source, struct wrapper, source);
    while (wrapper->position == wrapper->current.bytes.count) {
        if (wrapper->current.is_last)
            return SOURCE_END;
        turn(wrapper);
    }
    const struct label *label = (const void *)(wrapper->current.bytes.items + wrapper->position);
    *out = (struct source_record){(const void *)(label + 1), label->thread};
    wrapper->position += sizeof *label + record_size(out->record);
    return label->step;
}

static void seek(struct record_source *source, int64_t time_ns)
{
    struct record_source *inner = CONTAINER_OF(source, struct wrapper, source)->inner;
    if (inner->seek)
        inner->seek(inner, time_ns);
}

static void stop(struct record_source *source)
{
    struct wrapper *wrapper = CONTAINER_OF(source, struct wrapper, source);
    reclaim(wrapper);
    if (wrapper->inner->stop)
        wrapper->inner->stop(wrapper->inner);
    show_counts(source, *wrapper->inner);
}

static void close_wrapper(struct record_source *source)
{
    struct wrapper *wrapper = CONTAINER_OF(source, struct wrapper, source);
    reclaim(wrapper);
    wrapper->inner->close(wrapper->inner);
    VECTOR_FREE(&wrapper->current.bytes);
    VECTOR_FREE(&wrapper->next.bytes);
    free(wrapper);
}

static size_t spare_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) - 1 : 0;
}

static void stop_workers(void *owner)
{
    struct read_ahead *ahead = owner;
    pthread_mutex_lock(&ahead->lock);
    ahead->closing = true;
    pthread_cond_broadcast(&ahead->wanted);
    pthread_mutex_unlock(&ahead->lock);
    for (size_t i = 0; i < ahead->worker_count; i++)
        pthread_join(ahead->workers[i], NULL);
}

struct read_ahead *read_ahead_open(struct input *inputs, size_t count)
{
    size_t wanted = spare_cores();
    if (!wanted)
        return NULL;
    struct read_ahead *ahead = NEW(struct read_ahead);
    ahead->ledger = ledger_current();
    pthread_mutex_init(&ahead->lock, NULL);
    pthread_cond_init(&ahead->wanted, NULL);
    pthread_cond_init(&ahead->filled, NULL);
    /* With no worker at all, the reader fills each batch itself. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    while (ahead->worker_count < LESSER(wanted, MAX_WORKERS) &&
           pthread_create(&ahead->workers[ahead->worker_count], NULL, work, ahead) == 0)
        ahead->worker_count++;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    ledger_enter_threads(ahead, stop_workers);

    for (size_t i = 0; i < count; i++) {
        struct wrapper *wrapper = NEW(struct wrapper);
        wrapper->source = (struct record_source){next_record, seek, stop, close_wrapper};
        wrapper->inner = inputs[i].source;
        wrapper->ahead = ahead;
        show_counts(&wrapper->source, *wrapper->inner);
        inputs[i].source = &wrapper->source;
    }
    return ahead;
}

void read_ahead_close(struct read_ahead *ahead)
{
    if (!ahead)
        return;
    ledger_strike(ahead);
    stop_workers(ahead);
    free(ahead);
}
