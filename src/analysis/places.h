/* What a stack says of the host's time, worked out once: its lines, and what it was doing there.
 *
 * Lines may change when own_code_fold finishes. So keep places, and put together those of one
 * `like` afterwards. */
#ifndef GPUTAPE_ANALYSIS_PLACES_H
#define GPUTAPE_ANALYSIS_PLACES_H

#include "analysis/frameworks.h"

enum place_trait {
    PLACE_PYTHON = 1 << 0,
    PLACE_IN_LIBRARY = 1 << 1, /* its inner line is not the user's */
    PLACE_IN_MODEL = 1 << 2,   /* in a framework's pass, whose job is to launch */
    PLACE_TRAINS = 1 << 3,
    PLACE_EVALUATES = 1 << 4,
    PLACE_GENERATES = 1 << 5,
    PLACE_LOADS_DATA = 1 << 6,
    PLACE_FETCHES = 1 << 7, /* this and the next two as the roles in frameworks.h */
    PLACE_AWAITS_WORKERS = 1 << 8,
    PLACE_STARTS_WORKERS = 1 << 9,
    /* These tell something only of a thread that is blocked: */
    PLACE_WAITS = 1 << 10,        /* in a function that does nothing else */
    PLACE_AWAITS_INPUT = 1 << 11, /* for something that it has not asked for */
    PLACE_AWAITS_EVENTS = 1 << 12,
    PLACE_AWAITS_JOB = 1 << 13, /* from another thread or process of the program */
    PLACE_AWAITS_ENGINE = 1 << 14,
    PLACE_ASKS = 1 << 15, /* it waits for what it has asked for */
};

enum { PLACE_TRAIT_COUNT = 16 };

struct place {
    uint32_t index; /* its stack's; 0 for none, whose lines are NULL */
    uint32_t traits;
    enum phase phase;
    const struct frame *own, *usual, *inner; /* see own_code.h */

    /* The first with the same traits, usual line and inner line, which stands for all in findings.
     * Samples have too many stacks to be kept apart. */
    const struct place *like;
};

/* Only looked up while folds run: it learns of new stacks between batches. */
struct places {
    VECTOR(struct place *) by_stack;
};

extern const struct fold places_fold;

/* In a Python process, a thread that launches from such a place is a framework's own. */
static inline bool place_is_in_native_library(const struct place *place)
{
    return place->index && (place->traits & (PLACE_PYTHON | PLACE_IN_LIBRARY)) == PLACE_IN_LIBRARY;
}

static inline const struct place *place_of_stack(const struct places *places,
                                                 const struct stack *stack)
{
    return places->by_stack.items[stack ? stack->index : 0];
}

#endif
