/* What the flight recorder and a report must agree on about steps. The recorder has to decide at
 * once, so it watches every candidate; a report chooses one at the end. */
#ifndef GPUTAPE_TIMELINE_STEP_RULE_H
#define GPUTAPE_TIMELINE_STEP_RULE_H

#include "base/vector.h"
#include "timeline/model.h"

/* Whether `--step WANTED` means a scope of this name. The name may have numbers and ids that are
 * left out of `wanted`, or written there as N: "step" and "step N" both mean "step 17". */
bool step_name_matches(const char *wanted, const char *name);

/* Appends what the names of one loop's steps have in common. */
void step_name_append_stem(struct buffer *stem, const char *name);

/* An optimiser may call others, and only the outermost ends a step. */
static inline bool step_ends_with(const struct scope *scope)
{
    if (scope->kind != SCOPE_OPTIMISER)
        return false;
    while ((scope = scope->parent) && scope->kind != SCOPE_OPTIMISER)
        continue;
    return !scope;
}

#endif
