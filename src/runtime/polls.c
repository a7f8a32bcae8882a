#include "runtime/polls.h"

#include "runtime/threads.h"

/* Between two queries, a loop takes less than the first of these, or else mostly rests. Waking up
 * takes less than the second. Watchdogs that ask in the background rest longer than the third. */
#define LONGEST_TURN_NS (30 * MICROSECOND_NS)
#define LONGEST_WAKING_NS (200 * MICROSECOND_NS)
#define LONGEST_REST_NS (50 * MILLISECOND_NS)
/* An interrupt looks like work, so a loop may have short stretches of that, up to a fifth. */
#define LONGEST_HICCUP_NS MILLISECOND_NS
/* Libraries often ask twice in a row. It is less likely to be a loop if it got no answer. */
#define SHORTEST_LOOP_NS (10 * MICROSECOND_NS)
#define SHORTEST_LOOP_IN_VAIN_NS (100 * MICROSECOND_NS)
/* A reader puts a call in order only if it is written about when it ends. */
#define LATEST_WRITING_NS (10 * MILLISECOND_NS)

enum { SURE_REPEATS = 4 };

struct loop {
    enum api api;
    uint32_t name, stack;
    uint64_t subjects[2]; /* the first and the latest that were not done */
    uint64_t repeats;     /* queries of those */
    const char *lane;     /* where the thread's next record would have gone then */
    int64_t began, last;  /* as gtrt_now() */
    int64_t began_ns, last_ns, waited_ns, worked_ns;
    int64_t cpu_ns; /* the thread's by the last query, if it has spun since it was read; or 0 */
};

static _Thread_local struct loop loop;
/* Reading the CPU time is a system call, which is spared a thread whose queries come singly. */
static _Thread_local bool asks_singly;

static int64_t thread_cpu_ns(void)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static bool is_awaited(uint64_t subject)
{
    return subject == loop.subjects[0] || subject == loop.subjects[1];
}

static void begin_loop(struct thread *thread, enum api api, uint32_t name, uint64_t subject,
                       int64_t now_ns)
{
    int64_t now = ticks_now();
    loop = (struct loop){api,
                         name,
                         .subjects = {subject, subject},
                         .lane = thread->lanes[LANE_HOST].next,
                         .began = now,
                         .last = now,
                         .began_ns = now_ns,
                         .last_ns = now_ns,
                         .cpu_ns = asks_singly ? 0 : thread_cpu_ns()};
    thread->is_polling = true;
}

/* Whether the thread has done nothing else since its last query. */
static bool loop_goes_on(const struct thread *thread, int64_t now_ns)
{
    int64_t pause_ns = now_ns - loop.last_ns, before_ns = loop.cpu_ns;
    if (loop.lane != thread->lanes[LANE_HOST].next || pause_ns > LONGEST_REST_NS)
        return false;
    if (pause_ns <= LONGEST_TURN_NS) {
        loop.cpu_ns += before_ns ? pause_ns : 0;
        loop.waited_ns += pause_ns;
        return true;
    }
    loop.cpu_ns = thread_cpu_ns();
    int64_t worked_ns = loop.cpu_ns - before_ns;
    if (!before_ns || worked_ns > LONGEST_HICCUP_NS)
        return false;
    bool has_rested =
        worked_ns <= GREATER(LONGEST_TURN_NS, LESSER(pause_ns / 2, LONGEST_WAKING_NS));
    if (has_rested)
        loop.waited_ns += pause_ns;
    else
        loop.worked_ns += worked_ns;
    return loop.worked_ns * 4 <= loop.waited_ns;
}

static bool append_beginning(struct thread *thread)
{
    return HOST_APPEND(thread, call_begin, .name = loop.name, .time = loop.began,
                       .stack = loop.stack, .api = loop.api, .kind = CALL_WAIT, .depth = 1);
}

void polls_give_up(struct thread *thread)
{
    thread->is_polling = false;
    asks_singly = !loop.repeats;
    if (loop.repeats > 1 && loop.last_ns - loop.began_ns >= SHORTEST_LOOP_IN_VAIN_NS &&
        loop.lane == thread->lanes[LANE_HOST].next &&
        gtrt_monotonic_ns() - loop.last_ns <= LATEST_WRITING_NS && append_beginning(thread))
        HOST_APPEND(thread, call_end, .depth = 1, .time = loop.last);
}

static bool end_loop(struct thread *thread)
{
    thread->is_polling = false;
    if (loop.repeats < SURE_REPEATS && loop.last_ns - loop.began_ns < SHORTEST_LOOP_NS)
        return false;
    thread->call_depth = 1;
    thread->recorded_calls |= (uint32_t)append_beginning(thread) << 1;
    return true;
}

static bool take_answer(struct thread *thread, enum api api, uint32_t name, uint64_t subject,
                        bool is_done)
{
    int64_t now_ns = gtrt_monotonic_ns();
    if (thread->is_polling && !loop_goes_on(thread, now_ns)) {
        polls_give_up(thread);
        asks_singly = false;
    }
    if (!thread->is_polling) {
        if (!is_done)
            begin_loop(thread, api, name, subject, now_ns);
        return false;
    }
    loop.last = ticks_now();
    loop.last_ns = now_ns;
    loop.repeats += is_awaited(subject);
    if (!is_done)
        loop.subjects[1] = subject;
    return is_done && is_awaited(subject) && end_loop(thread);
}

int64_t gtrt_poll_answered(enum api api, uint32_t name, uint64_t subject, bool is_done)
{
    const struct thread *known = this_thread;
    bool is_polling = known && known->is_polling;
    if ((is_done && !is_polling) || (known && known->call_depth) || !gtrt_recording())
        return 0;
    if (is_polling && !loop.repeats && is_awaited(subject))
        loop.stack = gtrt_stack();
    uint32_t epoch;
    struct thread *thread = thread_enter(0, &epoch);
    if (!thread)
        return 0;
    bool has_ended = take_answer(thread, api, name, subject, is_done);
    thread_leave(thread, epoch);
    return has_ended ? loop.began : 0;
}
