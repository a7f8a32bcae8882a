#include "analysis/replay/answer.h"

#include "analysis/replay/path_table.h"
#include "analysis/replay/predictor.h"
#include "print/table_print.h"
#include "print/units.h"

#include <math.h>
#include <string.h>

enum { NAME_WIDTH = 60, PATH_ROWS = 5 };

enum {
    RECORDED,
    REPLAYED,
    UNTRACED,
    UNTRACED_ERROR,
    PREDICTED,
    ERROR,
    BASIS,
    STEPS,
    REPLAYED_STEPS,
    CYCLES,
    BOTTLENECK,
    PATH,
    HAS_CHANGES,
};

static const struct column columns[] = {
    [RECORDED] = {"recorded_ns", NULL, COLUMN_DURATION},
    [REPLAYED] = {"replayed_ns", NULL, COLUMN_DURATION},
    [UNTRACED] = {"untraced_ns", NULL, COLUMN_DURATION},
    [UNTRACED_ERROR] = {"untraced_error_ns", NULL, COLUMN_DURATION},
    [PREDICTED] = {"predicted_ns", NULL, COLUMN_DURATION},
    [ERROR] = {"error_ns", NULL, COLUMN_DURATION},
    [BASIS] = {"basis", NULL, COLUMN_TEXT},
    [STEPS] = {"steps", NULL, COLUMN_COUNT},
    [REPLAYED_STEPS] = {"replayed_steps", NULL, COLUMN_COUNT},
    [CYCLES] = {"broken_cycles", NULL, COLUMN_COUNT},
    [BOTTLENECK] = {"bottleneck", NULL, COLUMN_TABLE},
    [PATH] = {"critical", NULL, COLUMN_TABLE},
    [HAS_CHANGES] = {NULL, NULL, COLUMN_BOOLEAN},
};

enum { KIND, SHARE, NAME, LINE, IS_MOVED };

static const struct column bottleneck_columns[] = {
    [KIND] = {"kind", NULL, COLUMN_TEXT},
    [SHARE] = {"share", NULL, COLUMN_SHARE},
    [NAME] = {"name", NULL, COLUMN_KERNEL},
    [LINE] = {"line", NULL, COLUMN_PATH},
    [IS_MOVED] = {"overlapped", NULL, COLUMN_BOOLEAN},
};

static void set_bottleneck(struct row *answer, const struct predictor *predictor,
                           const struct prediction *prediction)
{
    const struct change *limits = prediction->groups.items[predictor->usual].limits;
    struct bottleneck bottleneck = bottleneck_of(&prediction->path);
    if (!limits && !bottleneck.kind)
        return;
    struct table *table =
        row_set_table(answer, BOTTLENECK, NULL, bottleneck_columns, COUNT_OF(bottleneck_columns));
    struct row *row = table_add_row(table);
    table->is_record = true;
    row_set_integer(row, IS_MOVED, limits != NULL);
    row_set_real(row, SHARE, limits ? 1 : bottleneck.share);
    if (limits) {
        row_set_text(row, KIND, limits->kind == CHANGE_OVERLAP ? "host" : "communication");
        if (limits->line)
            row_set_format(row, LINE, "%s:%u", limits->text, limits->line);
        else
            row_set_text(row, NAME, limits->text);
        return;
    }
    row_set_text(row, KIND, bottleneck.kind);
    row_set_part_name(row, NAME, bottleneck.part, predictor->own_code);
    row_set_place(row, LINE, own_code_shown(predictor->own_code, bottleneck.part->stack));
}

static void note_changes(struct table *table, const struct changes *changes, uint32_t took_effect)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        char line[16] = "";
        if (change->line)
            snprintf(line, sizeof line, ":%u", change->line);
        if (!(took_effect >> i & 1))
            table_add_note(table, NOTE_WARNING,
                           "--%s%s%s%s finds nothing to change in the steps that were replayed.",
                           change_option(change->kind), change->text ? " " : "",
                           change->text ? change->text : "", line);
    }
}

