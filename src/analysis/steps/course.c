#include "analysis/steps/course.h"

/* A count of passes is a rule once so many rounds in a row have had it. */
enum { LEAST_STREAK = 4, LEARNING_ROUNDS = 2 };

static bool is_model_pass(const struct launch_view *launch)
{
    return launch->enters && launch->site->region->kind == REGION_MODEL;
}

/* ---- Evaluations that the program's own code runs ---- */

/* In a program that trains, these are the passes that no backward pass follows: those from a region
 * that has led to none, and those beyond a region's usual number. */
static bool is_evaluation(struct course *course, struct region *region)
{
    if (region->passes.round != course->rounds + 1)
        region->passes.count = 0;
    region->passes.round = course->rounds + 1;
    region->passes.count++;
    bool is_unknown = !region->passes.usual;
    bool is_extra =
        region->passes.streak >= LEAST_STREAK && region->passes.count > region->passes.usual;
    if (!is_unknown && !is_extra) {
        size_t kept = 0;
        for (size_t i = 0; i < course->trailing_count; i++)
            if (course->trailing[i]->passes.usual)
                course->trailing[kept++] = course->trailing[i];
        course->trailing_count = kept;
    }
    size_t position = 0;
    while (position < course->trailing_count && course->trailing[position] != region)
        position++;
    if (position == course->trailing_count && position < MOST_TRAILING_PASSES)
        course->trailing[course->trailing_count++] = region;
    return course->rounds >= LEARNING_ROUNDS && (is_unknown || is_extra);
}

static void end_round(struct course *course)
{
    for (size_t i = 0; i < course->trailing_count; i++) {
        struct region *region = course->trailing[i];
        uint32_t count = region->passes.count;
        /* Many programs evaluate before they train. */
        if (!course->rounds && count > 1)
            continue;
        if (count == region->passes.usual) {
            region->passes.streak = LESSER(region->passes.streak + 1, 2 * LEAST_STREAK);
        } else if (region->passes.streak >= LEAST_STREAK) {
            region->passes.streak -= LEAST_STREAK / 2;
        } else {
            region->passes.usual = count;
            region->passes.streak = 0;
        }
    }
    course->trailing_count = 0;
    course->first_model = NULL;
    course->rounds++;
}

static void label_training(struct course *course, struct phase_clock *clock,
                           struct launch_view *launch)
{
    struct site *site = launch->site;
    if (launch->phase == PHASE_BACKWARD) {
        if (!course->in_backward)
            end_round(course);
        course->in_backward = clock->trains = true;
        clock->evaluates = false;
    } else if (launch->phase == PHASE_OPTIMIZER) {
        course->in_backward = clock->evaluates = false;
    } else if (launch->phase == PHASE_FORWARD && is_model_pass(launch) && !launch->is_borrowed) {
        course->in_backward = false;
        clock->evaluates =
            !(site->roles & ROLE_BIT(ROLE_TRAINER)) && is_evaluation(course, site->region);
        if (!clock->evaluates && course->first_model == site->region)
            phase_clock_begin_round(clock);
        if (!clock->evaluates && !course->first_model)
            course->first_model = site->region;
    }
    if (clock->evaluates && (launch->phase == PHASE_FORWARD || !site->in_steps))
        launch->phase = phase_within(PHASE_EVALUATION, launch->phase);
    else
        site->in_steps = true;
}

/* ---- Tokens ---- */

static void begin_token(struct course *course, struct phase_clock *clock,
                        struct launch_view *launch, enum phase phase)
{
    course->token_phase = phase;
    course->generation_before = clock->sums[PHASE_GENERATION];
    launch->begins_token = true;
    phase_clock_begin_round(clock);
}

/* A request's first pass through its model reads the prompt, and each later one makes a token. */
static void follow_request(struct course *course, struct phase_clock *clock,
                           struct launch_view *launch)
{
    bool in_loop = launch->site->roles & ROLE_BIT(ROLE_TOKENS) && launch->phase != PHASE_PREFILL;
    bool is_pass = is_model_pass(launch);
    if (!course->token_phase) {
        course->has_prefilled = in_loop;
        begin_token(course, clock, launch, in_loop ? PHASE_DECODE : PHASE_PREFILL);
    } else if (launch->is_borrowed && course->in_token_loop) {
        if (is_pass && course->has_prefilled)
            begin_token(course, clock, launch, PHASE_DECODE);
        course->has_prefilled |= is_pass;
        return;
    } else if (!in_loop && course->in_token_loop) {
        course->has_prefilled = false;
        begin_token(course, clock, launch, PHASE_PREFILL);
    } else if (in_loop && is_pass && course->has_prefilled) {
        begin_token(course, clock, launch, PHASE_DECODE);
    }
    course->has_prefilled |= launch->phase == PHASE_PREFILL || (in_loop && is_pass);
    course->in_token_loop = in_loop && course->has_prefilled;
}

