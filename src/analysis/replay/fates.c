#include "analysis/replay/fates.h"

#include <math.h>

/* Between two launches, the host is taken to be only launching for so long; less is sure. Work
 * that takes longer is the program's own, and no graph or fused kernel would replace it. */
#define LAUNCHING_NS MILLISECOND_NS
#define SURELY_LAUNCHING_NS (250 * MICROSECOND_NS)

uint32_t changes_naming_stack(struct scenario *scenario, const struct stack *stack)
{
    if (!stack)
        return 0;
    struct naming naming = *VECTOR_AT(&scenario->by_stack, stack->index);
    if (naming.is_known)
        return naming.changes;
    for (size_t i = 0; i < scenario->changes->count; i++)
        naming.changes |= (uint32_t)change_names_stack(&scenario->changes->items[i], stack) << i;
    scenario->by_stack.items[stack->index] = (struct naming){naming.changes, true};
    return naming.changes;
}

uint32_t changes_naming_work(struct scenario *scenario, const struct work *work)
{
    struct naming *naming = VECTOR_AT(&scenario->by_work, work->index);
    for (size_t i = 0; !naming->is_known && i < scenario->changes->count; i++)
        naming->changes |= (uint32_t)change_names_work(&scenario->changes->items[i], work) << i;
    naming->is_known = true;
    return naming->changes;
}

static void move_work(struct changer *changer, uint32_t call, uint32_t changes, int64_t ns)
{
    uint32_t step = changer->replay->calls[call].step;
    uint32_t overlaps = changes & changer->of_kind[CHANGE_OVERLAP];
    if (ns <= 0)
        return;
    note_effect(changer, step, changes);
    if (step != NONE && overlaps && !(changes & changer->of_kind[CHANGE_REMOVE]))
        changer->beside_ns[step][__builtin_ctz(overlaps)] += (double)ns;
}

static int64_t gap_before(const struct changer *changer, uint32_t call)
{
    uint32_t previous = changer->replay->calls[call].previous;
    return previous == NONE ? 0 : changer->calls[call].start_ns - changer->calls[previous].end_ns;
}

/* A scope's times are exact, where a function's are known only from samples. */
static void follow_scope(struct changer *changer, const struct kept_scope *scope, uint32_t changes)
{
    const struct replay *replay = changer->replay;
    uint32_t known = replay_last_call(replay, scope->thread, scope->end_ns);
    if (known == NONE)
        return;
    uint32_t strand = replay->calls[known].strand;
    uint32_t moving = changes & ~changer->of_kind[CHANGE_NO_WAIT];
    for (uint32_t i = next_call_of_strand(replay, strand, scope->begin_ns);
         i < replay->stretch->calls.count; i++) {
        const struct kept_call *call = &changer->calls[i];
        if (replay->calls[i].strand != strand)
            continue;
        int64_t from_ns = GREATER(call->start_ns - gap_before(changer, i), scope->begin_ns);
        int64_t ns = LESSER(call->start_ns, scope->end_ns) - from_ns;
        ns = LESSER(ns, gap_before(changer, i) - changer->fates[i].moved_ns);
        if (moving && ns > 0) {
            changer->fates[i].moved_ns += ns;
            move_work(changer, i, moving, ns);
        }
        if (call->start_ns >= scope->end_ns)
            break;
        changer->fates[i].inside |= changes;
    }
}

/* The share of a site's time in the code of some changes. With no samples, the two stacks say. */
static double share_in(struct changer *changer, const struct host_site *site, uint32_t changes)
{
    struct scenario *scenario = changer->scenario;
    double share = 0, error;
    if (site->samples) {
        VECTOR_EACH (seen, &site->seen)
            if (changes_naming_stack(scenario, seen->stack) & changes)
                share += (double)seen->ns / (double)site->sampled_ns;
        double count = (double)site->samples + 2;
        /* Within a run of samples, only its two ends are in doubt. */
        double variance = fmin(fabs(share * (1 - share)) * count, (double)site->runs / 4);
        error = share > 0 ? (2 * sqrt(variance) + 1) / count : 0;
    } else {
        share = (!!(changes_naming_stack(scenario, site->before) & changes) +
                 !!(changes_naming_stack(scenario, site->after) & changes)) /
                2.0;
        error = share == 0.5 ? 0.5 : 0;
    }
    return fmax(0, fmin(share + changer->lean * error, 1));
}

/* Each change takes what those before it have left. Some time stays for getting to the next call.
 */
static void follow_samples(struct changer *changer, uint32_t moving)
{
    const struct replay *replay = changer->replay;
    const struct host_sites *sites = changer->scenario->sites;
    double *shares = memory_zeroed(2 * sites->all.count + 1, sizeof *shares);
    uint32_t removals = changer->of_kind[CHANGE_REMOVE], so_far = 0;
    for (uint32_t left = moving; left; left &= ~so_far) {
        uint32_t changes = left & removals ? removals : left & -left;
        so_far |= changes;
        for (size_t i = 0; i < sites->all.count; i++) {
            double share = share_in(changer, &sites->all.items[i], so_far);
            shares[2 * i + 1] = fmax(share - shares[2 * i], 0);
            shares[2 * i] = share;
        }
        for (uint32_t i = 0; i < replay->stretch->calls.count; i++) {
            struct call_fate *fate = &changer->fates[i];
            int64_t gap_ns = gap_before(changer, i);
            int64_t ns = llround(shares[2 * (size_t)replay->calls[i].site + 1] * (double)gap_ns);
            ns = LESSER(ns,
                        gap_ns - fate->moved_ns - (fate->inside & moving ? 0 : replay->launch_ns));
            fate->moved_ns += GREATER(ns, 0);
            move_work(changer, i, changes, ns);
        }
    }
    free(shares);
}

