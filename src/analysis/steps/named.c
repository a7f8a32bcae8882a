#include "analysis/steps/named.h"

/* A trail needs only two regions. */
static const struct region inside, outside;

bool step_matcher_has_stack(struct step_matcher *matcher, const struct stack *stack)
{
    if (!stack)
        return false;
    if (!*VECTOR_AT(&matcher->by_stack, stack->index)) {
        const struct frame *frame = stack->frame;
        bool matches = step_matcher_has_stack(matcher, stack->parent) ||
                       step_frame_matches(matcher->wanted, frame->function->text, frame->path->text,
                                          frame->line);
        matcher->by_stack.items[stack->index] = (uint8_t)(matches + 1);
    }
    return matcher->by_stack.items[stack->index] - 1;
}

static bool has_kernel(struct step_matcher *matcher, const struct name *name)
{
    uint8_t *known = VECTOR_AT(&matcher->by_name, name->index);
    if (!*known)
        *known = (uint8_t)(step_kernel_matches(matcher->wanted, name->text) + 1);
    return *known - 1;
}

void step_matcher_free(struct step_matcher *matcher)
{
    VECTOR_FREE(&matcher->by_stack);
    VECTOR_FREE(&matcher->by_name);
}

void named_steps_add(struct named_steps *steps, struct step_matcher *matcher,
                     const struct step_meter *meter, const struct operation *operation,
                     const struct site *site)
{
    const struct call *launch = operation->launch;
    if (has_kernel(matcher, operation->work->name))
        step_series_turn(&steps->kernels, meter);
    if (!launch)
        return;
    bool is_inside = step_matcher_has_stack(matcher, launch->stack);
    if (steps->is_inside && !is_inside)
        steps->left = meter->figures;
    steps->is_inside = is_inside;
    if (!is_inside) {
        if (launch->thread == steps->thread)
            trail_enters(&steps->trail, &outside, launch->start_ns);
        return;
    }
    steps->thread = launch->thread;
    if (trail_enters(&steps->trail, &inside, launch->start_ns))
        step_series_turn(&steps->arrivals, meter);
    if (!site)
        return;
    if (!steps->first.is_known)
        steps->first_is_in_layer = site->in_layer;
    if (first_launch_recurs(&steps->first, (uint64_t)(uintptr_t)site->landmark))
        step_series_turn(&steps->recurrences, meter);
}

void named_steps_add_wait(struct named_steps *steps, struct step_matcher *matcher,
                          const struct call *wait)
{
    if (wait->thread == steps->thread && wait->stack &&
        !step_matcher_has_stack(matcher, wait->stack))
        trail_enters(&steps->trail, &outside, wait->start_ns);
}

void named_steps_finish(struct named_steps *steps, const struct step_meter *meter)
{
    const struct step_figures *left = steps->is_inside ? &meter->figures : &steps->left;
    step_series_close_last(&steps->arrivals, meter, left);
    step_series_close_last(&steps->recurrences, meter, left);
    step_series_close(&steps->kernels, meter, &meter->figures);
}

struct step_series *named_steps_choose(struct named_steps *steps)
{
    steps->arrivals.kind = steps->recurrences.kind = STEPS_BY_FUNCTION;
    steps->kernels.kind = STEPS_BY_KERNEL;
    steps->recurrences.doubt = steps->first_is_in_layer ? DOUBT_MAY_BE_LAYERS : DOUBT_CALLS_RUN_ON;
    if (steps->kernels.count)
        return &steps->kernels;
    if (step_is_by_recurrence(steps->arrivals.count, steps->recurrences.count,
                              steps->first_is_in_layer))
        return &steps->recurrences;
    return steps->arrivals.count ? &steps->arrivals : NULL;
}

void named_steps_free(struct named_steps *steps)
{
    step_series_free(&steps->arrivals);
    step_series_free(&steps->recurrences);
    step_series_free(&steps->kernels);
}
