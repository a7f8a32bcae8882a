/* Work in flight: what an API has launched and not yet reported. From this count alone the runtime
 * makes the API's watermarks and its flushes, in constant memory.
 *
 * A back end sets `counts_in_flight` in its struct gtrt_backend, and for each piece of work:
 *
 *     ticket = gtrt_in_flight_add(api);      before gtrt_launch_begin() takes the launch's time
 *     ...                                    it keeps the ticket with the work
 *     gtrt_in_flight_remove(ticket, 1);      once it has reported the work, or given it up
 *
 * Time is cut into epochs, one for each watermark, and a ticket names the epoch that counts the
 * work. An epoch is
 *     open     new work is counted here. Exactly one is open.
 *     closed   its count only falls, but for shares of a ticket that is still held
 *     free     it was seen closed with a count of 0, and may be opened again
 *
 * No work in an epoch was launched before that was opened. So every launch before the opening of
 * the oldest epoch that is not free has reported, and that time is the watermark. While none is
 * free the open one stays open, which only makes watermarks coarser. Work that never reports holds
 * the watermark for good, and fails every flush; readers wait for it only so long.
 *
 * Adding and removing take no lock. Tickets outlast recordings, and a forked child inherits the
 * counts along with the back end's own lists. */
#ifndef GPUTAPE_RUNTIME_IN_FLIGHT_H
#define GPUTAPE_RUNTIME_IN_FLIGHT_H

#include "runtime/runtime.h"

/* A ticket fits in so many bits, and is never 0. */
enum { GTRT_TICKET_BITS = 12 };

GTRT_EXPORT uint32_t gtrt_in_flight_add(enum api api);

/* One more piece of work under a ticket that the caller still holds. */
GTRT_EXPORT void gtrt_in_flight_share(uint32_t ticket);

/* Neighbours mostly have equal tickets, and can be removed together. */
GTRT_EXPORT void gtrt_in_flight_remove(uint32_t ticket, uint32_t count);

/* Reports the API's watermark, if that has moved. The runtime does so after each `poll`. */
GTRT_EXPORT void gtrt_in_flight_report(enum api api);

/* Calls `collect` until all work added so far is removed, which it returns, or until a deadline of
 * gtrt_monotonic_ns(). Then it reports the watermark. With `poll`, this is the default `flush`. */
GTRT_EXPORT bool gtrt_in_flight_drain(enum api api, int64_t deadline_ns, void (*collect)(void));

/* ---- Work that may never report ---- */

/* What has been a queue's oldest work for so long is named in the tape by a `pending` record. */
#define GTRT_OVERDUE_NS INT64_C(250000000)

/* Follows the oldest work of one queue from poll to poll. It starts zeroed, and its owner locks. */
struct gtrt_oldest {
    uint64_t launch;
    int64_t overdue_at_ns;
};

/* True, once, when this launch has been the oldest for GTRT_OVERDUE_NS. Never for a launch of 0. */
GTRT_EXPORT bool gtrt_oldest_is_overdue(struct gtrt_oldest *oldest, uint64_t launch);

#endif
