/* Notices a step or frame that is much slower than the recent ones.
 *
 * A step is a scope that repeats, with numbers in its name ignored; or the time between frames or
 * optimiser steps; or, where there is none of those, between waits from the same place. With --step
 * it is what analysis/steps/step_rule.h says. */
#ifndef GPUTAPE_COLLECT_FLIGHT_PACE_H
#define GPUTAPE_COLLECT_FLIGHT_PACE_H

#include "format/definitions.h"
#include "tracker/tracker.h"

/* Zero the rest. */
struct pace {
    const struct definitions *definitions;
    const char *step_name; /* --step, or NULL */
    double factor;         /* times the median, and at least */
    int64_t excess_ns;     /* this much more */

    struct dictionary series;
    VECTOR(struct series *) by_name;
    VECTOR(uint8_t) by_id; /* what --step makes of a stack or work, once it has been asked */
    struct buffer key;
    int64_t resumed_ns; /* an interval across a pause says nothing */
    bool has_named_steps;
    bool has_scope, has_kernel; /* that --step names */
};

/* Both append the reason to `alarm` if this was a slow one. `call` is the record's, or NULL. */
void pace_take_scope(struct pace *pace, const struct scope *scope, struct buffer *alarm);
void pace_take_record(struct pace *pace, uint32_t thread, const struct record *record,
                      const struct open_call *launch, struct buffer *alarm);

/* After a sweep of the definitions. It also makes room, by dropping names that never repeated. */
void pace_forget_ids(struct pace *pace);

void pace_free(struct pace *pace);

#endif
