/* What a back end that times only some work tells the collector: see events/light.def. */
#ifndef GPUTAPE_FORMAT_LIGHT_H
#define GPUTAPE_FORMAT_LIGHT_H

#include <stdint.h>

enum { LIMIT_PLANNED_NODES = 1 << 20 };

enum queue_fact {
    FACT_SETS_EVENT,   /* the event now stands for the queue's work so far */
    FACT_AWAITS_EVENT, /* the queue's later work waits for the event */
    FACT_HELD,         /* its later work waits for something that is not recorded */
    FACT_QUEUE_DONE,   /* these three say that a thread's wait has returned */
    FACT_EVENT_DONE,
    FACT_CONTEXT_DONE,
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
