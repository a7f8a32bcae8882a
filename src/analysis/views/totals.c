/* The whole run's totals, from a recording that keeps only its last stretch. */
#include "analysis/analysis.h"
#include "base/map.h"
#include "print/units.h"

struct total {
    const struct name *name;
    enum operation_kind kind;
    int64_t count, total_ns;
};

struct totals {
    const struct timeline *timeline;
    struct map by_key;
    VECTOR(struct total *) all;
    struct arena arena;
    int64_t until_ns;
};

/* Each record restates its name's total over all inputs, so the last one holds. */
static void add(void *state, const struct event *event)
{
    struct totals *totals = state;
    if (event->record->kind != RECORD_total)
        return;
    const struct total_record *record = RECORD_AS(total, event->record);
    uint64_t key = (uint64_t)record->kind << 32 | record->name;
    struct total *total = map_get(&totals->by_key, key);
    if (!total) {
        map_put(&totals->by_key, key, total = ARENA_NEW(&totals->arena, struct total));
        VECTOR_PUSH(&totals->all, total);
    }
    *total = (struct total){timeline_name(totals->timeline, record->name), record->kind,
                            (int64_t)LESSER(record->count, INT64_MAX),
                            (int64_t)LESSER(record->total_ns, INT64_MAX)};
    totals->until_ns = GREATER(totals->until_ns, event->time_ns);
}

enum { TOTAL, COUNT, MEAN, KIND, NAME };

static const struct column columns[] = {
    [TOTAL] = {"total_ns", "total", COLUMN_DURATION}, [COUNT] = {"count", "count", COLUMN_COUNT},
    [MEAN] = {"mean_ns", "mean", COLUMN_DURATION, 2}, [KIND] = {"kind", "kind", COLUMN_TEXT, 1},
    [NAME] = {"name", "name", COLUMN_KERNEL},
};

static struct table *make_table(void *state, struct analysis *analysis)
{
    (void)analysis;
    struct totals *totals = state;
    struct table *table = table_new("Totals of the whole run", columns, COUNT_OF(columns));
    table->row_limit = 15;
    VECTOR_EACH (each, &totals->all) {
        const struct total *total = *each;
        struct row *row = table_add_row(table);
        row_set_integer(row, TOTAL, total->total_ns);
        row_set_integer(row, COUNT, total->count);
        if (total->count)
            row_set_integer(row, MEAN, total->total_ns / total->count);
        row_set_text(row, KIND, operation_kind_name(total->kind));
        row_set_name(row, NAME, total->name);
    }
    table_sort(table, TOTAL);
    if (!table->rows.count)
        table_add_note(
            table, NOTE_INFO,
            "Only 'gputape record --keep' needs them: here the other views have the whole run.");
    else
        table_add_note(
            table, NOTE_INFO,
            "From the start until %s. The other views have only the stretch that was kept.",
            time_text(totals->until_ns).text);
    return table;
}

static void open_totals(void *state, struct analysis *analysis)
{
    ((struct totals *)state)->timeline = analysis->timeline;
}

static void close_totals(void *state)
{
    struct totals *totals = state;
    map_free(&totals->by_key);
    VECTOR_FREE(&totals->all);
    arena_free(&totals->arena);
}

static const struct fold fold = {
    .size = sizeof(struct totals),
    .events = EVENT_BIT(EVENT_MOMENT),
    .open = open_totals,
    .add_event = add,
    .takes_parts = true,
    .close = close_totals,
};

const struct view view_totals = {
    .name = "totals",
    .summary = "the whole run's totals, where only its last stretch was kept",
    .order = 28,
    .presence = VIEW_IF_ANY,
    .fold = &fold,
    .table = make_table,
};
