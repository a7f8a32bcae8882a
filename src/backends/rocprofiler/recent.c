#include "backends/rocprofiler/recent.h"

#include "base/macros.h"
#include "runtime/in_flight.h"

enum { REMEMBERED = 1 << 15, QUEUES_NAMED = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct recent_dispatch dispatches[REMEMBERED];
static uint64_t newest_id;

void recent_add(const struct recent_dispatch *dispatch)
{
    pthread_mutex_lock(&lock);
    dispatches[dispatch->id % REMEMBERED] = *dispatch;
    newest_id = GREATER(newest_id, dispatch->id);
    pthread_mutex_unlock(&lock);
}

void recent_end(uint64_t id)
{
    pthread_mutex_lock(&lock);
    if (dispatches[id % REMEMBERED].id == id)
        dispatches[id % REMEMBERED].has_ended = true;
    pthread_mutex_unlock(&lock);
}

struct recent_dispatch recent_find(uint64_t id)
{
    pthread_mutex_lock(&lock);
    struct recent_dispatch dispatch = dispatches[id % REMEMBERED];
    pthread_mutex_unlock(&lock);
    return dispatch.id == id ? dispatch : (struct recent_dispatch){0};
}

/* Returns the first id that is unfinished, or else `last_id`. */
static uint64_t name_oldest(uint64_t first_id, uint64_t last_id)
{
    uint32_t queues[QUEUES_NAMED + 1];
    size_t queue_count = 0;
    uint64_t first_unfinished = last_id;
    for (uint64_t id = first_id; id <= last_id && queue_count < QUEUES_NAMED; id++) {
        struct recent_dispatch *dispatch = &dispatches[id % REMEMBERED];
        if (!id || dispatch->id != id || dispatch->has_ended)
            continue;
        first_unfinished = LESSER(first_unfinished, id);
        size_t at = 0;
        for (queues[queue_count] = dispatch->queue; queues[at] != dispatch->queue;)
            at++;
        if (at < queue_count)
            continue;
        queue_count++;
        if (!dispatch->was_named)
            dispatch->was_named =
                gtrt_report(RECORD(pending, .work = dispatch->work, .launch = dispatch->launch,
                                   .queue = dispatch->queue));
    }
    return first_unfinished;
}

void recent_report_slow(void)
{
    static uint64_t first_id, newest_then;
    static int64_t then_ns;
    int64_t now_ns = gtrt_monotonic_ns();
    if (now_ns - then_ns < GTRT_OVERDUE_NS)
        return;
    pthread_mutex_lock(&lock);
    if (newest_id > REMEMBERED)
        first_id = GREATER(first_id, newest_id - REMEMBERED);
    first_id = name_oldest(first_id, newest_then);
    newest_then = newest_id;
    then_ns = now_ns;
    pthread_mutex_unlock(&lock);
}
