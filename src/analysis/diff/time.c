/* The headline: time a step, split into the GPU's work and the causes of its idle time. */
#include "analysis/diff/diff.h"

#include "analysis/replay/predictor.h"
#include "print/units.h"

#include <math.h>
#include <string.h>

/* Groups are compared like with like if those that both sides have hold this share of the steps. */
#define LEAST_MATCHED_STEPS 0.8

/* Of the measure of tracing's cost, from one recording to the next. */
#define TRACING_DEVIATION 0.03

enum { LEAST_STEPS = 3 };

extern const struct view view_idle;

/* The average step of one side. */
struct average {
    double figures[FIGURE_COUNT];
    double wall_ns, variance; /* the variance is that of the average */
    double steps;
};

/* Here a step has its share of evaluations and checkpoints, and of waits that only look like a
 * server's: no guess may take time out of the comparison. */
static void add_group(struct average *average, const struct step_group *group, double weight)
{
    double count = (double)group->walls.count,
           likely_ns = step_group_mean(group, FIGURE_LIKELY_WAIT);
    double mean_ns =
        histogram_mean(&group->walls) + likely_ns + step_group_mean(group, FIGURE_APART);
    double variance =
        count < 2 ? 0 : fmax(group->whole_squares - count * mean_ns * mean_ns, 0) / (count - 1);
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        average->figures[figure] += step_group_mean(group, figure) * weight;
    average->figures[IDLE_NO_LAUNCH] += likely_ns * weight;
    average->wall_ns += mean_ns * weight;
    average->variance += variance * weight * weight / count;
    average->steps += count;
}

static const struct step_group *group_like(const struct step_series *source,
                                           const struct step_group *like)
{
    for (size_t i = 0; i < source->groups.count; i++) {
        const struct step_group *group = &source->groups.items[i];
        if (group->shape == like->shape && group->name.phase == like->name.phase &&
            (!group->name.label || !like->name.label ||
             strcmp(group->name.label->text, like->name.label->text) == 0))
            return group;
    }
    return NULL;
}

static double steady_steps(const struct step_series *source)
{
    uint64_t count = 0;
    VECTOR_EACH (group, &source->groups)
        count += group->walls.count;
    return (double)count;
}

static void add_unmatched(struct average *average, const struct step_series *source,
                          const struct step_series *other)
{
    for (size_t i = 0; i < source->groups.count; i++) {
        const struct step_group *group = &source->groups.items[i];
        if (!group_like(other, group))
            add_group(average, group, (double)group->walls.count / steady_steps(source));
    }
}

/* Weighs each shape as it was before, so that another mix of shapes is no change. A shape that only
 * one side has, such as a step that now saves a checkpoint, counts there as often as it ran. */
static bool average_by_shape(const struct diff *diff, struct average averages[SIDES])
{
    const struct step_series *before = diff->sides[BEFORE].steps, *after = diff->sides[AFTER].steps;
    double matched[SIDES] = {0};
    for (size_t i = 0; i < before->groups.count; i++) {
        const struct step_group *twin = group_like(after, &before->groups.items[i]);
        matched[BEFORE] += twin ? (double)before->groups.items[i].walls.count : 0;
        matched[AFTER] += twin ? (double)twin->walls.count : 0;
    }
    if (matched[BEFORE] < LEAST_MATCHED_STEPS * steady_steps(before) ||
        matched[AFTER] < LEAST_MATCHED_STEPS * steady_steps(after))
        return false;
    for (size_t i = 0; i < before->groups.count; i++) {
        const struct step_group *group = &before->groups.items[i], *twin = group_like(after, group);
        double weight = (double)group->walls.count / matched[BEFORE];
        if (twin) {
            add_group(&averages[BEFORE], group, weight * matched[BEFORE] / steady_steps(before));
            add_group(&averages[AFTER], twin, weight * matched[AFTER] / steady_steps(after));
        }
    }
    add_unmatched(&averages[BEFORE], before, after);
    add_unmatched(&averages[AFTER], after, before);
    return true;
}

static void average_all(const struct step_series *source, struct average *average)
{
    struct step_group all = {0};
    for (size_t i = 0; i < source->groups.count; i++)
        step_group_merge(&all, &source->groups.items[i]);
    add_group(average, &all, 1);
    histogram_free(&all.walls);
}

