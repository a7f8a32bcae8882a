#include "backends/hsa/ordering.h"

#include "base/macros.h"

#include <string.h>

void ordering_promise(rocr_signal signal, struct gtrt_point point)
{
    if (!signal)
        return;
    gtrt_event_set(signal, point);
    gtrt_release_waiters(signal, 0, point);
}

/* Any other value makes it ready for work that is yet to come. */
void ordering_note_store(rocr_signal signal, int64_t value)
{
    int64_t now = gtrt_now();
    gtrt_event_set(signal, (struct gtrt_point){value ? AWAITS_UNKNOWN : AWAITS_NOTHING, 0, now});
    if (!value)
        gtrt_release_waiters(signal, 0, (struct gtrt_point){AWAITS_HOST, 0, now});
}

static void await_on_device(enum waiter waiter, uint32_t queue, int64_t since, rocr_signal signal)
{
    struct gtrt_point point = gtrt_event_point(signal);
    if (point.awaits == AWAITS_UNKNOWN && rocr.signal_load_scacquire(signal))
        gtrt_await_later(waiter, queue, since, signal, 0);
    else if (point.awaits != AWAITS_UNKNOWN && point.queue != queue)
        gtrt_await(waiter, queue, since, point);
}

void ordering_await(enum waiter waiter, uint32_t queue, int64_t since, const rocr_signal *signals,
                    uint32_t count)
{
    for (uint32_t i = 0; signals && i < count; i++) {
        if (signals[i] && waiter == WAITER_CALL)
            gtrt_await(waiter, 0, since, gtrt_event_point(signals[i]));
        else if (signals[i])
            await_on_device(waiter, queue, since, signals[i]);
    }
}

/* AMD's barrier for a value has its one signal where the standard ones have their first. */
void ordering_note_packet(uint32_t queue, const struct rocr_packet *packet)
{
    struct rocr_barrier barrier;
    memcpy(&barrier, packet, sizeof barrier);
    unsigned type = packet_type(barrier.header);
    bool is_for_value = type == PACKET_VENDOR && (packet->setup & 0xff) == VENDOR_FORMAT_BARRIER;
    if (type == PACKET_BARRIER || is_for_value)
        ordering_await(WAITER_QUEUE, queue, gtrt_now(), barrier.awaited,
                       is_for_value ? 1 : COUNT_OF(barrier.awaited));
    else if (type == PACKET_BARRIER_OR)
        gtrt_await(WAITER_QUEUE, queue, gtrt_now(), (struct gtrt_point){AWAITS_UNKNOWN});
    ordering_promise(barrier.completion, gtrt_queue_point(queue));
}
