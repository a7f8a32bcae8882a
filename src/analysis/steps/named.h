/* Steps of the function, line or kernel that --step names. step_rule.h has the rule. */
#ifndef GPUTAPE_ANALYSIS_STEPS_NAMED_H
#define GPUTAPE_ANALYSIS_STEPS_NAMED_H

#include "analysis/steps/series.h"
#include "analysis/steps/sites.h"
#include "analysis/steps/step_rule.h"

/* Which stacks and kernels it means. Set `wanted`, and zero the rest. */
struct step_matcher {
    const char *wanted;
    VECTOR(uint8_t) by_stack, by_name; /* 0 if not yet known, else one more than the answer */
};

bool step_matcher_has_stack(struct step_matcher *matcher, const struct stack *stack);
void step_matcher_free(struct step_matcher *matcher);

/* Of one process. A zeroed one is ready. */
struct named_steps {
    struct step_series arrivals, recurrences, kernels;
    const struct thread *thread; /* that was last in the function */
    struct trail trail;
    struct first_launch first;
    bool is_inside, first_is_in_layer;
    struct step_figures left; /* where the work last left the function */
};

/* For each operation, after its gap is known and before it is metered. `site` is its launch's. */
void named_steps_add(struct named_steps *steps, struct step_matcher *matcher,
                     const struct step_meter *meter, const struct operation *operation,
                     const struct site *site);
void named_steps_add_wait(struct named_steps *steps, struct step_matcher *matcher,
                          const struct call *wait);
void named_steps_finish(struct named_steps *steps, const struct step_meter *meter);
/* NULL if the name meant nothing that launched work. */
struct step_series *named_steps_choose(struct named_steps *steps);
void named_steps_free(struct named_steps *steps);

#endif
