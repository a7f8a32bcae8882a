/* Step times by group, with warm-up set apart and what differed in each group's slowest. */
#include "analysis/steps.h"
#include "analysis/own_code.h"
#include "print/short_name.h"
#include "print/units.h"

#include <math.h>

/* The slowest step is explained only if it is this much slower than the median. */
#define NOTABLE_RATIO 1.1
enum { MOST_EXPLAINED = 3, LEAST_EXPLAINED_STEPS = 4, NAME_WIDTH = 48 };

static const char *const kind_names[] = {
    [STEPS_BY_SCOPE] = "scope", [STEPS_BY_OPTIMISER] = "optimiser",
    [STEPS_BY_FRAME] = "frame", [STEPS_BY_SEQUENCE] = "sequence",
    [STEPS_BY_GRAPH] = "graph",
};

enum {
    COUNT,
    MEDIAN,
    P99,
    MOST,
    MEAN,
    DEVIATION,
    TOTAL,
    BUSY,
    BUSY_SHARE,
    OPERATIONS,
    GRAPH_LAUNCHES,
    EAGER_LAUNCHES,
    SOURCE,
    NAME,
    SHOWN_NAME,
    WARM_UP,
    MIXED,
    IDLE,
    SLOWEST,
};

static const struct column columns[] = {
    [COUNT] = {"count", "steps", COLUMN_COUNT},
    [MEDIAN] = {"median_ns", "median", COLUMN_DURATION},
    [P99] = {"p99_ns", "p99", COLUMN_DURATION},
    [MOST] = {"max_ns", "slowest", COLUMN_DURATION, 2},
    [MEAN] = {"mean_ns", NULL, COLUMN_DURATION},
    [DEVIATION] = {"deviation_ns", NULL, COLUMN_DURATION},
    [TOTAL] = {"total_ns", "total", COLUMN_DURATION, 4},
    [BUSY] = {"busy_ns", NULL, COLUMN_DURATION},
    [BUSY_SHARE] = {NULL, "GPU busy", COLUMN_SHARE, 1},
    [OPERATIONS] = {"operations", "operations", COLUMN_REAL, 3},
    [GRAPH_LAUNCHES] = {"graph_launches", NULL, COLUMN_REAL},
    [EAGER_LAUNCHES] = {"eager_launches", NULL, COLUMN_REAL},
    [SOURCE] = {"source", NULL, COLUMN_TEXT},
    [NAME] = {"name", NULL, COLUMN_TEXT},
    [SHOWN_NAME] = {NULL, "group", COLUMN_TEXT},
    [WARM_UP] = {"warm_up", NULL, COLUMN_BOOLEAN},
    [MIXED] = {"mixed_shapes", NULL, COLUMN_BOOLEAN},
    [IDLE] = {"idle", NULL, COLUMN_TABLE},
    [SLOWEST] = {"slowest", NULL, COLUMN_TABLE},
};

static const struct column idle_columns[] = {
    {"cause", NULL, COLUMN_TEXT},
    {"mean_ns", NULL, COLUMN_DURATION},
};

enum { NUMBER, SCOPE_NAME, START, WALL, CAUSE, EXCESS, KERNEL, LINE, DIFFERENCE };

static const struct column slowest_columns[] = {
    [NUMBER] = {"number", NULL, COLUMN_ID},
    [SCOPE_NAME] = {"name", NULL, COLUMN_TEXT},
    [START] = {"start_ns", NULL, COLUMN_TIME},
    [WALL] = {"wall_ns", NULL, COLUMN_DURATION},
    [CAUSE] = {"cause", NULL, COLUMN_TEXT},
    [EXCESS] = {"excess_ns", NULL, COLUMN_DURATION},
    [KERNEL] = {"operation", NULL, COLUMN_KERNEL},
    [LINE] = {"line", NULL, COLUMN_PATH},
    [DIFFERENCE] = {"difference", NULL, COLUMN_TEXT},
};

