/* The functions that were compiled more than once, from what the hooks recorded of each time. */
#ifndef GPUTAPE_ANALYSIS_ADVICE_RECOMPILES_H
#define GPUTAPE_ANALYSIS_ADVICE_RECOMPILES_H

#include "analysis/phases.h"
#include "analysis/places.h"
#include "base/map.h"

/* One function, as called from one line. Names that were not recorded are NULL. */
struct recompile {
    const struct name *compiler, *function;
    const struct name *changed, *reason; /* of the latest time that gave one */
    const struct place *place;
    const struct stack *stack;
    bool gave_up; /* the compiler reached its limit */
    int64_t count, total_ns;
    struct amounts steady;
    struct phased_sum phased;
    uint64_t latest; /* its process and `again` */
};

/* A zeroed one is empty. */
struct recompiles {
    VECTOR(struct recompile *) all;
    bool has_hooks; /* some compilation named its function, so a repeat would have been seen */
    bool has_torch, has_jax;
    int64_t late_ns, late_graph_ns; /* of all such calls once work repeats, and of making graphs */
    struct map by_key;
    struct arena arena;
};

/* Takes each CALL_COMPILE, and where the run is in its stretches. */
void recompiles_add(struct recompiles *recompiles, const struct call *call,
                    const struct place *place, struct phases phases);
void recompiles_end_part(struct recompiles *recompiles, const struct phases *phases);
void recompiles_free(struct recompiles *recompiles);

/* Once its part has ended: whether it came inside the loop, and is not just one more of the few
 * versions of a kernel that any program needs. */
bool recompile_is_late(const struct recompile *recompile);

/* Once finished: whether it is more than the warm-up that any compiled program needs. */
bool recompile_is_a_fault(const struct recompile *recompile, const struct steady_state *steady);

#endif
