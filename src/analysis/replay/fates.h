/* Decides what some changes do to each call of a replay. scenario.c then weighs the edges by that.
 */
#ifndef GPUTAPE_ANALYSIS_REPLAY_FATES_H
#define GPUTAPE_ANALYSIS_REPLAY_FATES_H

#include "analysis/replay/scenario.h"

/* What the changes do to one call. */
struct call_fate {
    uint32_t inside;     /* bits of the changes whose code it is in */
    int64_t moved_ns;    /* of the host's work before it, which is removed or overlapped */
    uint32_t graph_size; /* if it becomes a graph's launch: the launches that it takes in */
    bool is_gone;        /* the host no longer makes it, */
    bool work_is_gone;   /* nor does its work run */
    bool waits_no_more;
    bool is_merged, is_fused; /* with the launch before it */
};

struct changer {
    struct scenario *scenario;
    const struct replay *replay;
    const struct kept_call *calls;
    double lean;
    uint32_t of_kind[CHANGE_KIND_COUNT];
    struct call_fate *fates;
    double (*beside_ns)[MOST_CHANGES]; /* by step: the work that each change has moved */
};

/* A bit for each change. */
uint32_t changes_naming_stack(struct scenario *scenario, const struct stack *stack);
uint32_t changes_naming_work(struct scenario *scenario, const struct work *work);

void fates_decide(struct changer *changer);

/* Whether the host's work before a call is no more than getting it ready. */
bool only_launches_before(const struct changer *changer, uint32_t call);

static inline void note_effect(struct changer *changer, uint32_t step, uint32_t changes)
{
    if (step != NONE)
        changer->scenario->took_effect |= changes;
}

static inline uint32_t fusings_of(struct changer *changer, uint32_t operation)
{
    const struct work *work = changer->replay->stretch->operations.items[operation].work;
    return changes_naming_work(changer->scenario, work) & changer->of_kind[CHANGE_FUSE];
}

#endif
