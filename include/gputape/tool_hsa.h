/* What a tool can see and do on an HSA queue: the dispatch's own packet, and packets of the tool's
 * before and after it. This needs the HSA route, which is the default.
 *
 * It includes none of ROCm's headers, and can be used with or without them. */
#ifndef GPUTAPE_TOOL_HSA_H
#define GPUTAPE_TOOL_HSA_H

#include "tool.h"

#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For each side of a dispatch: of one tool, and of all together. */
#define GPUTAPE_HSA_PACKET_LIMIT 16
#define GPUTAPE_HSA_ALL_PACKETS_LIMIT 64

struct hsa_queue_s;
struct hsa_kernel_dispatch_packet_s;

/* AQL packets of 64 bytes, with their headers. They are copied when `enqueue` returns, but this
 * struct and all that the packets point to must last until `complete` gives it back.
 *
 * The first packet of each side, and the kernel, wait for all that came before them. The program's
 * own signal drops after the last. Tools nest: the first to be called is outermost. */
struct gputape_hsa_packets {
    uint32_t size;
    uint32_t before_count, after_count;
    /* Set by gputape if none was run: there were too many, or one's type was invalid. */
    uint32_t refused;
    const void *before, *after;
};

struct gputape_hsa_dispatch {
    uint32_t size;
    uint64_t agent; /* the handle in an hsa_agent_t */
    const struct hsa_queue_s *queue;
    const struct hsa_kernel_dispatch_packet_s *packet;
    /* The runtime's CoreApiTable and AmdExtTable as they were before gputape. What is called
     * through them is not recorded. They last as long as the process. */
    const void *core_table, *amd_table;

    /* NULL, until the tool sets it. */
    struct gputape_hsa_packets *packets;
};

/* In `enqueue`. NULL for a dispatch of another API or route. */
static inline struct gputape_hsa_dispatch *
gputape_hsa_dispatch_of(const struct gputape_dispatch *dispatch)
{
    return strcmp(dispatch->api, "hsa") == 0 ? (struct gputape_hsa_dispatch *)dispatch->native
                                             : NULL;
}

/* In `complete`: the packets that `enqueue` gave, or NULL. All have ended, unless the operation is
 * GPUTAPE_OPERATION_FORGOTTEN: the GPU may then still use what they point to. */
static inline struct gputape_hsa_packets *
gputape_hsa_packets_of(const struct gputape_operation *operation)
{
    return strcmp(operation->api, "hsa") == 0 ? (struct gputape_hsa_packets *)operation->native
                                              : NULL;
}

#ifdef __cplusplus
}
#endif

#endif
