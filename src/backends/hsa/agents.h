/* The runtime's agents and their memory pools. They are fixed from hsa_init to hsa_shut_down. */
#ifndef GPUTAPE_BACKENDS_HSA_AGENTS_H
#define GPUTAPE_BACKENDS_HSA_AGENTS_H

#include "backends/hsa/rocr.h"

enum { AGENT_POOL_LIMIT = 8 };

struct agent {
    rocr_agent handle;
    unsigned index; /* below ROCM_DEVICE_LIMIT */
    struct rocm_device device;
    rocr_pool pools[AGENT_POOL_LIMIT];
    struct rocr_queue *_Atomic cooperative_ring; /* see queues.c */
};

void agents_discover(void);

/* These give NULL if there is none. */
struct agent *agent_of(rocr_agent handle);
struct agent *agent_of_pool(rocr_pool pool);
struct agent *agent_of_host(void);

/* Whether it is some agent's `cooperative_ring`. */
bool agents_share_ring(const struct rocr_queue *ring);

#endif
