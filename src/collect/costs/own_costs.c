#include "collect/costs/own_costs.h"

#include "base/ascending.h"
#include "base/macros.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_SAMPLES = 4, MOST_BETWEEN = 1 << 14 };

/* The median, since the first walk of each stack is long and is no part of a usual step. */
bool own_costs_take(struct own_costs *costs, const struct stack_cost_record *sample, char *value,
                    size_t size)
{
    uint64_t ns = (uint64_t)sample->time - (uint64_t)sample->began;
    costs->stack_ns[costs->count++ % OWN_COST_SAMPLES] = (int64_t)LESSER(ns, (uint64_t)SECOND_NS);
    if (costs->count < FEWEST_SAMPLES ||
        (costs->count & (costs->count - 1) && costs->count % MOST_BETWEEN))
        return false;
    int64_t sorted[OWN_COST_SAMPLES];
    size_t count = LESSER(costs->count, (uint64_t)OWN_COST_SAMPLES);
    memcpy(sorted, costs->stack_ns, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, int64s_ascending);
    snprintf(value, size, "%lld %lld", (long long)sorted[(count - 1) / 2],
             (long long)(sorted[(count - 1) * 3 / 4] - sorted[(count - 1) / 4]) / 2 + 1);
    return true;
}
