/* Follows a process through the calls of frameworks that we know: its passes through a model, its
 * optimiser's steps and its tokens. It also gives the phases that no one stack shows. */
#ifndef GPUTAPE_ANALYSIS_STEPS_COURSE_H
#define GPUTAPE_ANALYSIS_STEPS_COURSE_H

#include "analysis/steps/series.h"
#include "analysis/steps/sites.h"

/* A launch, as its first operation shows it. */
struct launch_view {
    struct site *site;
    const struct thread *thread; /* or NULL */
    int64_t time_ns;
    enum phase phase; /* by its stack and scopes, until course_label() has had it */
    bool enters;      /* its site's region */
    bool is_borrowed; /* its stack is an earlier launch's */
    bool begins_token;
};

enum { MOST_TRAILING_PASSES = 8 };

/* A zeroed one is ready once its series have their kinds. */
struct course {
    struct step_series updates, tokens, passes;
    struct step_figures after_pass; /* where the work last left a model */
    bool in_pass;

    /* A round ends with a backward pass. */
    uint64_t rounds;
    bool in_backward;
    const struct region *first_model;              /* of the round */
    struct region *trailing[MOST_TRAILING_PASSES]; /* those entered since the last that trains */
    size_t trailing_count;

    struct region *update, *earlier_updates[2]; /* the first is NULL until the step has one */
    const struct thread *update_thread;
    int64_t update_ns;
    uint64_t rounds_at_update;

    enum phase token_phase;
    bool in_token_loop, has_prefilled;
    struct phase_sum generation_before; /* the open token */
};

/* Settles a launch's phase, before its gap is measured. */
void course_label(struct course *course, struct phase_clock *clock, struct launch_view *launch);
/* Begins and ends steps, after that. */
void course_cut(struct course *course, const struct step_meter *meter,
                const struct launch_view *launch);
void course_finish(struct course *course, const struct step_meter *meter);
void course_free(struct course *course);

/* Whether those two would do nothing, as for most launches. */
static inline bool course_goes_on(const struct course *course, const struct phase_clock *clock,
                                  const struct launch_view *launch)
{
    bool enters_call =
        launch->enters && (launch->site->region->kind != REGION_LINE || course->in_pass);
    return !enters_call && launch->phase == clock->phase && launch->site->in_steps &&
           !course->update && launch->phase <= PHASE_OPTIMIZER;
}

/* Whether further launches like this one, from the same call, need only course_run_on(). */
static inline bool course_may_run(const struct course *course, const struct launch_view *launch)
{
    const struct region *region = launch->site->region;
    return course->token_phase != PHASE_GENERATION && (!course->update || course->update == region);
}

static inline void course_run_on(struct course *course, int64_t launch_ns)
{
    if (course->update)
        course->update_ns = launch_ns;
}

#endif
