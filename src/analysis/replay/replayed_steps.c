#include "analysis/replay/replayed_steps.h"

static uint32_t index_of(const struct process *process)
{
    return process ? process->index : 0;
}

static int by_end(const void *left, const void *right)
{
    const struct replayed_step *a = left, *b = right;
    return a->process != b->process ? COMPARE(index_of(a->process), index_of(b->process))
                                    : COMPARE(a->end_ns, b->end_ns);
}

/* The first of its process that ends no sooner. */
static uint32_t step_of(const struct replay *replay, const struct kept_operation *operation)
{
    const struct replayed_step *steps = replay->steps.items;
    struct replayed_step key = {steps->process ? operation->queue->process : NULL,
                                .end_ns = operation->end_ns};
    size_t low = 0;
    for (size_t high = replay->steps.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (by_end(&steps[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < replay->steps.count && steps[low].process == key.process ? (uint32_t)low : NONE;
}

/* The host's work belongs to the step that it launches next. */
static void place_calls(struct replay *replay)
{
    VECTOR(uint32_t) next_by_strand = {0};
    for (size_t i = replay->stretch->calls.count; i-- > 0;) {
        struct call_facts *call = &replay->calls[i];
        uint32_t *next = VECTOR_AT(&next_by_strand, call->strand);
        if (call->operation_count) {
            const struct operation_facts *first = &replay->operations[call->first_operation];
            *next = first->in_step ? first->step + 1 : 0;
        }
        call->step = replay->steps.items->process ? *next - 1 : 0;
    }
    VECTOR_FREE(&next_by_strand);
}

static void place_work(struct replay *replay)
{
    if (!replay->steps.count)
        return;
    for (size_t i = 0; i < replay->stretch->operations.count; i++) {
        const struct kept_operation *operation = &replay->stretch->operations.items[i];
        struct operation_facts *facts = &replay->operations[i];
        facts->step = step_of(replay, operation);
        struct replayed_step *step = facts->step == NONE ? NULL : &replay->steps.items[facts->step];
        facts->in_step = step && operation->end_ns > step->start_ns;
        if (facts->in_step) {
            step->operations++;
            step->leads_in |= facts->leads_in;
        }
    }
    place_calls(replay);
    replay->steps_lead_in = true;
    VECTOR_EACH (step, &replay->steps)
        replay->steps_lead_in &= step->leads_in;
}

void replay_settle_steps(struct replay *replay)
{
    VECTOR_SORT(&replay->steps, by_end);
    place_work(replay);
}

/* Other threads, such as one that polls, go on at their own pace whatever changes. And in the midst
 * of a run, the host may be far ahead of the stretch's work. */
static bool may_end_run(const struct replay *replay, size_t call)
{
    if (replay->stretch->to_ns != INT64_MAX && replay->stretch->operations.count)
        return false;
    return replay->calls[call].in_launching_strand ||
           replay->stretch->calls.items[call].kind == CALL_COMMUNICATE;
}

/* It begins after the work that was launched before it, unless that is most of it. */
void replay_take_as_one_step(struct replay *replay, uint32_t group)
{
    const struct kept_stretch *stretch = replay->stretch;
    struct replayed_step step = {NULL, INT64_MAX, INT64_MIN, .group = group};
    int64_t led_in_ns = INT64_MIN;
    replay->steps.count = 0;
    for (size_t i = 0; i < stretch->calls.count; i++) {
        if (replay->calls[i].in_launching_strand || may_end_run(replay, i))
            step.start_ns = LESSER(step.start_ns, stretch->calls.items[i].start_ns);
        if (may_end_run(replay, i))
            step.end_ns = GREATER(step.end_ns, stretch->calls.items[i].end_ns);
    }
    for (size_t i = 0; i < stretch->operations.count; i++) {
        const struct kept_operation *operation = &stretch->operations.items[i];
        step.start_ns = LESSER(step.start_ns, operation->start_ns);
        step.end_ns = GREATER(step.end_ns, operation->end_ns);
        if (!stretch->starts_part &&
            (!i || (replay->operations[i].leads_in && i < stretch->operations.count / 2)))
            led_in_ns = GREATER(led_in_ns, operation->end_ns);
    }
    step.start_ns = GREATER(step.start_ns, led_in_ns);
    if (step.end_ns <= step.start_ns)
        return;
    step.wall_ns = step.end_ns - step.start_ns;
    VECTOR_PUSH(&replay->steps, step);
    place_work(replay);
}

/* The last of some nodes, as recorded and in the run. */
struct frontier {
    int64_t recorded_ns, time_ns;
    uint32_t number; /* of the latter's node, from 1; 0 while there is none */
};

static void advance(struct frontier *frontier, struct frontier other)
{
    if (!other.number)
        return;
    frontier->recorded_ns =
        frontier->number ? GREATER(frontier->recorded_ns, other.recorded_ns) : other.recorded_ns;
    if (!frontier->number || other.time_ns >= frontier->time_ns) {
        frontier->time_ns = other.time_ns;
        frontier->number = other.number;
    }
}

static struct frontier frontier_at(const struct replay *replay, const struct timing *timing,
                                   uint32_t node)
{
    return (struct frontier){replay->graph.recorded_ns.items[node], timing->times_ns[node],
                             node + 1};
}

void replay_time_steps(const struct replay *replay, const struct timing *timing,
                       struct step_time *times)
{
    const struct replayed_step *steps = replay->steps.items;
    if (!replay->steps.count)
        return;
    struct frontier(*lasts)[2] = memory_zeroed(replay->steps.count + 1, sizeof *lasts);
    for (uint32_t i = 0; i < replay->stretch->operations.count; i++) {
        const struct operation_facts *facts = &replay->operations[i];
        if (facts->step != NONE)
            advance(&lasts[facts->step][facts->in_step],
                    frontier_at(replay, timing, operation_end(replay, i)));
    }
    for (uint32_t i = 0; !steps->process && i < replay->stretch->calls.count; i++)
        if (may_end_run(replay, i))
            advance(&lasts[0][true], frontier_at(replay, timing, call_end(i)));
    struct frontier end = {0};
    for (size_t i = 0; i < replay->steps.count; i++) {
        struct frontier start =
            i && steps[i].process == steps[i - 1].process ? end : lasts[i][false];
        advance(&start, lasts[i][false]);
        end = start;
        advance(&end, lasts[i][true]);
        bool is_whole = lasts[i][true].number && (start.number || !steps[i].process) &&
                        (!steps[i].leads_in || replay->steps_lead_in);
        if (!start.number)
            start.recorded_ns = start.time_ns = steps[i].start_ns;
        int64_t change_ns = (end.time_ns - start.time_ns) - (end.recorded_ns - start.recorded_ns);
        times[i] =
            (struct step_time){start.time_ns, end.time_ns, GREATER(steps[i].wall_ns + change_ns, 0),
                               is_whole ? end.number - 1 : NONE};
    }
    free((void *)lasts);
}
