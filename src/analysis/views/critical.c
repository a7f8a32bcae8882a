/* What the steps wait for, as they would run without tracing. */
#include "analysis/replay/path_table.h"
#include "analysis/replay/predictor.h"
#include "print/units.h"

#include <math.h>

static void note_basis(struct table *table, const struct predictor *predictor,
                       const struct prediction *prediction, uint64_t steps)
{
    uint64_t replayed = 0;
    VECTOR_EACH (estimate, &prediction->groups)
        replayed += predictor->is_piecewise ? 0 : estimate->steps;
    if (predictor->has_steps)
        table_add_note(table, NOTE_INFO,
                       "This is the path of %s step%s, or %s without tracing, from a replay of %s. "
                       "Slack is how "
                       "much longer an operation usually might take before a step does.",
                       count_text((int64_t)steps).text, plural(steps),
                       duration_text(llround(prediction->path.ns)).text,
                       count_text((int64_t)replayed).text);
    else
        table_add_note(
            table, NOTE_INFO,
            "Nothing repeats, so this is the path of the whole run, without tracing. "
            "Slack is how much longer an operation usually might take before the run does.");
    predictor_add_notes(predictor, table);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    const struct predictor *predictor = *(struct predictor **)state;
    struct table *table = table_new("Critical path", path_columns, path_column_count);
    struct prediction prediction = predict(predictor, &(struct changes){0}, WISH_WHOLE_PATH);
    uint64_t steps = 0;
    VECTOR_EACH (group, &predictor->groups)
        steps += predictor->has_steps && group->untraced.steps ? group->count : 0;
    table->row_limit = 15;
    path_table_fill(table, &prediction.path, predictor->own_code, steps);
    if (table->rows.count)
        note_basis(table, predictor, &prediction, steps);
    else
        table_add_note(table, NOTE_INFO, "There is no work whose path could be followed.");
    if (analysis->options.matched)
        table_add_note(table, NOTE_WARNING,
                       "Operations that --match leaves out seem to take no time, so waits for them "
                       "are charged to the host or to gaps.");
    prediction_free(&prediction);
    return table;
}

const struct view view_critical = {
    .name = "critical",
    .summary = "what the steps wait for, and how much slack each kernel has",
    .order = 56,
    .presence = VIEW_ON_REQUEST,
    .fold = &job_predictor_fold,
    .table = make_table,
};
