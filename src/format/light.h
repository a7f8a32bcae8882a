/* What a back end that times only some work tells the collector: see events/light.def. */
#ifndef GPUTAPE_FORMAT_LIGHT_H
#define GPUTAPE_FORMAT_LIGHT_H

#include <stdint.h>

enum { LIMIT_PLANNED_NODES = 1 << 20 };

/* Of the clock of queues whose work is placed. A device's own is this plus one plus its ordinal. */
enum { PLACED_CLOCK_KEY = 1 };

/* What `dependency` records, which the collector also places work by, do not say. */
enum queue_fact {
    FACT_HELD,       /* its later work waits for the legacy stream's order, or work from a pause */
    FACT_QUEUE_DONE, /* a thread's wait for the whole queue has returned */
    FACT_FOUND_DONE, /* a look at the queue found it empty */
    FACT_UNWATCHED,  /* nobody can look at the queue, so its work is taken to finish */
    FACT_FAILED,     /* the device has failed, and its work will never be heard of */
    FACT_FLUSHED,    /* of all queues: what is known is wanted now */
};

enum timing_flag {
    TIMING_ROUGH = 1 << 0, /* the host's delay may be part of it */
    TIMING_NODES = 1 << 1, /* each node was timed, which made the replay longer */
};

static inline uint64_t planned_node_id(uint64_t graph, uint32_t position)
{
    return graph + position + 1;
}

#endif
