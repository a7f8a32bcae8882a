/* What our own code costs one process, from the samples that it takes as it runs. */
#ifndef GPUTAPE_COLLECT_COSTS_OWN_COSTS_H
#define GPUTAPE_COLLECT_COSTS_OWN_COSTS_H

#include "format/events.h"

enum { OWN_COST_SAMPLES = 64 };

/* A zeroed one has none. */
struct own_costs {
    int64_t stack_ns[OWN_COST_SAMPLES]; /* the latest */
    uint64_t count;
};

/* Now and then it returns true, with the property's new value. */
bool own_costs_take(struct own_costs *costs, const struct stack_cost_record *sample, char *value,
                    size_t size);

#endif
