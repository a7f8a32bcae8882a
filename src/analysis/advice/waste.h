/* The time that well-known faults cost in the steady state, by fault and by place. */
#ifndef GPUTAPE_ANALYSIS_ADVICE_WASTE_H
#define GPUTAPE_ANALYSIS_ADVICE_WASTE_H

#include "analysis/advice/faults.h"
#include "analysis/advice/recompiles.h"
#include "analysis/majority.h"
#include "analysis/phases.h"

/* What was seen at a place over the whole run. Only the ratios to `ns` are used. */
struct sighted {
    int64_t ns;
    int64_t seen_ns; /* by a call or samples, and not only from the next launch */
    int64_t autotuning_ns;
    int64_t fed_back_ns; /* of copies to the device, and of waits that such a copy ended */
    struct host_states states;
    int64_t launching_ns; /* at lines that launch */
};

void sighted_add(struct sighted *sum, const struct sighted *added);

/* A line, or with no stacks a scope. */
struct waste_place {
    enum fault fault;
    const struct place *place;
    const struct scope_path *path; /* with a line, the scope that holds all of its waste */
    /* `count` is of gaps, copies or pauses. `extra` is the bytes of copies, the kernels' time if
     * launch-bound, and otherwise the gaps in which this was the largest share of its fault. */
    struct amounts steady;
    struct phased_sum phased;
    struct bursts *bursts;
    uint64_t paused_after; /* its latest position, plus one */
    struct sighted sighted;
    struct majority meanwhile; /* a place; for the GIL, the one that waited */
    struct majority next_name; /* of the kernel that ended its gaps */
};

struct waste {
    VECTOR(struct waste_place *) places;
    struct recompiles recompiles;
    const struct steady_state *steady_state;
    /* These are summed over the devices, and known once the fold is finished. */
    int64_t steady_ns; /* busy or idle, without any of the next line */
    int64_t startup_ns, once_ns, no_requests_ns, tracing_ns;
    int64_t busy_ns, kernels, replayed_kernels;    /* in the steady state */
    struct majority request_place, request_source; /* where it waited, and where others were */
    enum api api;                                  /* of the latest launch */
};

/* Its state begins with a struct waste. */
extern const struct fold waste_fold;

#endif