static bool is_inferred(const struct step_series *source)
{
    return source->kind == STEPS_BY_SEQUENCE || source->doubt != DOUBT_NONE;
}

/* Steps that were found, not marked, may be cut differently on the two sides: a graph of twenty
 * like kernels is one step, and the same launched one by one are twenty. */
static void even_out_steps(struct diff *diff, struct average averages[SIDES])
{
    struct diff_side *sides = diff->sides;
    double size_ratio =
        averages[BEFORE].figures[FIGURE_OPERATIONS] / averages[AFTER].figures[FIGURE_OPERATIONS];
    double run_ratio = (double)sides[BEFORE].scopes->root.operations /
                       (double)sides[AFTER].scopes->root.operations;
    if (!(is_inferred(sides[BEFORE].steps) || is_inferred(sides[AFTER].steps)) ||
        fabs(log(size_ratio)) < log(1.5) || fabs(log(run_ratio)) > fabs(log(size_ratio)) / 2)
        return;
    enum side finer = size_ratio > 1 ? AFTER : BEFORE;
    double scale = size_ratio > 1 ? size_ratio : 1 / size_ratio;
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        averages[finer].figures[figure] *= scale;
    averages[finer].wall_ns *= scale;
    averages[finer].variance *= scale * scale;
    sides[finer].units /= scale;
    VECTOR_PUSH(&diff->warnings,
                text_copy("The runs repeat at different lengths, so steps were scaled to the same "
                          "number of operations. A scope around each step would be surer."));
}

/* Found steps are not alike if one side has far fewer of them, each with far more work: its many
 * small launches were fused, say, and each is taken for a step. */
static bool are_unlike(const struct diff *diff, const struct average averages[SIDES])
{
    const struct diff_side *sides = diff->sides;
    double more_steps = log(sides[AFTER].units / sides[BEFORE].units);
    double more_work = log(fmax(averages[AFTER].figures[FIGURE_BUSY], 1) /
                           fmax(averages[BEFORE].figures[FIGURE_BUSY], 1));
    return (is_inferred(sides[BEFORE].steps) || is_inferred(sides[AFTER].steps)) &&
           more_steps * more_work < 0 && fabs(more_steps) > log(1.5) && fabs(more_work) > log(1.5);
}

static void give_up_steps(struct diff *diff, struct average averages[SIDES])
{
    diff->by_step = false;
    for (enum side side = BEFORE; side < SIDES; side++) {
        diff->sides[side].units = 1;
        averages[side] = (struct average){0};
    }
    VECTOR_PUSH(&diff->warnings,
                text_copy("The launches that repeat in the two runs are not alike, so whole runs "
                          "are compared. A scope around each step would be surer."));
}

static void average_steps(struct diff *diff, struct average averages[SIDES])
{
    bool by_shape = average_by_shape(diff, averages);
    for (enum side side = BEFORE; side < SIDES; side++) {
        struct diff_side *each = &diff->sides[side];
        if (!by_shape)
            average_all(each->steps, &averages[side]);
        each->units = (double)each->steps->count;
    }
    even_out_steps(diff, averages);
    if (!by_shape && are_unlike(diff, averages))
        give_up_steps(diff, averages);
    else if (LESSER(averages[BEFORE].steps, averages[AFTER].steps) < 2)
        VECTOR_PUSH(&diff->warnings,
                    text_copy("One step after the warm-up says nothing of the noise."));
}

static void sum_gpu_time(const struct diff_side *side, struct average *average)
{
    for (size_t i = 0; i < side->busy->by_device.count; i++)
        average->wall_ns += (double)side->busy->by_device.items[i].busy_ns;
    average->figures[FIGURE_BUSY] = average->wall_ns;
    average->variance = side->scopes->root.variance;
    average->steps = (double)side->scopes->root.operations;
}

/* The whole run, on the average device. */
static void average_run(const struct diff_side *side, struct average *average)
{
    const struct steps *steps = analysis_require(side->analysis, &steps_fold);
    double devices = 0;
    for (size_t i = 0; i < side->busy->by_device.count; i++)
        devices += side->busy->by_device.items[i].began;
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        if (figure != IDLE_NOT_RECORDED)
            average->figures[figure] = (double)steps->run.of[figure] / fmax(devices, 1);
        average->wall_ns += figure <= FIGURE_BUSY ? average->figures[figure] : 0;
    }
}

