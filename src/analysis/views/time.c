/* Where the wall time went, by phase, from start to exit. */
#include "analysis/steps/steps.h"
#include "print/units.h"

/* People see a phase only if it has this share, unless they ask for every row. */
#define LEAST_SHOWN_SHARE 0.005

enum { PHASE, TOTAL, SHARE, BUSY, BUSY_SHARE, COUNT, SHOWN_COUNT, SHOWN_PHASE };

static const struct column columns[] = {
    [PHASE] = {"phase", NULL, COLUMN_TEXT},
    [TOTAL] = {"total_ns", "time", COLUMN_DURATION},
    [SHARE] = {"share", "share", COLUMN_SHARE},
    [BUSY] = {"busy_ns", NULL, COLUMN_DURATION},
    [BUSY_SHARE] = {"busy_share", "GPU busy", COLUMN_SHARE},
    [COUNT] = {"count", NULL, COLUMN_COUNT},
    [SHOWN_COUNT] = {NULL, "times", COLUMN_COUNT, 1},
    [SHOWN_PHASE] = {NULL, "phase", COLUMN_TEXT},
};

static void add_row(struct table *table, const struct steps *steps, enum phase phase, bool has_busy)
{
    const struct phase_sum *sum = &steps->time->sums[phase];
    struct row *row = table_add_row(table);
    row_set_text(row, PHASE, phase_name(phase));
    row_set_text(row, SHOWN_PHASE, phase_phrase(phase));
    row_set_integer(row, TOTAL, sum->ns);
    row_set_ratio(row, SHARE, (double)sum->ns, (double)steps->time->total_ns);
    if (has_busy && phase != PHASE_NOT_RECORDED) {
        row_set_integer(row, BUSY, sum->busy_ns);
        row_set_ratio(row, BUSY_SHARE, (double)sum->busy_ns, (double)sum->ns);
    }
    row_set_integer(row, COUNT, (int64_t)GREATER(sum->count, 1));
    if (sum->count > 1)
        row_set_integer(row, SHOWN_COUNT, (int64_t)sum->count);
    row->minor = (double)sum->ns < LEAST_SHOWN_SHARE * (double)steps->time->total_ns;
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    const struct steps *steps = state;
    const struct wall_account *time = steps->time;
    struct table *table = table_new("Where the time went", columns, COUNT_OF(columns));
    table->row_limit = 8;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (time->sums[phase].ns > 0)
            add_row(table, steps, phase, !analysis->options.matched);
    table_sort(table, TOTAL);
    if (!table->rows.count)
        table_add_note(table, NOTE_INFO, "No process was recorded; the health view may say why.");
    else if (analysis->options.matched)
        table_add_note(table, NOTE_WARNING,
                       "--match leaves out work whose phase is then not known.");
    else if (time->processes > 1)
        table_add_note(table, NOTE_INFO,
                       "Of %s in all. Its %s processes are averaged where they ran side by side.",
                       duration_text(time->total_ns).text,
                       count_text((int64_t)time->processes).text);
    return table;
}

const struct view view_time = {
    .name = "time",
    .summary = "where the wall time went, by phase, from start to exit",
    .order = 15,
    .presence = VIEW_IF_ANY,
    .fold = &steps_fold,
    .table = make_table,
};
