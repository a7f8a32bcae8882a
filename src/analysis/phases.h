/* Tells a program's start-up from its steady state, in one pass.
 *
 * A launch is new if its stack or its name has not been seen. New launches and autotuning cut the
 * run into stretches. The steady state begins with the first stretch that no later one dwarfs, or
 * outdoes with other lines: a loop that goes on after a checkpoint or a compilation is one loop.
 * Which that is becomes certain only at the end, so sums remember where the stretch began.
 * Each part of a timeline has a steady state of its own. */
#ifndef GPUTAPE_ANALYSIS_PHASES_H
#define GPUTAPE_ANALYSIS_PHASES_H

#include "analysis/analysis.h"
#include "analysis/histogram.h"

/* The column: these bits. All are 0 for an operation that is not busy time. */
enum operation_trait {
    TRAIT_NEW = 1 << 0,
    TRAIT_AUTOTUNING = 1 << 1,    /* or launched by a compiler */
    TRAIT_FIRST_OF_WORK = 1 << 2, /* in its process, so its code may only now be loaded */
    TRAIT_STEADY = 1 << 3,        /* from here on, its stretch is the steady one */
};

/* What the fold's state begins with. */
struct steady_state {
    int64_t from_ns;               /* in the first part */
    VECTOR(bool) in_loop_by_stack; /* once finished: it, or one that it called, launched in it */
};

extern const struct fold phases_fold;

/* Where a fold is in the stretches. Zero it for each part, and give it each operation's traits. */
struct phases {
    uint32_t stretch;
    uint32_t steady_stretch; /* 0 while nothing has repeated */
    bool is_set_apart;       /* the latest operation is new or autotuning */
};

static inline void phases_follow(struct phases *phases, unsigned traits)
{
    phases->is_set_apart = traits & (TRAIT_NEW | TRAIT_AUTOTUNING);
    if (UNLIKELY(phases->is_set_apart))
        phases->stretch++;
    else if (UNLIKELY(traits & TRAIT_STEADY))
        phases->steady_stretch = phases->stretch;
}

struct amounts {
    int64_t ns, count;
    int64_t tracing_ns; /* an estimate of the part of `ns` that is tracing's own cost */
    int64_t extra;      /* the user's */
};

/* A zeroed sum is empty. */
struct phased_sum {
    struct amounts repeated; /* all but what went with new launches and autotuning */
    struct amounts before_stretch, before_steady;
    uint32_t stretch, steady_stretch;
};

static inline void amounts_add(struct amounts *sum, struct amounts added)
{
    sum->ns = sum_bounded(sum->ns, added.ns);
    sum->count += added.count;
    sum->tracing_ns += added.tracing_ns;
    sum->extra = sum_bounded(sum->extra, added.extra);
}

void phased_catch_up(const struct phases *phases, struct phased_sum *sum);

/* Adds what goes with the latest operation. */
static inline void phased_add(const struct phases *phases, struct phased_sum *sum,
                              struct amounts added)
{
    if (phases->is_set_apart)
        return;
    if (UNLIKELY(sum->stretch != phases->stretch))
        phased_catch_up(phases, sum);
    amounts_add(&sum->repeated, added);
}

/* At the end of a part: adds what was added in its steady state to `steady`, and empties the sum.
 */
void phased_settle(const struct phases *phases, struct phased_sum *sum, struct amounts *steady);

static inline bool scope_is_autotuning(const struct scope *scope)
{
    while (scope && scope->kind != SCOPE_AUTOTUNE)
        scope = scope->parent;
    return scope != NULL;
}

/* Neighbouring operations mostly have one scope. Zero it for each batch. */
struct autotuning_memo {
    const struct scope *scope;
    bool is_autotuning;
};

static inline bool autotuning_of(struct autotuning_memo *memo, const struct scope *scope)
{
    if (scope != memo->scope)
        *memo = (struct autotuning_memo){scope, scope_is_autotuning(scope)};
    return memo->is_autotuning;
}

#endif