enum { PART, SHOWN_PART, TIME_BEFORE, TIME_AFTER, DELTA, CHANGE, LINE, SCOPE };

static const struct column time_columns[] = {
    [PART] = {"part", NULL, COLUMN_TEXT},
    [SHOWN_PART] = {NULL, "part", COLUMN_TEXT},
    [TIME_BEFORE] = {"before_ns", "before", COLUMN_DURATION},
    [TIME_AFTER] = {"after_ns", "after", COLUMN_DURATION},
    [DELTA] = {"delta_ns", "difference", COLUMN_DURATION_CHANGE},
    [CHANGE] = {"change", "change", COLUMN_CHANGE, 2},
    [LINE] = {"line", "grew most at", COLUMN_PATH},
    [SCOPE] = {"scope", "in scope", COLUMN_SCOPE, 1},
};

static struct row *add_part(struct table *table, const char *part, double before_ns,
                            double after_ns)
{
    struct row *row = table_add_row(table);
    row_set_text(row, PART, part);
    row_set_integer(row, TIME_BEFORE, llround(before_ns));
    row_set_integer(row, TIME_AFTER, llround(after_ns));
    row_set_integer(row, DELTA, llround(after_ns - before_ns));
    row_set_ratio(row, CHANGE, after_ns - before_ns, before_ns);
    return row;
}

struct idle_place {
    double growth_ns, longest_ns;
    const struct row *row; /* its longest, after */
};

/* Places are matched by their function and text, which stay when lines move. */
static struct idle_place *place_of(struct dictionary *places, const struct row *row)
{
    const struct cell *function = row_find(row, "function"), *source = row_find(row, "source");
    const struct cell *line = row_find(row, "line"), *scope = row_find(row, "scope");
    const char *detail = source->set                             ? source->text
                         : line->set && strrchr(line->text, ':') ? strrchr(line->text, ':')
                                                                 : "";
    char *key = text_format("%s\n%s",
                            function->set ? function->text
                            : scope->set  ? scope->text
                                          : "",
                            detail);
    struct dictionary_entry *entry = dictionary_enter(places, key, strlen(key));
    free(key);
    if (!entry->value)
        entry->value = ARENA_NEW(&places->arena, struct idle_place);
    return entry->value;
}

/* A wait that only looks like a server's stays in the step, as time with nothing launched. */
static bool is_part_of(const char *cause, const char *part)
{
    return strcmp(cause, part) == 0 || (strcmp(cause, idle_cause_name(IDLE_NO_REQUESTS)) == 0 &&
                                        strcmp(part, idle_cause_name(IDLE_NO_LAUNCH)) == 0);
}

static void name_growth(const struct diff *diff, struct row *part, struct table *const idle[SIDES])
{
    struct dictionary places = {0};
    const struct idle_place *most = NULL;
    for (enum side side = BEFORE; side < SIDES; side++)
        for (size_t i = 0; i < idle[side]->rows.count; i++) {
            const struct row *row = idle[side]->rows.items[i];
            if (!is_part_of(row_find(row, "cause")->text, part->cells[PART].text))
                continue;
            struct idle_place *place = place_of(&places, row);
            int64_t startup_ns = diff->by_step ? row_find(row, "startup_ns")->integer : 0;
            double steady_ns = (double)(row_find(row, "total_ns")->integer - startup_ns);
            place->growth_ns += (side == AFTER ? steady_ns : -steady_ns) / diff->sides[side].units;
            if (side == AFTER && steady_ns > place->longest_ns)
                *place = (struct idle_place){place->growth_ns, steady_ns, row};
            if (place->row && (!most || place->growth_ns > most->growth_ns))
                most = place;
        }
    if (most) {
        row_set_text(part, LINE, row_find(most->row, "line")->text);
        row_set_text(part, SCOPE, row_find(most->row, "scope")->text);
    }
    dictionary_free(&places);
}

