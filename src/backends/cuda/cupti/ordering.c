#include "ordering.h"

#include "base/macros.h"
#include "runtime/dependencies.h"

#include <stdatomic.h>

/* While there are none, no stream need be asked whether it is captured. */
static _Atomic int open_captures;

static bool is_captured(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return stream && stream != CU_STREAM_LEGACY &&
           (driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

/* Asking a captured stream for its flags might spoil the capture. It is noted again afterwards. */
void ordering_note_stream(uint32_t queue, CUstream stream)
{
    unsigned flags = 0;
    if (gtrt_queue_has_order(queue))
        return;
    if (!stream || stream == CU_STREAM_LEGACY)
        gtrt_queue_order(queue, ORDER_LEGACY);
    else if (stream == CU_STREAM_PER_THREAD ||
             (!is_captured(stream) && driver.cuStreamGetFlags(stream, &flags) == CUDA_SUCCESS))
        gtrt_queue_order(queue, flags & CU_STREAM_NON_BLOCKING ? ORDER_IN_TURN : ORDER_BLOCKING);
}

/* A capture that has gone wrong ends with an error too. */
void ordering_note_capture(enum call_role role, bool has_succeeded)
{
    int open = open_captures;
    if (role == ROLE_CAPTURE_BEGIN)
        open_captures += has_succeeded;
    else
        while (open && !atomic_compare_exchange_weak(&open_captures, &open, open - 1))
            continue;
}

static uint64_t word_at(const CUpti_CallbackData *call, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)call->functionParams + offset, sizeof word);
    return word;
}

static bool goes_into_graph(const struct call_entry *entry, const CUpti_CallbackData *call)
{
    if (LIKELY(!open_captures) || entry->stream_source != STREAM_ARGUMENT)
        return false;
    CUstream stream = (CUstream)word_at(call, entry->stream_at);
    return is_captured(!stream && entry->call.per_thread ? CU_STREAM_PER_THREAD : stream);
}

static void await_context(const struct call_entry *entry, const CUpti_CallbackData *call,
                          int64_t since)
{
    CUcontext given = *entry->call.arguments ? (CUcontext)word_at(call, 0) : NULL;
    uint32_t number;
    if (cupti.cuptiGetContextId(given ? given : call->context, &number) == CUPTI_SUCCESS)
        gtrt_await_context(since, 0, number);
}

/* An event is a call's first argument, or follows its stream. */
bool ordering_note_call(const struct call_entry *entry, const CUpti_CallbackData *call,
                        uint32_t queue, int64_t since)
{
    bool captured = goes_into_graph(entry, call);
    enum call_role role = entry->call.role;
    if (role == ROLE_EVENT_RECORD)
        gtrt_event_set(word_at(call, 0), gtrt_queue_point(captured ? 0 : queue));
    else if (role == ROLE_QUEUE_WAIT && !captured)
        gtrt_await(WAITER_QUEUE, queue, since, gtrt_event_point(word_at(call, sizeof(CUstream))));
    else if (role == ROLE_HOLD && !captured)
        gtrt_await(WAITER_QUEUE, queue, gtrt_now(), (struct gtrt_point){AWAITS_UNKNOWN});
    else if (*entry->call.arguments == 'e')
        gtrt_await(WAITER_CALL, 0, since, gtrt_event_point(word_at(call, 0)));
    else if (entry->stream_source == STREAM_NONE)
        await_context(entry, call, since);
    return captured;
}