/* How much more of a figure the slowest step has than the others have on average. */
static double excess_of(const struct step_group *group, int figure)
{
    double own = (double)group->slowest.figures.of[figure];
    return own - ((double)group->sums.of[figure] - own) / (double)(group->walls.count - 1);
}

static void explain_slowest(struct row *row, const struct step_group *group)
{
    const struct odd_operation *odd = &group->slowest.odd;
    struct buffer text = {0};
    int most = FIGURE_BUSY;
    for (int figure = 0; figure < FIGURE_BUSY; figure++)
        most = excess_of(group, figure) > excess_of(group, most) ? figure : most;
    int64_t excess_ns = llround(excess_of(group, most));
    int64_t more_operations = llround(excess_of(group, FIGURE_OPERATIONS));
    bool busy = most == FIGURE_BUSY;
    row_set_text(row, CAUSE, busy ? "busy" : idle_cause_name(most));
    row_set_integer(row, EXCESS, excess_ns);
    buffer_printf(&text, "%s more %s%s", duration_text(excess_ns).text,
                  busy ? "GPU work" : "idle time, ", busy ? "" : idle_cause_phrase(most));
    if (odd->work && odd->excess_is_gap != busy && odd->excess_ns * 4 >= excess_ns) {
        row_set_place(row, LINE, odd->frame);
        if (busy) {
            row_set_name(row, KERNEL, odd->work->name);
            buffer_append_text(&text, ", most in ");
            short_name_append(&text, odd->work->name->text, odd->work->name->length, NAME_WIDTH);
        }
        if (odd->frame) {
            buffer_append_text(&text, " at ");
            short_path_append(&text, row->cells[LINE].text, row->cells[LINE].length, 0, NAME_WIDTH);
        }
    }
    if (more_operations)
        buffer_printf(&text, "; %s %s operation%s", count_text(llabs(more_operations)).text,
                      more_operations > 0 ? "more" : "fewer",
                      plural((uint64_t)llabs(more_operations)));
    row_set_text(row, DIFFERENCE, buffer_text(&text));
    VECTOR_FREE(&text);
}

static void set_slowest(struct row *group_row, const struct step_group *group, bool warm_up)
{
    const struct step *step = &group->slowest;
    struct table *table =
        row_set_table(group_row, SLOWEST, NULL, slowest_columns, COUNT_OF(slowest_columns));
    struct row *row = table_add_row(table);
    table->is_record = true;
    row_set_integer(row, NUMBER, (int64_t)step->number);
    row_set_name(row, SCOPE_NAME, step->name);
    row_set_integer(row, START, step->start_ns);
    row_set_integer(row, WALL, step->wall_ns);
    if (warm_up || group->walls.count < 2)
        return;
    explain_slowest(row, group);
    if (group_row->table->notes.count < MOST_EXPLAINED &&
        group->walls.count >= LEAST_EXPLAINED_STEPS &&
        (double)step->wall_ns > NOTABLE_RATIO * (double)group_row->cells[MEDIAN].integer)
        table_add_note(group_row->table, NOTE_INFO, "The slowest of '%s', number %s at %s, had %s.",
                       group_row->cells[SHOWN_NAME].text, count_text((int64_t)step->number).text,
                       time_text(step->start_ns).text, row->cells[DIFFERENCE].text);
}

static void set_names(struct row *row, const struct step_source *source,
                      const struct step_group *group, size_t position)
{
    const struct label *label = group->label   ? group->label
                                : source->path ? source->path->label
                                               : NULL;
    const char *name = label ? label->text : source->kind == STEPS_BY_FRAME ? "frame" : "step";
    bool ambiguous = false,
         graphs = group->sums.of[FIGURE_GRAPH_LAUNCHES] * 2 >= group->walls.count;
    row_set_text(row, NAME, name);
    if (group == &source->warm_up) {
        row_set_text(row, SHOWN_NAME, "warm-up");
        return;
    }
    for (size_t i = 0; i < source->groups.count; i++)
        ambiguous |= i != position && source->groups.items[i].label == group->label;
    if (ambiguous)
        row_set_format(row, SHOWN_NAME, "%s, shape %zu%s", name, position + 1,
                       graphs ? " (graph)" : "");
    else
        row_set_format(row, SHOWN_NAME, "%s%s", name, graphs ? " (graph)" : "");
}