static void add_idle_parts(struct diff *diff, const struct average averages[SIDES])
{
    struct table *idle[SIDES];
    for (enum side side = BEFORE; side < SIDES; side++)
        idle[side] = analysis_table(diff->sides[side].analysis, &view_idle);
    for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
        double before_ns = averages[BEFORE].figures[cause],
               after_ns = averages[AFTER].figures[cause];
        if (before_ns < 0.5 && after_ns < 0.5)
            continue;
        struct row *row = add_part(diff->time, idle_cause_name(cause), before_ns, after_ns);
        row_set_format(row, SHOWN_PART, "  idle: %s", idle_cause_phrase(cause));
        if (after_ns - before_ns > 0.01 * diff->time_ns[BEFORE])
            name_growth(diff, row, idle);
    }
    table_free(idle[BEFORE]);
    table_free(idle[AFTER]);
}

static void compare_launches(struct diff *diff, const struct average averages[SIDES])
{
    static const struct column columns[] = {{"kind", "kind", COLUMN_TEXT},
                                            {"before", "before", COLUMN_REAL},
                                            {"after", "after", COLUMN_REAL}};
    static const struct {
        const char *kind;
        int figure;
    } kinds[] = {{"graph", FIGURE_GRAPH_LAUNCHES}, {"eager", FIGURE_EAGER_LAUNCHES}};
    double growth[COUNT_OF(kinds)];
    diff->launches = table_new("Launches a step", columns, COUNT_OF(columns));
    for (size_t i = 0; diff->by_step && i < COUNT_OF(kinds); i++) {
        struct row *row = table_add_row(diff->launches);
        row_set_text(row, 0, kinds[i].kind);
        row_set_real(row, 1, averages[BEFORE].figures[kinds[i].figure]);
        row_set_real(row, 2, averages[AFTER].figures[kinds[i].figure]);
        growth[i] = row->cells[2].real - row->cells[1].real;
    }
    if (diff->by_step && growth[0] < -0.1 * averages[BEFORE].figures[FIGURE_GRAPH_LAUNCHES] &&
        growth[1] > 0.5)
        VECTOR_PUSH(&diff->warnings,
                    text_copy("A graph was lost: work that was replayed is now launched eagerly."));
}

/* A cost that only one side has measured would make that side seem the faster. */
static bool can_leave_tracing_out(struct diff *diff, const struct average averages[SIDES])
{
    bool is_measured[SIDES];
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct predictor *predictor =
            analysis_require(diff->sides[side].analysis, &predictor_fold);
        is_measured[side] = !predictor->has_unmeasured_costs;
    }
    if (is_measured[BEFORE] == is_measured[AFTER])
        return true;
    const struct average *measured = &averages[is_measured[BEFORE] ? BEFORE : AFTER];
    if (measured->figures[IDLE_TRACING] > 0.01 * measured->wall_ns)
        VECTOR_PUSH(&diff->warnings,
                    text_copy("Tracing's cost was measured in only one of the runs, so both are "
                              "compared as they were traced."));
    return false;
}

static void leave_tracing_out(struct average averages[SIDES], double tracing_ns[SIDES])
{
    for (enum side side = BEFORE; side < SIDES; side++) {
        struct average *average = &averages[side];
        tracing_ns[side] = average->figures[IDLE_TRACING];
        average->figures[IDLE_TRACING] = 0;
        average->wall_ns -= tracing_ns[side];
        average->variance += pow(TRACING_DEVIATION * tracing_ns[side], 2);
    }
}

static double change_of(const struct average averages[SIDES])
{
    return fmax(averages[AFTER].wall_ns, 1) / fmax(averages[BEFORE].wall_ns, 1) - 1;
}

static void set_headline(struct diff *diff, enum diff_basis basis,
                         const struct average averages[SIDES])
{
    diff->basis = basis;
    for (enum side side = BEFORE; side < SIDES; side++)
        diff->time_ns[side] = fmax(averages[side].wall_ns, 1);
    diff->change = change_of(averages);
    if (basis == BASIS_WALL_TIME)
        return;
    diff->noise = noise_factor(LESSER(averages[BEFORE].steps, averages[AFTER].steps)) *
                  sqrt(averages[BEFORE].variance + averages[AFTER].variance) /
                  diff->time_ns[BEFORE];
    diff->sure_change = diff->change - diff->noise;
}

