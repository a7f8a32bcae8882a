/* Recognises communication between ranks among a timeline's events: MPI calls and NCCL kernels. */
#ifndef GPUTAPE_TIMELINE_JOB_COMMUNICATION_H
#define GPUTAPE_TIMELINE_JOB_COMMUNICATION_H

#include "base/map.h"
#include "base/vector.h"
#include "timeline/timeline.h"

struct communication {
    const struct name *name;
    const struct stack *stack;
    int64_t start_ns, end_ns;
    int64_t bytes; /* or -1 */
    bool on_device;

    /* The rest is 0 unless it is a collective that can be matched. */
    uint64_t series;   /* the same on each rank, in any timeline: mostly, the communicator */
    uint64_t ordinal;  /* counts the series' collectives from 1 */
    uint32_t ranks;    /* 0 if unknown */
    bool synchronises; /* no rank can leave it before all have entered */
};

/* A zeroed finder is ready. It serves one timeline. */
struct communication_finder {
    VECTOR(uint8_t) verdicts_by_work, verdicts_by_name;
    struct map counts;
};

/* Give these every call that is no plain launch, and every operation, in order. */
bool communication_in_call(struct communication_finder *finder, const struct call *call,
                           struct communication *found);
bool communication_in_kernel(struct communication_finder *finder, const struct operation *operation,
                             struct communication *found);

enum communication_verdict { VERDICT_UNKNOWN, VERDICT_NO, VERDICT_YES, VERDICT_EVEN_IF_EMPTY };

static inline bool communication_is_ruled_out(const struct communication_finder *finder,
                                              const struct operation *operation)
{
    uint32_t work = operation->work->index;
    return work < finder->verdicts_by_work.count &&
           finder->verdicts_by_work.items[work] == VERDICT_NO;
}

static inline bool communication_in_operation(struct communication_finder *finder,
                                              const struct operation *operation,
                                              struct communication *found)
{
    return !communication_is_ruled_out(finder, operation) &&
           communication_in_kernel(finder, operation, found);
}

void communication_finder_free(struct communication_finder *finder);

#endif
