/* Chooses among the ways in which a process was cut into steps. */
#include "analysis/steps/process.h"

#include <string.h>

enum { LEAST_STEPS = 3 };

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

static bool sounds_like_step(const char *name)
{
    return strcasestr(name, "step") || strcasestr(name, "iter") || strcasestr(name, "frame");
}

static enum merit merit_of_scope(const struct stepped_process *process,
                                 const struct scope_series *scope, const struct step_series *loop)
{
    const struct step_series *series = &scope->series;
    const char *name = series->path->label->text;
    enum phase phase = phase_of_scope_name(name);
    bool is_whole = scope->inside * 4 >= series->operations && !strcasestr(name, "epoch");
    /* A scope that comes far more often than the program's sure loop is around a part of a step,
     * and one that comes far less often is around many. */
    bool is_loop_sure = loop && loop->doubt == DOUBT_NONE && loop->kind == STEPS_BY_LOOP;
    bool disagrees =
        is_loop_sure && (series->count >= 2 * loop->count || loop->count >= 2 * series->count);
    uint64_t passes = process->course.passes.count;
    if (scope_name_is_step(name) || (is_whole && (phase == PHASE_PREFILL || phase == PHASE_DECODE)))
        return MERIT_STEP_SCOPE;
    if (phase != PHASE_OTHER && phase != PHASE_FORWARD)
        return series->count < LEAST_STEPS ? MERIT_NONE : MERIT_SMALL_SCOPE;
    if (is_whole && series->path->kind == SCOPE_USER && sounds_like_step(name))
        return series->count >= LEAST_STEPS ? MERIT_STEP_SCOPE
               : loop && loop->count >= LEAST_STEPS * series->count && loop->doubt == DOUBT_NONE
                   ? MERIT_SMALL_SCOPE
                   : MERIT_FEW_STEP_SCOPES;
    if (series->path->kind == SCOPE_MODULE)
        return series->count < LEAST_STEPS || disagrees ? MERIT_ONE_PASS : MERIT_MODULE;
    if (series->count < LEAST_STEPS)
        return MERIT_NONE;
    bool is_layer =
        passes >= LEAST_STEPS && series->count >= 2 * passes && loop && loop->count <= passes;
    return is_whole && !disagrees && !is_layer ? MERIT_WHOLE_SCOPE : MERIT_SMALL_SCOPE;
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
        consider_if_large(&choice, &(*scope)->series, merit_of_scope(process, *scope, loop));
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
