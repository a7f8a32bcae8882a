/* Finds the loops of one process as it runs, and counts every turn of each.
 *
 * A landmark is a line or a launch. One that is visited again is explained if some loop has turned
 * exactly once meanwhile: it is in that loop's body. If none has, it begins a loop of its own, from
 * its first visit on. So a loop begins with the first thing in it to come again, and lines come
 * before their launches. */
#ifndef GPUTAPE_ANALYSIS_STEPS_LOOPS_H
#define GPUTAPE_ANALYSIS_STEPS_LOOPS_H

#include "analysis/steps/course.h"

/* What is compared from one turn to the next. */
enum body_part {
    BODY_OPERATIONS,
    BODY_BUSY,
    BODY_WAITS,
    BODY_TRANSFERS,
    BODY_PRODUCTS,
    BODY_ATTENTIONS,
    BODY_PARTS
};

struct loop {
    uint64_t last_turn, turn_before, first_turn; /* by the count of all visits */
    struct step_series series;
    const struct landmark *head;
    /* A turn's own work is as much as the turn before it had too, and the rest is an outer loop's.
     */
    uint64_t last[BODY_PARTS], own[BODY_PARTS];
    uint64_t own_turns_with_exchange;
    double own_squares;       /* of BODY_OPERATIONS */
    struct step_mark left;    /* where the work last left its body, */
    bool has_left;            /* if it has since the last turn */
    bool left_within_call;    /* and then went on in the same call of a model */
    const struct stack *body; /* the call that holds both its start and its end, or NULL */
    bool was_outrun;          /* the model that it is in went on to new work, outside that call */
    bool is_dropped;
    const struct loop *layers; /* of a loop of passes that was found from its layers' */
    struct pass_finder *pass_finder;
};

/* A zeroed one is ready. */
struct loops {
    VECTOR(struct loop *) all;
    uint64_t visits;
    struct landmark *last_line, *last_launch;
    uint64_t operations, busy_ns; /* of one-off phases, which no loop is expected to hold */
    bool has_borrowed;
    uint64_t launches_in_region;
    struct arena arena;
};

void loops_visit_slowly(struct loops *loops, const struct step_meter *meter,
                        const struct launch_view *launch, struct landmark *landmark,
                        struct landmark *previous);

static inline void loops_visit(struct loops *loops, const struct step_meter *meter,
                               const struct launch_view *launch, struct landmark *landmark,
                               struct landmark **last)
{
    struct landmark *previous = *last;
    const struct loop *loop = landmark->loop;
    *last = landmark;
    loops->visits++;
    if (!loop || landmark->begins_loop || loop->last_turn <= landmark->last_visit ||
        (previous && previous->tail_of[0]))
        loops_visit_slowly(loops, meter, launch, landmark, previous);
    else
        landmark->visits = 0;
    landmark->last_visit = loops->visits;
}

/* For each launch that may be part of a step, after its gap is known and before it is metered. */
static inline void loops_add(struct loops *loops, const struct step_meter *meter,
                             const struct launch_view *launch, bool by_launch)
{
    if (launch->enters) {
        loops->launches_in_region = 0;
        loops_visit(loops, meter, launch, &launch->site->region->landmark, &loops->last_line);
    }
    if (by_launch) {
        loops->launches_in_region++;
        loops_visit(loops, meter, launch, launch->site->landmark, &loops->last_launch);
    }
}

void loops_finish(struct loops *loops, const struct step_meter *meter);
void loops_free(struct loops *loops);

/* loop_choice.c: the loop whose turns are steps, with its anchor and doubt set, or NULL. Sets
 * `is_one_pass` if what repeats is only the layers of one pass through a model. */
struct step_series *loops_choose(struct loops *loops, const struct step_meter *meter,
                                 const struct own_code *own_code, bool *is_one_pass);

#endif