static void add_row(struct table *table, const struct step_source *source,
                    const struct step_group *group)
{
    const struct histogram *walls = &group->walls;
    struct row *row = table_add_row(table);
    set_names(row, source, group, table->rows.count - 1);
    row_set_integer(row, COUNT, (int64_t)walls->count);
    row_set_integer(row, MEDIAN, histogram_quantile(walls, 0.5));
    row_set_integer(row, P99, histogram_quantile(walls, 0.99));
    row_set_integer(row, MOST, walls->most);
    row_set_integer(row, MEAN, llround(histogram_mean(walls)));
    row_set_integer(row, DEVIATION, llround(histogram_deviation(walls)));
    row_set_integer(row, TOTAL, walls->total);
    row_set_integer(row, BUSY, llround(step_group_mean(group, FIGURE_BUSY)));
    row_set_ratio(row, BUSY_SHARE, (double)group->sums.of[FIGURE_BUSY], (double)walls->total);
    row_set_real(row, OPERATIONS, step_group_mean(group, FIGURE_OPERATIONS));
    row_set_real(row, GRAPH_LAUNCHES, step_group_mean(group, FIGURE_GRAPH_LAUNCHES));
    row_set_real(row, EAGER_LAUNCHES, step_group_mean(group, FIGURE_EAGER_LAUNCHES));
    row_set_text(row, SOURCE, kind_names[source->kind]);
    row_set_integer(row, WARM_UP, group == &source->warm_up);
    row_set_integer(row, MIXED, group->mixed);
    struct table *idle = row_set_table(row, IDLE, NULL, idle_columns, COUNT_OF(idle_columns));
    for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
        if (!group->sums.of[cause])
            continue;
        struct row *part = table_add_row(idle);
        row_set_text(part, 0, idle_cause_name(cause));
        row_set_integer(part, 1, llround(step_group_mean(group, cause)));
    }
    table_sort(idle, 1);
    set_slowest(row, group, group == &source->warm_up);
}

static void note_source(struct table *table, const struct step_source *source)
{
    static const char *const phrases[] = {
        [STEPS_BY_SCOPE] = "begins with each scope ",
        [STEPS_BY_OPTIMISER] = "ends with each step of the optimiser",
        [STEPS_BY_FRAME] = "is a frame",
        [STEPS_BY_SEQUENCE] = "is a repeating sequence of launches, from ",
        [STEPS_BY_GRAPH] = "begins with each launch of a graph",
    };
    struct buffer what = {0};
    if (source->path)
        buffer_printf(&what, "'%s'", source->path->label->text);
    else if (source->anchor)
        short_name_append(&what, source->anchor->name->text, source->anchor->name->length,
                          NAME_WIDTH);
    table_add_note(table, NOTE_INFO, "A step %s%s; --step NAME chooses a scope.",
                   phrases[source->kind], buffer_text(&what));
    VECTOR_FREE(&what);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    const struct step_source *source = ((const struct steps *)state)->chosen;
    struct table *table = table_new("Steps", columns, COUNT_OF(columns));
    table->row_limit = 10;
    if (!source && analysis->options.step)
        table_add_note(table, NOTE_WARNING,
                       "No scope named '%s' launched any work; the tree view lists the scopes.",
                       analysis->options.step);
    else if (!source)
        table_add_note(table, NOTE_INFO,
                       "Nothing repeats. Record at least three steps, and for the best results "
                       "put a scope around each.");
    if (!source)
        return table;
    for (size_t i = 0; i < source->groups.count; i++)
        add_row(table, source, &source->groups.items[i]);
    if (source->warm_up.walls.count)
        add_row(table, source, &source->warm_up);
    note_source(table, source);
    return table;
}

const struct view view_steps = {
    .name = "steps",
    .summary = "time a step, and what differed in the slowest",
    .order = 54,
    .presence = VIEW_IF_ANY,
    .fold = &steps_fold,
    .table = make_table,
};
