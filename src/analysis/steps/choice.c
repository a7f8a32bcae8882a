/* Chooses among the ways in which a process was cut into steps. */
#include "analysis/steps/process.h"

#include <string.h>

enum { LEAST_STEPS = 3 };
enum { LEAST_SETTLED_STEPS = 16, MOST_MISSED_STEPS = 4, OPERATIONS_A_REVIEW = 256 };

/* From the worst to the best. */
enum merit {
    MERIT_NONE,
    MERIT_ONE_PASS,
    MERIT_SMALL_SCOPE,
    MERIT_FEW_PASSES,
    MERIT_LOOP,
    MERIT_MODULE,
    MERIT_WHOLE_SCOPE,
    MERIT_FEW_STEP_SCOPES,
    MERIT_TOKEN,
    MERIT_FRAME,
    MERIT_OPTIMISER,
    MERIT_STEP_SCOPE,
};

struct choice {
    const struct stepped_process *process;
    struct step_series *best;
    enum merit merit;
};

static bool holds_enough(const struct stepped_process *process, const struct step_series *series)
{
    uint64_t operations = process->meter.figures.of[FIGURE_OPERATIONS] - process->loops.operations;
    if (process->unlinked < operations)
        operations -= process->unlinked;
    return series->count &&
           (double)series->operations * 4 >=
               steps_weight(operations, process->meter.figures.of[FIGURE_TRANSFERS]);
}

/* Among equals the first is the outermost. */
static void consider(struct choice *choice, struct step_series *series, enum merit merit)
{
    if (merit &&
        (merit > choice->merit ||
         (merit == choice->merit && series->operations * 4 > choice->best->operations * 5))) {
        choice->best = series;
        choice->merit = merit;
    }
}

static void consider_if_large(struct choice *choice, struct step_series *series, enum merit merit)
{
    if (holds_enough(choice->process, series))
        consider(choice, series, merit);
}

static bool is_sure(const struct step_series *loop)
{
    return loop && loop->doubt == DOUBT_NONE;
}

/* A scope that comes far more often than the program's loop is around a part of a step, and one
 * that comes far less often is around many. */
static bool disagrees(const struct step_series *scopes, const struct step_series *loop)
{
    return is_sure(loop) && (scopes->count >= 2 * loop->count || loop->count >= 2 * scopes->count);
}

static bool fills_its_steps(const struct scope_series *scope)
{
    return scope->inside * 4 >= scope->series.operations;
}

static enum merit merit_of_named_step(const struct scope_series *scope,
                                      const struct step_series *loop)
{
    const struct step_series *series = &scope->series;
    const char *name = series->path->label->text;
    if (scope_name_is_step(name))
        return MERIT_STEP_SCOPE;
    if (!fills_its_steps(scope))
        return series->count < LEAST_STEPS ? MERIT_NONE : MERIT_SMALL_SCOPE;
    if (series->count >= LEAST_STEPS || phase_of_scope_name(name) != PHASE_OTHER)
        return MERIT_STEP_SCOPE;
    return is_sure(loop) && loop->count >= LEAST_STEPS * series->count ? MERIT_SMALL_SCOPE
                                                                       : MERIT_FEW_STEP_SCOPES;
}

static enum merit merit_of_scope(const struct scope_series *scope, const struct step_series *loop)
{
    const struct step_series *series = &scope->series;
    const char *name = series->path->label->text;
    enum phase phase = phase_of_scope_name(name);
    if (scope->is_named_step)
        return merit_of_named_step(scope, loop);
    if (series->path->kind == SCOPE_MODULE)
        return series->count < LEAST_STEPS ||
                       (disagrees(series, loop) && loop->kind == STEPS_BY_LOOP)
                   ? MERIT_ONE_PASS
                   : MERIT_MODULE;
    if (series->count < LEAST_STEPS)
        return MERIT_NONE;
    bool is_part = (phase != PHASE_OTHER && phase != PHASE_FORWARD) || !fills_its_steps(scope);
    return is_part || strcasestr(name, "epoch") || disagrees(series, loop) ? MERIT_SMALL_SCOPE
                                                                           : MERIT_WHOLE_SCOPE;
}

/* One or two of these are steps only if the program has no loop that says otherwise. */
static enum merit merit_if_few(const struct step_series *series, const struct step_series *loop,
                               enum merit merit)
{
    return series->count >= LEAST_STEPS || !loop || loop->count < LEAST_STEPS * series->count ||
                   series->operations * 10 >= loop->operations * 9
               ? merit
               : MERIT_FEW_PASSES;
}

static struct step_series *choose_named(struct stepped_process *process)
{
    VECTOR_EACH (scope, &process->marked.scopes)
        if ((*scope)->series.count)
            return &(*scope)->series;
    return named_steps_choose(&process->named);
}

struct step_series *stepped_process_choose(struct stepped_process *process)
{
    struct course *course = &process->course;
    struct marked *marked = &process->marked;
    struct choice choice = {process};
    bool is_one_pass = false;
    marked_count_inside(marked, &process->meter);
    if (marked->wanted)
        return choose_named(process);
    struct step_series *loop =
        loops_choose(&process->loops, &process->meter, process->sites.own_code, &is_one_pass);
    if (loop)
        consider(&choice, loop, MERIT_LOOP);
    VECTOR_EACH (scope, &marked->scopes)
        consider_if_large(&choice, &(*scope)->series, merit_of_scope(*scope, loop));
    consider_if_large(&choice, &course->updates,
                      merit_if_few(&course->updates, loop, MERIT_OPTIMISER));
    consider_if_large(&choice, &marked->optimiser.series,
                      merit_if_few(&marked->optimiser.series, loop, MERIT_OPTIMISER));
    if (marked->frames.series.count >= LEAST_STEPS)
        consider_if_large(&choice, &marked->frames.series, MERIT_FRAME);
    consider_if_large(&choice, &course->tokens, MERIT_TOKEN);
    consider_if_large(&choice, &course->passes, MERIT_FEW_PASSES);
    if (is_one_pass) {
        process->whole.doubt = DOUBT_NO_STACKS;
        consider_if_large(&choice, &process->whole, MERIT_ONE_PASS);
    }
    if (choice.best == &course->tokens && process->loops.has_borrowed)
        course->tokens.doubt = DOUBT_BORROWED_STACKS;
    return choice.best;
}

/* The count of operations until which a series may still be going on, or 0 if it is not settled. */
static uint64_t alive_until(const struct stepped_process *process, const struct step_series *series)
{
    if (series->count < LEAST_SETTLED_STEPS || !holds_enough(process, series))
        return 0;
    return series->start.figures.of[FIGURE_OPERATIONS] +
           MOST_MISSED_STEPS * series->operations / series->count;
}

void stepped_process_review(struct stepped_process *process)
{
    struct marked *marked = &process->marked;
    uint64_t now = process->meter.figures.of[FIGURE_OPERATIONS], until = 0;
    const struct step_series *sure[] = {&process->course.updates, &process->course.tokens,
                                        &marked->optimiser.series, &marked->frames.series};
    for (size_t i = 0; i < COUNT_OF(sure); i++)
        until = GREATER(until, alive_until(process, sure[i]));
    marked_count_inside(marked, &process->meter);
    VECTOR_EACH (scope, &marked->scopes)
        if ((*scope)->is_named_step && fills_its_steps(*scope))
            until = GREATER(until, alive_until(process, &(*scope)->series));
    process->is_settled = marked->wanted || until > now;
    marked->only_named_steps = !marked->wanted && until > now;
    process->review_at = GREATER(until, now + OPERATIONS_A_REVIEW);
}
