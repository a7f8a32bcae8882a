#include "runtime/in_flight.h"

#include "base/clock.h"

#include <errno.h>
#include <stdatomic.h>

enum { EPOCHS = 64 }; /* a bit for each in `closed` */
_Static_assert(API_COUNT *EPOCHS <= 1 << GTRT_TICKET_BITS, "a ticket is an API and an epoch");

#define DRAIN_PAUSE_NS (200 * MICROSECOND_NS)

/* By ticket. */
static _Alignas(CACHE_LINE_BYTES) _Atomic uint32_t counts[API_COUNT * EPOCHS];

static _Atomic uint32_t open_epochs[API_COUNT];

static struct epochs {
    /* Whoever sets this has the rest. Nobody waits for it: the holder does the same work. */
    atomic_flag is_advancing;
    uint64_t closed;
    int64_t opened_at[EPOCHS];
    _Atomic int64_t settled, reported; /* the watermark as found, and as in the tape */
} epochs_of[API_COUNT];

uint32_t gtrt_in_flight_add(enum api api)
{
    for (;;) {
        uint32_t epoch = open_epochs[api], ticket = api * EPOCHS + epoch;
        counts[ticket]++;
        /* If it was closed meanwhile, it may have been seen empty. */
        if (LIKELY(open_epochs[api] == epoch))
            return ticket;
        counts[ticket]--;
    }
}

void gtrt_in_flight_share(uint32_t ticket)
{
    counts[ticket]++;
}

void gtrt_in_flight_remove(uint32_t ticket, uint32_t count)
{
    counts[ticket] -= count;
}

/* Opens another epoch if one is free, frees those that are empty, and returns the watermark. */
static int64_t advance(enum api api)
{
    struct epochs *epochs = &epochs_of[api];
    if (atomic_flag_test_and_set_explicit(&epochs->is_advancing, memory_order_acquire))
        return epochs->settled;
    uint64_t taken = epochs->closed | UINT64_C(1) << open_epochs[api];
    if (~taken) {
        uint32_t next = (uint32_t)__builtin_ctzll(~taken);
        epochs->opened_at[next] = gtrt_now();
        epochs->closed = taken;
        open_epochs[api] = next;
    }
    int64_t settled = epochs->opened_at[open_epochs[api]];
    for (uint64_t left = epochs->closed; left; left &= left - 1) {
        uint32_t epoch = (uint32_t)__builtin_ctzll(left);
        if (counts[api * EPOCHS + epoch])
            settled = LESSER(settled, epochs->opened_at[epoch]);
        else
            epochs->closed &= ~(UINT64_C(1) << epoch);
    }
    atomic_store_explicit(&epochs->settled, settled, memory_order_release);
    atomic_flag_clear_explicit(&epochs->is_advancing, memory_order_release);
    return settled;
}

static void report_watermark(enum api api, int64_t time)
{
    _Atomic int64_t *reported = &epochs_of[api].reported;
    if (time > *reported && gtrt_report(RECORD(watermark, .api = api, .time = time)))
        atomic_store_explicit(reported, time, memory_order_relaxed);
}

void gtrt_in_flight_report(enum api api)
{
    report_watermark(api, advance(api));
}

bool gtrt_in_flight_drain(enum api api, int64_t deadline_ns, void (*collect)(void))
{
    int saved_errno = errno;
    int64_t asked = gtrt_now(), settled;
    advance(api); /* so that later work is counted apart */
    for (collect(); (settled = advance(api)) < asked && clock_monotonic_ns() < deadline_ns;
         collect())
        clock_sleep_ns(DRAIN_PAUSE_NS);
    report_watermark(api, settled);
    errno = saved_errno;
    return settled >= asked;
}

bool gtrt_oldest_is_overdue(struct gtrt_oldest *oldest, uint64_t launch)
{
    int64_t now_ns = clock_monotonic_ns();
    if (oldest->launch != launch)
        *oldest = (struct gtrt_oldest){launch, now_ns + GTRT_OVERDUE_NS};
    if (!launch || now_ns < oldest->overdue_at_ns)
        return false;
    oldest->overdue_at_ns = INT64_MAX;
    return true;
}
