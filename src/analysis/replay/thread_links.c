/* Links each call to the one that the host made before it.
 *
 * No tape says when one thread wakes another. But threads that hand work to and fro, as autograd's
 * does, never call at the same time, and so their calls make one strand. A thread that launches
 * little beside a busier one is taken to work when that one asks. Any other goes at its own pace.
 */
#include "analysis/replay/replay.h"

/* Threads take turns if fewer than one in so many of the lesser's calls meet one of the other's. */
enum { CALLS_AN_OVERLAP = 50, LAUNCHES_A_HELPERS = 4 };

struct thread_use {
    uint32_t calls, launches, overlaps;
    uint32_t last; /* of its strand, from 1 */
    int64_t until_ns;
};

struct threads {
    VECTOR(struct thread_use) by_thread;
    VECTOR(uint32_t) busiest_by_process;
};

static uint32_t busiest_beside(const struct threads *threads, const struct kept_call *call)
{
    return threads->busiest_by_process.items[call->thread->process->index];
}

static void count_calls(struct threads *threads, const struct kept_stretch *stretch)
{
    VECTOR_EACH (call, &stretch->calls) {
        struct thread_use *use = VECTOR_AT(&threads->by_thread, call->thread->index);
        uint32_t *busiest = VECTOR_AT(&threads->busiest_by_process, call->thread->process->index);
        use->calls++;
        use->launches += call->launch_id != 0;
        use->until_ns = INT64_MIN;
        if (!*busiest || use->launches > threads->by_thread.items[*busiest].launches)
            *busiest = call->thread->index;
    }
}

/* Of each thread with its process's busiest: once forwards for who starts inside that one's calls,
 * and once backwards for whose calls that one starts inside. */
static void count_overlaps(struct threads *threads, const struct kept_stretch *stretch)
{
    struct thread_use *uses = threads->by_thread.items;
    VECTOR_EACH (call, &stretch->calls) {
        struct thread_use *use = &uses[call->thread->index];
        struct thread_use *busiest = &uses[busiest_beside(threads, call)];
        use->overlaps += use != busiest && call->start_ns < busiest->until_ns;
        use->until_ns = call->end_ns;
    }
    VECTOR_EACH (use, &threads->by_thread)
        use->until_ns = INT64_MAX;
    for (size_t i = stretch->calls.count; i-- > 0;) {
        const struct kept_call *call = &stretch->calls.items[i];
        struct thread_use *use = &uses[call->thread->index];
        struct thread_use *busiest = &uses[busiest_beside(threads, call)];
        use->overlaps += use != busiest && call->end_ns > busiest->until_ns;
        use->until_ns = call->start_ns;
    }
}

/* The busiest thread's last call that ended after `previous` and before this one began. */
static uint32_t asking_call(const struct replay *replay, uint32_t asker, uint32_t previous,
                            uint32_t call)
{
    const struct kept_call *calls = replay->stretch->calls.items;
    if (asker != NONE && calls[asker].end_ns > calls[call].start_ns)
        asker = replay->calls[asker].previous;
    bool is_between = asker != NONE && calls[asker].end_ns <= calls[call].start_ns &&
                      (previous == NONE || calls[asker].end_ns > calls[previous].end_ns);
    return is_between ? asker : NONE;
}

void link_threads(struct replay *replay)
{
    struct threads threads = {0};
    count_calls(&threads, replay->stretch);
    count_overlaps(&threads, replay->stretch);
    for (uint32_t i = 0; i < replay->stretch->calls.count; i++) {
        const struct kept_call *call = &replay->stretch->calls.items[i];
        struct thread_use *use = &threads.by_thread.items[call->thread->index];
        struct thread_use *busiest = &threads.by_thread.items[busiest_beside(&threads, call)];
        bool takes_turns = use->launches && use->overlaps * CALLS_AN_OVERLAP < use->calls;
        struct thread_use *strand = takes_turns ? busiest : use;
        uint32_t previous = strand->last - 1, asker = NONE;
        if (strand != busiest && use->launches * LAUNCHES_A_HELPERS < busiest->launches)
            asker = asking_call(replay, busiest->last - 1, previous, i);
        if (asker != NONE) {
            graph_link(&replay->graph, call_end(previous), call_start(i), EDGE_JOIN, false);
            replay->unknowns[UNKNOWN_HAND_OVER] += use->launches != 0;
            previous = asker;
        }
        graph_link(&replay->graph, call_end(previous), call_start(i), EDGE_HOST, asker != NONE);
        replay->calls[i].previous = previous;
        replay->calls[i].strand = (uint32_t)(strand - threads.by_thread.items);
        replay->calls[i].in_launching_strand = strand->launches;
        strand->last = i + 1;
    }
    VECTOR_FREE(&threads.by_thread);
    VECTOR_FREE(&threads.busiest_by_process);
}
