#include "backends/hsa/dispatch.h"

#include "backends/hsa/queues.h"
#include "backends/hsa/signal_times.h"
#include "runtime/in_flight.h"

#include <stdlib.h>
#include <string.h>

static const struct client *clients[CLIENT_LIMIT];
static unsigned client_count;

void dispatch_add_client(const struct client *client)
{
    if (client_count < CLIENT_LIMIT)
        clients[client_count++] = client;
}

void dispatch_remove_clients(void)
{
    client_count = 0;
}

void dispatch_free(struct dispatch *dispatch)
{
    if (dispatch->ended)
        rocr.signal_destroy(dispatch->ended);
    if (dispatch->all_ended)
        rocr.signal_destroy(dispatch->all_ended);
    free(dispatch);
}

static struct dispatch *create(struct queue *queue)
{
    struct dispatch *dispatch = calloc(1, sizeof *dispatch);
    if (!dispatch)
        return NULL;
    dispatch->queue = queue;
    dispatch->ended = signal_new_quiet(queue->agent->handle);
    if (dispatch->ended)
        return dispatch;
    dispatch_free(dispatch);
    return NULL;
}

static void ask_clients(struct dispatch *dispatch)
{
    for (unsigned i = 0; i < client_count; i++) {
        if (clients[i]->demand && !__atomic_load_n(clients[i]->demand, __ATOMIC_ACQUIRE))
            continue;
        if (!dispatch->all_ended &&
            !(dispatch->all_ended = signal_new_quiet(dispatch->queue->agent->handle))) {
            gtrt_count("kernels hidden from counters and tools, for want of a signal", 1);
            return;
        }
        struct addition *addition = &dispatch->additions[i];
        *addition = (struct addition){0};
        if (!clients[i]->enqueue(dispatch, addition))
            continue;
        dispatch->interested |= 1u << i;
        dispatch->packet_limit += addition->before_count + addition->after_count;
        dispatch->has_after |= addition->after_count > 0;
    }
    if (dispatch->has_after) {
        rocr.signal_silent_store_screlease(dispatch->all_ended, 1);
        dispatch->packet_limit++;
    }
}

struct dispatch *dispatch_prepare(struct queue *queue, const struct rocr_packet *packet,
                                  uint64_t launch, uint32_t ticket)
{
    struct dispatch *dispatch = queue_take_spare(queue);
    if (!dispatch && !(dispatch = create(queue))) {
        gtrt_lose("kernels that got no signal", 1);
        gtrt_in_flight_remove(ticket, 1);
        return NULL;
    }
    struct rocm_shape shape = {
        .private_bytes = packet->private_bytes,
        .group_bytes = packet->group_bytes,
        .group = {packet->group[0], packet->group[1], packet->group[2]},
        .grid = {packet->grid[0], packet->grid[1], packet->grid[2]},
    };
    dispatch->packet = *packet;
    dispatch->work = rocm_kernel_work(packet->kernel_object, &shape);
    dispatch->launch = launch;
    dispatch->ticket = ticket;
    dispatch->flags = dispatch->interested = 0;
    dispatch->has_after = dispatch->is_awaited = dispatch->keeps_times = false;
    dispatch->packet_limit = 2;
    *signal_ticks(dispatch->ended) = (struct rocr_time){0};
    rocr.signal_silent_store_screlease(dispatch->ended, 1);
    ask_clients(dispatch);
    return dispatch;
}

/* The first of them waits for all that came earlier. */
static struct rocr_packet *append(struct rocr_packet *out, const struct rocr_packet *packets,
                                  uint32_t count)
{
    if (count) {
        memcpy(out, packets, count * sizeof *out);
        out->header |= PACKET_IN_ORDER;
    }
    return out + count;
}

size_t dispatch_expand(struct dispatch *dispatch, const struct rocr_packet *kernel,
                       struct rocr_packet *out)
{
    struct rocr_packet *first = out;
    const struct addition *additions = dispatch->additions;
    rocr_signal programs = dispatch->packet.completion = kernel->completion;
    for (unsigned i = 0; i < client_count; i++)
        if (dispatch->interested >> i & 1)
            out = append(out, additions[i].before, additions[i].before_count);
    uint16_t header = kernel->header | (out > first ? PACKET_IN_ORDER : 0);
    *out = *kernel;
    out->header = header;
    out++->completion = dispatch->ended;
    for (unsigned i = client_count; i-- > 0;)
        if (dispatch->interested >> i & 1)
            out = append(out, additions[i].after, additions[i].after_count);
    if (dispatch->has_after)
        packet_write_barrier(out++, 0, dispatch->all_ended);
    if (!programs)
        return (size_t)(out - first);

    /* A kernel that may overtake earlier ones must not have its signal wait for them. */
    dispatch->is_awaited = !(header & PACKET_IN_ORDER) && !dispatch->has_after;
    packet_write_barrier(out, dispatch->is_awaited ? dispatch->ended : 0, programs);
    if (dispatch->is_awaited)
        out->header = PACKET_BARRIER;
    dispatch->keeps_times = dispatch->queue->program_reads_times;
    if (dispatch->keeps_times)
        signal_times_replace(programs, dispatch->ended);
    else
        signal_times_forget(programs);
    return (size_t)(out + 1 - first);
}

bool dispatch_has_ended(const struct dispatch *dispatch)
{
    return signal_has_dropped(dispatch->has_after ? dispatch->all_ended : dispatch->ended);
}

static void conclude(struct dispatch *dispatch, struct rocr_time time, bool has_run)
{
    if (dispatch->keeps_times)
        signal_times_settle(dispatch->packet.completion, dispatch->ended, time);
    for (unsigned i = 0; i < client_count; i++)
        if (dispatch->interested >> i & 1)
            clients[i]->complete(dispatch, &dispatch->additions[i], has_run);
}

void dispatch_report(struct dispatch *dispatch)
{
    const struct queue *queue = dispatch->queue;
    struct rocr_time time = {0};
    /* The runtime would convert ticks that were never written as readily as any. */
    const struct rocr_time *ticks = signal_ticks(dispatch->ended);
    if (ticks->start && ticks->end)
        rocr.amd_profiling_get_dispatch_time(queue->agent->handle, dispatch->ended, &time);
    conclude(dispatch, time, true);
    rocm_report((struct operation_record){.work = dispatch->work.id,
                                          .launch = dispatch->launch,
                                          .queue = queue->id,
                                          .flags = dispatch->flags},
                rocr_interval(time));
    gtrt_in_flight_remove(dispatch->ticket, 1);
}

void dispatch_abandon(struct dispatch *dispatch)
{
    conclude(dispatch, (struct rocr_time){0}, false);
    gtrt_in_flight_remove(dispatch->ticket, 1);
}
