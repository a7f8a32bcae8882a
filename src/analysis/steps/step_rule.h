/* What the flight recorder and a report must agree on about steps. The recorder has to decide at
 * once, so it watches every candidate; a report chooses one at the end. */
#ifndef GPUTAPE_ANALYSIS_STEPS_STEP_RULE_H
#define GPUTAPE_ANALYSIS_STEPS_STEP_RULE_H

#include "base/vector.h"
#include "timeline/model.h"

/* Whether `--step WANTED` means a scope of this name. The name may have numbers and ids that are
 * left out of `wanted`, or written there as N: "step" and "step N" both mean "step 17". */
bool step_name_matches(const char *wanted, const char *name);

/* Whether it means a frame: as its function, with or without a class or namespace, or as FILE:LINE,
 * with any number of the file's folders. */
bool step_frame_matches(const char *wanted, const char *function, const char *file, uint32_t line);

/* Whether it means a kernel: by its demangled name, whole or as a function's. */
bool step_kernel_matches(const char *wanted, const char *name);

/* A step of a function or line begins where a thread comes to it from another launch or a wait.
 * Where nothing lies between its calls, all that shows is that its first launch comes again. */
struct first_launch {
    uint64_t key; /* of its stack and kernel */
    bool is_known, has_others, others_came;
};

/* Takes each launch within the function, and says whether it is that one, come again. */
bool first_launch_recurs(struct first_launch *first, uint64_t key);

/* Which of the two marks its steps. `in_layer`: its first launch is in a layer of a model. */
bool step_is_by_recurrence(uint64_t arrivals, uint64_t recurrences, bool in_layer);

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
