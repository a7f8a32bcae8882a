/* Launches and other calls into an API. */
#include "runtime/polls.h"
#include "runtime/threads.h"

uint64_t gtrt_launch_id(void)
{
    static _Atomic uint64_t last;
    return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

static inline int64_t begin_call(enum api api, uint32_t name, enum call_kind kind, uint64_t launch,
                                 const uint32_t *given_stack)
{
    bool wanted = given_stack || LIKELY(LOAD(this_process.recording)) || gtrt_recording();
    uint32_t stack = given_stack ? *given_stack : wanted ? gtrt_stack() : 0, epoch;
    struct thread *thread = thread_enter(wanted ? RECORD_call_begin : 0, &epoch);
    int64_t time = ticks_now();
    if (UNLIKELY(!thread))
        return time;
    if (UNLIKELY(thread->is_polling))
        polls_give_up(thread);
    uint32_t depth = ++thread->call_depth;
    if (LIKELY(depth <= LIMIT_CALL_DEPTH)) {
        if (wanted && HOST_APPEND(thread, call_begin, .name = name, .time = time, .launch = launch,
                                  .stack = stack, .api = api, .kind = kind, .depth = depth))
            thread->recorded_calls |= UINT32_C(1) << depth;
    } else if (wanted) {
        count_drop(RECORD_call_begin);
    }
    thread_leave(thread, epoch);
    if (gtrt_has_tools() && launch && depth <= LIMIT_CALL_DEPTH)
        tools_launch_begin(thread, api, name, launch);
    return time;
}

int64_t gtrt_launch_begin(enum api api, uint32_t name, uint64_t launch)
{
    return begin_call(api, name, CALL_LAUNCH, launch, NULL);
}

int64_t gtrt_launch_begin_at(enum api api, uint32_t name, uint64_t launch, uint32_t stack)
{
    return begin_call(api, name, CALL_LAUNCH, launch, &stack);
}

int64_t gtrt_call_begin(enum api api, uint32_t name, enum call_kind kind)
{
    return begin_call(api, name, kind, 0, NULL);
}

int64_t gtrt_call_end(uint32_t queue, uint32_t operations, uint32_t call_flags)
{
    int64_t time = ticks_now();
    uint32_t epoch;
    struct thread *thread = thread_enter(0, &epoch);
    if (UNLIKELY(!thread))
        return time;
    if (LIKELY(thread_call_is_recorded(thread))) {
        thread->recorded_calls &= ~(UINT32_C(1) << thread->call_depth);
        HOST_APPEND(thread, call_end, .depth = thread->call_depth, .time = time, .queue = queue,
                    .operations = operations, .flags = call_flags);
    }
    uint32_t depth = thread->call_depth;
    thread->call_depth -= depth > 0;
    thread_leave(thread, epoch);
    if (gtrt_has_tools() && depth <= LIMIT_CALL_DEPTH)
        tools_call_end(thread, depth, operations);
    return time;
}