/* Which sort a batch is may show only after its first launches. */
static void follow_batch(struct course *course, struct phase_clock *clock,
                         struct launch_view *launch)
{
    const struct site *site = launch->site;
    if (launch->enters && site->region->kind == REGION_BATCH)
        begin_token(course, clock, launch, PHASE_GENERATION);
    enum phase shown = launch->phase != PHASE_GENERATION        ? launch->phase
                       : site->sort == KERNEL_PRODUCT_OF_TOKEN  ? PHASE_DECODE
                       : site->sort == KERNEL_PRODUCT_OF_PROMPT ? PHASE_PREFILL
                                                                : PHASE_GENERATION;
    if (course->token_phase != PHASE_GENERATION || shown == PHASE_GENERATION)
        return;
    phase_sums_move(&clock->sums[PHASE_GENERATION], course->generation_before, &clock->sums[shown]);
    course->token_phase = shown;
    if (!launch->begins_token) {
        course->tokens.name.phase = clock->phase = shown;
        clock->current = PHASE_BIT(shown);
    }
}

/* The same layers run in training and in an evaluation, so a stack that one launch has borrowed
 * from another does not say which this is. */
static enum phase phase_if_borrowed(const struct phase_clock *clock,
                                    const struct launch_view *launch)
{
    if (launch->phase == PHASE_COMPILATION || launch->phase == PHASE_STARTUP)
        return clock->phase;
    if (!launch->site->calls_model ||
        (launch->phase != PHASE_FORWARD && launch->phase != PHASE_EVALUATION))
        return launch->phase;
    return clock->phase == PHASE_EVALUATION ? PHASE_EVALUATION : PHASE_FORWARD;
}

void course_label(struct course *course, struct phase_clock *clock, struct launch_view *launch)
{
    if (launch->is_borrowed)
        launch->phase = phase_if_borrowed(clock, launch);
    if (!phase_generates(launch->phase)) {
        label_training(course, clock, launch);
        return;
    }
    if (launch->site->roles & ROLE_BIT(ROLE_REQUEST))
        follow_request(course, clock, launch);
    else
        follow_batch(course, clock, launch);
    launch->site->in_steps = true;
    if (course->token_phase)
        launch->phase = course->token_phase;
}

/* ---- Steps ---- */

/* Where two optimisers take turns, as in a GAN, a step has one turn of each. */
static bool ends_step(struct course *course, struct region *update)
{
    struct region **earlier = course->earlier_updates;
    if (update == earlier[0])
        update->ends_steps_in_a_row = true;
    else if (update == earlier[1] && !update->ends_steps_in_a_row && !earlier[0]->ends_no_step &&
             !update->ends_no_step) {
        update->ends_no_step = true;
        step_series_join_warm_up(&course->updates, 2);
    }
    earlier[1] = earlier[0];
    earlier[0] = update;
    return !update->ends_no_step;
}

static void follow_updates(struct course *course, const struct step_meter *meter,
                           const struct launch_view *launch)
{
    struct region *region = launch->site->region;
    if (region && region->kind == REGION_UPDATE) {
        bool has_gradients = !course->rounds || course->rounds != course->rounds_at_update;
        if (course->update || (launch->enters && has_gradients)) {
            course->update = region;
            course->update_thread = launch->thread;
            course->update_ns = launch->time_ns;
        }
    } else if (launch->phase == PHASE_BACKWARD && launch->site->roles & ROLE_BIT(ROLE_UPDATE)) {
        course->update =
            NULL; /* that was the optimiser's closure, and its own work is yet to come */
    } else if (course->update && launch->phase != PHASE_OPTIMIZER &&
               launch->thread == course->update_thread && launch->time_ns > course->update_ns) {
        if (ends_step(course, course->update))
            step_series_turn(&course->updates, meter);
        course->update = NULL;
        course->rounds_at_update = course->rounds;
    }
}

static void follow_passes(struct course *course, const struct step_meter *meter,
                          const struct launch_view *launch)
{
    bool in_pass = launch->site->region && launch->site->region->kind == REGION_MODEL;
    if (course->in_pass && !in_pass)
        course->after_pass = meter->figures;
    course->in_pass = in_pass;
    if (!is_model_pass(launch) || phase_is_between_steps(meter->clock, launch->phase))
        return;
    /* Training begins with the first pass, and not with the making of the model. */
    if (!course->updates.count && !course->rounds && launch->phase == PHASE_FORWARD &&
        course->first_model == launch->site->region) {
        struct step_mark start = step_meter_first_mark(meter);
        step_series_open(&course->updates, &start);
    }
    step_series_turn(&course->passes, meter);
}

void course_cut(struct course *course, const struct step_meter *meter,
                const struct launch_view *launch)
{
    follow_updates(course, meter, launch);
    follow_passes(course, meter, launch);
    if (launch->begins_token) {
        step_series_turn(&course->tokens, meter);
        course->tokens.name.phase =
            course->token_phase == PHASE_GENERATION ? PHASE_OTHER : course->token_phase;
    }
}

void course_finish(struct course *course, const struct step_meter *meter)
{
    if (course->update && ends_step(course, course->update))
        step_series_close(&course->updates, meter, &meter->figures);
    step_series_close(&course->tokens, meter, &meter->figures);
    step_series_close(&course->passes, meter,
                      course->in_pass || course->rounds ? &meter->figures : &course->after_pass);
}

void course_free(struct course *course)
{
    step_series_free(&course->updates);
    step_series_free(&course->tokens);
    step_series_free(&course->passes);
}
