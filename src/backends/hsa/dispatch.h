/* One kernel's way through a queue, and the clients that may surround it with packets.
 *
 * The kernel gets a pooled signal of ours, which interrupts nobody and is looked at later. If the
 * program gave it a signal, a barrier packet right behind drops that one: on the GPU, in order, and
 * with no trip through the host. */
#ifndef GPUTAPE_BACKENDS_HSA_DISPATCH_H
#define GPUTAPE_BACKENDS_HSA_DISPATCH_H

#include "backends/hsa/rocr.h"
#include "backends/rocm/kernels.h"

enum { CLIENT_LIMIT = 4 };

struct queue;
struct dispatch;

/* The packets, and whatever they point to, are the client's, and must last until `complete`. */
struct addition {
    const struct rocr_packet *before, *after;
    uint32_t before_count, after_count;
    void *state;
};

/* Clients nest in the order of their joining: the last one's packets are next to the kernel. */
struct client {
    /* On the launching thread, if `launch` is not 0. False if it has no interest in this one. */
    bool (*enqueue)(struct dispatch *dispatch, struct addition *addition);
    /* When the last packet has ended, just before the operation is reported on the same thread.
     * Without `has_run`, no operation follows. */
    void (*complete)(struct dispatch *dispatch, const struct addition *addition, bool has_run);
    const int *demand; /* if not NULL, it is asked only while this is not 0 */
};

struct dispatch {
    struct dispatch *next;
    struct queue *queue;
    struct rocr_packet packet; /* as the program wrote it */
    struct rocm_work work;
    uint64_t launch;
    uint32_t flags;  /* enum operation_flag */
    uint32_t ticket; /* of work in flight */

    rocr_signal ended;     /* the kernel's */
    rocr_signal all_ended; /* that of the packets after it */
    bool has_after;
    bool keeps_times;  /* for the program, which will ask its own signal for them */
    bool is_awaited;   /* a barrier behind it waits on `ended` */
    uint64_t position; /* how many packets the queue had been given, these included */

    uint32_t packet_limit;
    uint32_t interested;                     /* a bit for each client */
    struct addition additions[CLIENT_LIMIT]; /* by client */
};

/* Only before the first queue exists. */
void dispatch_add_client(const struct client *client);
void dispatch_remove_clients(void);

/* NULL, and counted, if memory or signals are short. `launch` and `ticket` come from the caller. */
struct dispatch *dispatch_prepare(struct queue *queue, const struct rocr_packet *packet,
                                  uint64_t launch, uint32_t ticket);

/* Returns how many packets it wrote: at most `packet_limit`. `kernel` may have passed through
 * another tool since it was prepared. */
size_t dispatch_expand(struct dispatch *dispatch, const struct rocr_packet *kernel,
                       struct rocr_packet *out);

bool dispatch_has_ended(const struct dispatch *dispatch);

/* One of these ends every prepared dispatch. It can then be used again, or freed. */
void dispatch_report(struct dispatch *dispatch);
void dispatch_abandon(struct dispatch *dispatch);

void dispatch_free(struct dispatch *dispatch);

#endif