static bool is_download(const struct changer *changer, uint32_t call)
{
    const struct call_facts *facts = &changer->replay->calls[call];
    if (facts->operation_count != 1)
        return false;
    const struct work *work =
        changer->replay->stretch->operations.items[facts->first_operation].work;
    return work->kind == OPERATION_COPY && work->source == MEMORY_DEVICE &&
           work->destination >= MEMORY_HOST && work->destination <= MEMORY_PINNED;
}

static void decide_by_code(struct changer *changer)
{
    const struct replay *replay = changer->replay;
    const struct changes *changes = changer->scenario->changes;
    uint32_t removals = changer->of_kind[CHANGE_REMOVE],
             no_waits = changer->of_kind[CHANGE_NO_WAIT];
    uint32_t moving = removals | changer->of_kind[CHANGE_OVERLAP];
    VECTOR_EACH (scope, &replay->stretch->scopes) {
        uint32_t naming = 0;
        for (size_t i = 0; i < changes->count; i++)
            naming |= (uint32_t)change_names_scope(&changes->items[i], scope->name->text) << i;
        if (naming)
            follow_scope(changer, scope, naming);
    }
    for (uint32_t i = 0; i < replay->stretch->calls.count; i++) {
        const struct kept_call *call = &changer->calls[i];
        const struct call_facts *facts = &replay->calls[i];
        struct call_fate *fate = &changer->fates[i];
        fate->inside |= changes_naming_stack(changer->scenario, call->stack);
        fate->is_gone = fate->inside & moving;
        fate->work_is_gone = fate->inside & removals;
        fate->waits_no_more = facts->waits && fate->inside & no_waits;
        if (fate->is_gone)
            move_work(changer, i, fate->inside & moving,
                      facts->waits ? 1 : GREATER(call->end_ns - call->start_ns, 1));
        if (!fate->waits_no_more)
            continue;
        note_effect(changer, facts->step, fate->inside & no_waits);
        fate->is_gone |= !call->launch_id;
        /* Nobody fetches a result and then does not wait for it. */
        uint32_t fetch = call->launch_id ? i : facts->previous;
        if (fetch != NONE && changer->fates[fetch].inside & no_waits && is_download(changer, fetch))
            changer->fates[fetch].is_gone = changer->fates[fetch].work_is_gone = true;
    }
    follow_samples(changer, moving);
}

bool only_launches_before(const struct changer *changer, uint32_t call)
{
    const struct host_site *site =
        &changer->scenario->sites->all.items[changer->replay->calls[call].site];
    int64_t ns = gap_before(changer, call) - changer->fates[call].moved_ns;
    bool rests = site->running_ns * 4 < site->sampled_ns;
    return ns < (changer->lean < 0 || rests ? SURELY_LAUNCHING_NS : LAUNCHING_NS);
}

/* Nobody makes a graph of a step of only a few launches, but rather one of many such steps. */
static bool begins_step(const struct replay *replay, const struct call_facts *call,
                        const struct call_facts *earlier)
{
    enum { LEAST_GRAPH_OPERATIONS = 8 };
    return call->step != earlier->step &&
           (call->step == NONE ||
            replay->steps.items[call->step].operations >= LEAST_GRAPH_OPERATIONS);
}

/* A run of launches ends with its step, and wherever the host waits or has work of its own. */
static void decide_merging(struct changer *changer)
{
    const struct replay *replay = changer->replay;
    struct run {
        uint32_t first; /* its first call, from 1 */
        uint32_t fusings;
    } *runs = memory_zeroed(timeline_count(replay->timeline, FIELD_THREAD) + 1, sizeof *runs);
    for (uint32_t i = 0; i < replay->stretch->calls.count; i++) {
        const struct kept_call *call = &changer->calls[i];
        const struct call_facts *facts = &replay->calls[i];
        struct call_fate *fate = &changer->fates[i];
        struct run *run = &runs[facts->strand];
        if (facts->waits || call->kind == CALL_COMMUNICATE || call->kind == CALL_PRESENT ||
            call->flags & CALL_GRAPH) {
            *run = (struct run){0};
            continue;
        }
        bool goes_on = run->first && !begins_step(replay, facts, &replay->calls[run->first - 1]) &&
                       only_launches_before(changer, i);
        uint32_t fusings =
            facts->operation_count ? fusings_of(changer, facts->first_operation) : run->fusings;
        fate->is_fused = goes_on && fusings & run->fusings;
        fate->is_merged = fate->is_fused || (goes_on && changer->of_kind[CHANGE_GRAPHS]);
        if (fate->is_merged)
            note_effect(changer, facts->step,
                        (fusings & run->fusings) | changer->of_kind[CHANGE_GRAPHS]);
        if (!goes_on)
            run->first = facts->operation_count ? i + 1 : 0;
        else if (changer->of_kind[CHANGE_GRAPHS])
            changer->fates[run->first - 1].graph_size += facts->operation_count;
        run->fusings = fusings;
    }
    free(runs);
}

void fates_decide(struct changer *changer)
{
    decide_by_code(changer);
    if (changer->of_kind[CHANGE_GRAPHS] | changer->of_kind[CHANGE_FUSE])
        decide_merging(changer);
}