static int64_t replayed_ns(const struct predictor *predictor)
{
    struct prediction unchanged = predict(predictor, &(struct changes){0}, WISH_AS_TRACED);
    int64_t ns = unchanged.groups.items[predictor->usual].ns;
    prediction_free(&unchanged);
    return ns;
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    const struct predictor *predictor = *(struct predictor **)state;
    const struct changes *changes = analysis->options.changes;
    struct table *table = table_new("Prediction", columns, COUNT_OF(columns));
    struct prediction prediction = predict(predictor, changes, WISH_BOUNDS | WISH_USUAL_PATH);
    const struct predicted_group *group = &predictor->groups.items[predictor->usual];
    const struct estimate *changed =
        changes->count ? &prediction.groups.items[predictor->usual] : &group->untraced;
    table->is_record = true;
    if (changed->steps) {
        struct row *row = table_add_row(table);
        row_set_integer(row, RECORDED, group->median_ns);
        row_set_integer(row, REPLAYED, replayed_ns(predictor));
        row_set_integer(row, UNTRACED, group->untraced.ns);
        row_set_integer(row, UNTRACED_ERROR, group->untraced.error_ns);
        row_set_integer(row, PREDICTED, changed->ns);
        row_set_integer(row, ERROR, changed->error_ns);
        row_set_text(row, BASIS, predictor->has_steps ? "step" : "run");
        row_set_integer(row, STEPS, predictor->has_steps ? (int64_t)group->count : 0);
        row_set_integer(row, REPLAYED_STEPS, predictor->is_piecewise ? 0 : (int64_t)changed->steps);
        row_set_integer(row, CYCLES, (int64_t)predictor->unknowns[UNKNOWN_ORDER]);
        row_set_integer(row, HAS_CHANGES, changes->count > 0);
        set_bottleneck(row, predictor, &prediction);
        /* A punctual rank's own steps are left out. */
        uint64_t steps = group->count * changed->steps / group->untraced.steps;
        path_table_fill(
            row_set_table(row, PATH, "Its critical path", path_columns, path_column_count),
            &prediction.path, predictor->own_code, predictor->has_steps ? steps : 0);
        row->cells[PATH].table->row_limit = PATH_ROWS;
        note_changes(table, changes, prediction.took_effect);
        if (changed->power_ns * 3 > changed->error_ns && changes->count)
            table_add_note(table, NOTE_INFO,
                           "The GPU would get less rest. If it then reaches its power limit, its "
                           "kernels slow down, and the step will be near the top of the bound.");
        if (changed->drift_ns * 5 > changed->ns)
            table_add_note(table, NOTE_INFO,
                           "The host's part varied by %s from step to step, so the bound is wide. "
                           "If other work slowed the host, record on a quiet one.",
                           duration_text(changed->drift_ns).text);
        predictor_add_notes(predictor, table);
    }
    prediction_free(&prediction);
    return table;
}

static void print_time(const struct terminal *terminal, const char *title, int64_t ns,
                       const struct cell *error)
{
    terminal_print(terminal, STYLE_PLAIN, "  %-18s%9s", title, duration_text(ns).text);
    if (error)
        terminal_print(terminal, STYLE_FAINT, " %s %s", terminal->unicode ? "\u00b1" : "+-",
                       duration_text(error->integer).text);
}

static void print_bottleneck(const struct cell *cells, const struct terminal *terminal)
{
    const char *kind = cells[KIND].text;
    struct buffer text = {0};
    buffer_printf(&text, "The next bottleneck: %s",
                  strcmp(kind, "host") == 0     ? "the host"
                  : strcmp(kind, "kernel") == 0 ? "kernels"
                  : strcmp(kind, "copy") == 0   ? "copies"
                                                : kind);
    if (cells[IS_MOVED].integer)
        buffer_printf(&text, ", which cannot keep up beside the steps%s",
                      cells[NAME].set ? " in " : "");
    else
        buffer_printf(&text, ", with %s of the path, and most in ",
                      share_text(cells[SHARE].real).text);
    if (cells[NAME].set)
        cell_append_text(&text, &cells[NAME], COLUMN_KERNEL, NAME_WIDTH);
    if (cells[LINE].set) {
        buffer_append_text(&text, " at ");
        cell_append_text(&text, &cells[LINE], COLUMN_PATH, NAME_WIDTH / 2);
    }
    buffer_append_text(&text, ".");
    terminal_print_wrapped(terminal, STYLE_PLAIN, terminal_print(terminal, STYLE_PLAIN, "  "),
                           buffer_text(&text));
    VECTOR_FREE(&text);
}

static void print_answer(const struct table *table, const struct terminal *terminal)
{
    const struct cell *cells = table->rows.items[0]->cells;
    if (cells[STEPS].integer)
        terminal_print(terminal, STYLE_TITLE, "The usual step (%s of %s replayed)",
                       count_text(cells[REPLAYED_STEPS].integer).text,
                       count_text(cells[STEPS].integer).text);
    else
        terminal_print(terminal, STYLE_TITLE, "The run, from its first call to its last work");
    fputc('\n', terminal->stream);
    print_time(terminal, "as recorded", cells[RECORDED].integer, NULL);
    fputc('\n', terminal->stream);
    print_time(terminal, "without tracing", cells[UNTRACED].integer, &cells[UNTRACED_ERROR]);
    fputc('\n', terminal->stream);
    if (cells[HAS_CHANGES].integer) {
        double change =
            (double)cells[PREDICTED].integer / fmax((double)cells[UNTRACED].integer, 1) - 1;
        print_time(terminal, "with the changes", cells[PREDICTED].integer, &cells[ERROR]);
        terminal_print(terminal, change < 0 ? STYLE_GOOD : STYLE_PLAIN, "  %s",
                       change_text(change).text);
        fputc('\n', terminal->stream);
    }
    if (cells[BOTTLENECK].set)
        print_bottleneck(cells[BOTTLENECK].table->rows.items[0]->cells, terminal);
    table_print_notes(table, terminal);
    fputc('\n', terminal->stream);
    table_print(cells[PATH].table, terminal);
}

const struct view answer_view = {
    .name = "whatif",
    .fold = &job_predictor_fold,
    .table = make_table,
    .print = print_answer,
};