static void add_parts(struct diff *diff, const struct average averages[SIDES])
{
    const char *whole = diff->by_step ? "step" : "run";
    bool busy_only = diff->basis == BASIS_GPU_TIME;
    diff->time = table_new(diff->by_step ? "Time a step" : "Time in all", time_columns,
                           COUNT_OF(time_columns));
    if (!busy_only)
        row_set_text(add_part(diff->time, whole, diff->time_ns[BEFORE], diff->time_ns[AFTER]),
                     SHOWN_PART, whole);
    row_set_text(add_part(diff->time, "busy", averages[BEFORE].figures[FIGURE_BUSY],
                          averages[AFTER].figures[FIGURE_BUSY]),
                 SHOWN_PART, busy_only ? "kernels and copies" : "  kernels and copies");
    if (!busy_only)
        add_idle_parts(diff, averages);
    double before_ns = averages[BEFORE].figures[FIGURE_APART],
           after_ns = averages[AFTER].figures[FIGURE_APART];
    if (before_ns >= 0.5 || after_ns >= 0.5)
        row_set_text(add_part(diff->time, "between_steps", before_ns, after_ns), SHOWN_PART,
                     "  evaluations and checkpoints");
}

static void add_time_apart(struct diff *diff, const struct average averages[SIDES])
{
    double before_ns = averages[BEFORE].figures[FIGURE_BETWEEN_REQUESTS];
    double after_ns = averages[AFTER].figures[FIGURE_BETWEEN_REQUESTS];
    if (before_ns >= 0.5 || after_ns >= 0.5)
        row_set_text(add_part(diff->time, idle_cause_name(IDLE_NO_REQUESTS), before_ns, after_ns),
                     SHOWN_PART, "apart: between requests");
}

void diff_time(struct diff *diff)
{
    struct average averages[SIDES] = {0}, runs[SIDES] = {0};
    /* Where --match leaves work out, its time looks idle. */
    bool has_wall_time = true;
    if (diff->by_step)
        average_steps(diff, averages);
    for (enum side side = BEFORE; side < SIDES; side++) {
        if (!diff->by_step)
            sum_gpu_time(&diff->sides[side], &averages[side]);
        average_run(&diff->sides[side], &runs[side]);
        has_wall_time &= !diff->sides[side].analysis->options.matched;
    }
    if (can_leave_tracing_out(diff, diff->by_step ? averages : runs)) {
        leave_tracing_out(runs, diff->tracing_ns);
        if (diff->by_step)
            leave_tracing_out(averages, diff->tracing_ns);
    }
    for (enum side side = BEFORE; side < SIDES; side++)
        diff->run_ns[side] = runs[side].wall_ns;
    set_headline(diff, diff->by_step ? BASIS_STEP : BASIS_GPU_TIME, averages);
    if (!diff->by_step && has_wall_time && change_of(runs) > fmax(diff->change, 0))
        set_headline(diff, BASIS_WALL_TIME, runs);
    diff->has_few_steps = diff->by_step && has_wall_time &&
                          LESSER(averages[BEFORE].steps, averages[AFTER].steps) < LEAST_STEPS;
    add_parts(diff, diff->basis == BASIS_WALL_TIME ? runs : averages);
    add_time_apart(diff, diff->by_step ? averages : runs);
    if (diff->tracing_ns[BEFORE] + diff->tracing_ns[AFTER] >= 1)
        table_add_note(diff->time, NOTE_INFO,
                       "These times are without tracing, which added %s before and %s after.",
                       duration_text(llround(diff->tracing_ns[BEFORE])).text,
                       duration_text(llround(diff->tracing_ns[AFTER])).text);
    if (diff->basis == BASIS_WALL_TIME)
        VECTOR_PUSH(&diff->warnings,
                    text_copy("With no steps to compare, the time includes start-up, and the noise "
                              "is only that of the GPU's work. A scope around each step would be "
                              "surer."));
    else if (has_wall_time)
        table_add_note(diff->time, NOTE_INFO,
                       "The whole run, from its first operation to its last, went from %s to %s.",
                       duration_text(llround(diff->run_ns[BEFORE])).text,
                       duration_text(llround(diff->run_ns[AFTER])).text);
    compare_launches(diff, averages);
}
