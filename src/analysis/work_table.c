#include "analysis/work_table.h"

#include "analysis/own_code.h"
#include "print/units.h"

enum { ROWS_SHOWN = 15, MOST_COUNTERS_SHOWN = 12 };
/* A variant is not shown with less than this share of all the time. */
#define LEAST_VARIANT_SHARE 0.01

/* Names and variants have these columns in common, and then their own. */
enum {
    TOTAL,
    ERROR,
    SHARE,
    COUNT,
    UNTIMED,
    INVALID,
    MEAN,
    MEDIAN,
    P99,
    LEAST,
    MOST,
    DEVIATION,
    FLOP_RATE,
    BYTE_RATE,
    COUNTERS,
    LINE,
    LINE_SHARE,
    INNER_LINE,
    COMMON_COLUMNS,
};
enum { KIND = COMMON_COLUMNS, SHOWN_KIND, NAME, SHOWN_LINE, TUNING_COUNT, TUNING_TOTAL, VARIANTS };
enum {
    LABEL = COMMON_COLUMNS,
    VARIANT_SHOWN_LINE,
    CODE,
    GRID,
    BLOCK,
    REGISTERS,
    SHARED,
    LOCAL,
    LAUNCH_NAME,
    ATTRIBUTES,
};

#define COMMON_COLUMN_LIST                                                                         \
    [TOTAL] = {"total_ns", "total", COLUMN_DURATION}, [SHARE] = {"share", "share", COLUMN_SHARE},  \
    [COUNT] = {"count", "count", COLUMN_COUNT}, [INVALID] = {"invalid", NULL, COLUMN_COUNT},       \
    [ERROR] = {"error_ns", "give or take", COLUMN_DURATION, 1},                                    \
    [UNTIMED] = {"untimed", NULL, COLUMN_COUNT}, [MEAN] = {"mean_ns", "mean", COLUMN_DURATION, 5}, \
    [MEDIAN] = {"median_ns", "median", COLUMN_DURATION, 3},                                        \
    [P99] = {"p99_ns", "p99", COLUMN_DURATION, 4}, [LEAST] = {"min_ns", NULL, COLUMN_DURATION},    \
    [MOST] = {"max_ns", NULL, COLUMN_DURATION},                                                    \
    [DEVIATION] = {"deviation_ns", NULL, COLUMN_DURATION},                                         \
    [FLOP_RATE] = {"flops_per_second", "compute", COLUMN_FLOP_RATE, 2},                            \
    [BYTE_RATE] = {"bytes_per_second", "bandwidth", COLUMN_BYTE_RATE, 2},                          \
    [COUNTERS] = {"counters", NULL, COLUMN_TABLE}, [LINE] = {"line", NULL, COLUMN_PATH},           \
    [LINE_SHARE] = {"line_share", NULL, COLUMN_SHARE},                                             \
    [INNER_LINE] = {"inner_line", NULL, COLUMN_PATH}

static const struct column name_columns[] = {
    COMMON_COLUMN_LIST,
    [KIND] = {"kind", NULL, COLUMN_TEXT},
    [SHOWN_KIND] = {NULL, "kind", COLUMN_TEXT},
    [NAME] = {"name", "name", COLUMN_KERNEL},
    [SHOWN_LINE] = {NULL, "line", COLUMN_PATH},
    [TUNING_COUNT] = {"autotuning_count", NULL, COLUMN_COUNT},
    [TUNING_TOTAL] = {"autotuning_ns", NULL, COLUMN_DURATION},
    [VARIANTS] = {"variants", NULL, COLUMN_PARTS},
};

static const struct column variant_columns[] = {
    COMMON_COLUMN_LIST,
    [LABEL] = {NULL, "name", COLUMN_TEXT},
    [VARIANT_SHOWN_LINE] = {NULL, "line", COLUMN_PATH},
    [CODE] = {"code", NULL, COLUMN_TEXT},
    [GRID] = {"grid", NULL, COLUMN_LIST},
    [BLOCK] = {"block", NULL, COLUMN_LIST},
    [REGISTERS] = {"registers", NULL, COLUMN_COUNT},
    [SHARED] = {"shared_bytes", NULL, COLUMN_BYTES},
    [LOCAL] = {"local_bytes", NULL, COLUMN_BYTES},
    [LAUNCH_NAME] = {"launch_name", NULL, COLUMN_TEXT},
    [ATTRIBUTES] = {"attributes", NULL, COLUMN_TABLE},
};

static const struct column counter_columns[] = {
    {"name", NULL, COLUMN_TEXT},
    {"count", NULL, COLUMN_COUNT},
    {"total", NULL, COLUMN_REAL},
    {"mean", NULL, COLUMN_REAL},
};

static const struct column size_column = {"size", NULL, COLUMN_COUNT};

struct maker {
    int64_t total_ns;
    const struct name *counters[MOST_COUNTERS_SHOWN]; /* the last columns, for people */
    size_t counter_count;
    const struct column *variant_columns;
    size_t variant_column_count;
};

static void set_counters(const struct maker *maker, struct row *row, const struct work_sums *sums)
{
    struct table *table =
        row_set_table(row, COUNTERS, NULL, counter_columns, COUNT_OF(counter_columns));
    for (size_t i = 0; i < sums->counters.count; i++) {
        const struct counter_sum *sum = &sums->counters.items[i];
        struct row *counter = table_add_row(table);
        row_set_name(counter, 0, sum->key);
        row_set_integer(counter, 1, (int64_t)sum->count);
        row_set_real(counter, 2, sum->total);
        row_set_ratio(counter, 3, sum->total, (double)sum->count);
        for (size_t shown = 0; shown < maker->counter_count; shown++)
            if (maker->counters[shown] == sum->key)
                row_set_ratio(row, row->table->column_count - maker->counter_count + shown,
                              sum->total, (double)sum->count);
    }
}

static void set_sums(const struct maker *maker, struct row *row, const struct work_sums *sums)
{
    const struct histogram *durations = &sums->durations;
    const struct line_time *line = work_sums_main_line(sums);
    row_set_integer(row, TOTAL, durations->total);
    row_set_ratio(row, SHARE, (double)durations->total, (double)maker->total_ns);
    row_set_integer(row, COUNT, (int64_t)sums->count);
    row_set_integer(row, INVALID, (int64_t)(sums->count - durations->count));
    if (sums->error_ns) {
        row_set_integer(row, ERROR, sums->error_ns);
        row_set_integer(row, UNTIMED, (int64_t)sums->untimed);
    }
    if (durations->count) {
        row_set_integer(row, MEAN, durations->total / (int64_t)durations->count);
        row_set_integer(row, MEDIAN, histogram_quantile(durations, 0.5));
        row_set_integer(row, P99, histogram_quantile(durations, 0.99));
        row_set_integer(row, LEAST, durations->least);
        row_set_integer(row, MOST, durations->most);
        row_set_integer(row, DEVIATION, (int64_t)histogram_deviation(durations));
    }
    if (line) {
        row_set_place(row, LINE, line->frame);
        row_set_place(row, INNER_LINE, line->inner);
        row_set_ratio(row, LINE_SHARE, (double)line->total_ns, (double)durations->total);
    }
    set_counters(maker, row, sums);
}

static void show_line(struct row *row, size_t column, const struct work_sums *sums)
{
    row_set_place(row, column, sums->line.shown);
    if (sums->line.shown_count > 1)
        row_set_format(row, column, "%s +%zu", row->cells[column].text, sums->line.shown_count - 1);
}

static void set_rates(struct row *row, struct variant *const *variants, size_t count)
{
    double flops = 0, bytes = 0, flops_ns = 0, bytes_ns = 0;
    for (size_t i = 0; i < count; i++) {
        flops += variants[i]->flops;
        bytes += variants[i]->bytes;
        flops_ns += (double)variants[i]->flops_ns;
        bytes_ns += (double)variants[i]->bytes_ns;
    }
    row_set_ratio(row, FLOP_RATE, flops * 1e9, flops_ns);
    row_set_ratio(row, BYTE_RATE, bytes * 1e9, bytes_ns);
}

static void set_sizes(struct row *row, size_t column, const uint32_t sizes[3])
{
    struct table *list = row_set_table(row, column, NULL, &size_column, 1);
    for (int i = 0; i < 3; i++)
        row_set_integer(table_add_row(list), 0, sizes[i]);
}

static void set_attributes(struct row *row, const struct variant *variant)
{
    struct table *table = row_set_table(row, ATTRIBUTES, NULL, NULL, 0);
    const struct attribute *attributes = variant->attributes.items;
    table->is_record = true;
    for (size_t i = 0; i < variant->attributes.count; i++)
        table_add_column(table, (struct column){attributes[i].key->text, NULL,
                                                attributes[i].text ? COLUMN_TEXT : COLUMN_REAL});
    struct row *values = table_add_row(table);
    for (size_t i = 0; i < variant->attributes.count; i++)
        if (attributes[i].text)
            row_set_name(values, i, attributes[i].text);
        else
            row_set_real(values, i, attributes[i].number);
}

static void append_sizes(struct buffer *label, const char *word, const uint32_t sizes[3])
{
    if (!sizes[0])
        return;
    buffer_printf(label, "%s%s %u", label->count ? ", " : "", word, sizes[0]);
    for (int i = 1; i < 3 && (sizes[i] > 1 || sizes[2] > 1); i++)
        buffer_printf(label, "x%u", sizes[i]);
}

static void set_label(struct row *row, const struct variant *variant, bool several_codes)
{
    const struct work *work = variant->work;
    struct buffer label = {0};
    if (variant->launch_name && variant->launch_name != work->name)
        buffer_append_text(&label, variant->launch_name->text);
    append_sizes(&label, "grid", work->grid);
    append_sizes(&label, "block", work->block);
    for (size_t i = 0; i < variant->attributes.count; i++) {
        const struct attribute *attribute = &variant->attributes.items[i];
        buffer_printf(&label, "%s%s ", label.count ? ", " : "", attribute->key->text);
        buffer_append_text(&label, attribute->text ? attribute->text->text
                                                   : real_text(attribute->number).text);
    }
    if (several_codes && work->code->length)
        buffer_printf(&label, "%scode %s", label.count ? ", " : "", work->code->text);
    row_set_text(row, LABEL, buffer_text(&label));
    VECTOR_FREE(&label);
}

static void add_variants(const struct maker *maker, struct row *name_row,
                         const struct named_work *named)
{
    struct table *table = row_set_table(name_row, VARIANTS, NULL, maker->variant_columns,
                                        maker->variant_column_count);
    struct variant *const *variants = named->variants.items;
    size_t count = named->variants.count;
    bool several_codes = false;
    for (size_t i = 1; i < count; i++)
        several_codes |= variants[i]->work->code != variants[0]->work->code;
    for (size_t i = 0; i < count; i++) {
        const struct variant *variant = variants[i];
        const struct work *work = variant->work;
        struct row *row = table_add_row(table);
        bool tells_more = count > 1 || variant->attributes.count ||
                          (variant->launch_name && variant->launch_name != work->name);
        row->minor = !tells_more || (double)variant->sums.durations.total <
                                        LEAST_VARIANT_SHARE * (double)maker->total_ns;
        set_sums(maker, row, &variant->sums);
        if (named->sums.line.shown_count > 1)
            show_line(row, VARIANT_SHOWN_LINE, &variant->sums);
        set_rates(row, &variants[i], 1);
        set_label(row, variant, several_codes);
        row_set_name(row, CODE, work->code->length ? work->code : NULL);
        set_sizes(row, GRID, work->grid);
        set_sizes(row, BLOCK, work->block);
        row_set_integer(row, REGISTERS, work->registers);
        row_set_integer(row, SHARED, variant->most_shared_bytes);
        row_set_integer(row, LOCAL, work->local_bytes);
        row_set_name(row, LAUNCH_NAME, variant->launch_name);
        set_attributes(row, variant);
    }
}

static void add_name(const struct maker *maker, struct table *table, const struct named_work *named)
{
    struct row *row = table_add_row(table);
    row->minor = !named->sums.count;
    set_sums(maker, row, &named->sums);
    show_line(row, SHOWN_LINE, &named->sums);
    set_rates(row, named->variants.items, named->variants.count);
    row_set_text(row, KIND, operation_kind_name(named->kind));
    if (named->kind != OPERATION_KERNEL) {
        row->cells[SHOWN_KIND] = row->cells[KIND];
        row->cells[SHARE].set = false; /* they enclose one another, and make no whole */
    }
    row_set_name(row, NAME, named->name);
    row_set_integer(row, TUNING_COUNT, (int64_t)named->autotuning_count);
    row_set_integer(row, TUNING_TOTAL, named->autotuning_ns);
    add_variants(maker, row, named);
}

static void note_counters(struct maker *maker, const struct work_sums *sums)
{
    for (size_t i = 0; i < sums->counters.count; i++) {
        size_t at = 0;
        while (at < maker->counter_count && maker->counters[at] != sums->counters.items[i].key)
            at++;
        if (at == maker->counter_count && at < MOST_COUNTERS_SHOWN)
            maker->counters[maker->counter_count++] = sums->counters.items[i].key;
    }
}

static void add_counter_columns(struct maker *maker, struct table *table)
{
    struct table variants = {.columns = variant_columns, .arena = table->arena};
    variants.column_count = COUNT_OF(variant_columns);
    for (size_t i = 0; i < maker->counter_count; i++) {
        struct column column = {NULL, maker->counters[i]->text, COLUMN_REAL, 1};
        table_add_column(table, column);
        table_add_column(&variants, column);
    }
    maker->variant_columns = variants.columns;
    maker->variant_column_count = variants.column_count;
    if (maker->counter_count)
        table_add_note(table, NOTE_INFO, "Counters are means over the operations that have them.");
}

/* A label that is always around one pass gives that its name, and the pass's row stands for both.
 */
static bool only_labels_passes(const struct named_work *named)
{
    return named->namesakes && named->namesakes >= named->sums.count;
}

struct table *work_table(const struct work_stats *stats, const char *title, bool kernels)
{
    struct table *table = table_new(title, name_columns, COUNT_OF(name_columns));
    struct maker maker = {0};
    int64_t tuning_count = 0, tuning_ns = 0, invalid = 0, untimed = 0;
    for (size_t i = 0; i < stats->names.count; i++) {
        const struct named_work *named = stats->names.items[i];
        if ((named->kind == OPERATION_KERNEL) != kernels)
            continue;
        maker.total_ns = sum_bounded(maker.total_ns, kernels ? named->sums.durations.total : 0);
        tuning_count += (int64_t)named->autotuning_count;
        tuning_ns = sum_bounded(tuning_ns, named->autotuning_ns);
        invalid += (int64_t)(named->sums.count - named->sums.durations.count);
        untimed += (int64_t)named->sums.untimed;
        note_counters(&maker, &named->sums);
    }
    table->row_limit = ROWS_SHOWN;
    add_counter_columns(&maker, table);
    for (size_t i = 0; i < stats->names.count; i++)
        if ((stats->names.items[i]->kind == OPERATION_KERNEL) == kernels &&
            !only_labels_passes(stats->names.items[i]))
            add_name(&maker, table, stats->names.items[i]);
    if (tuning_count)
        table_add_note(table, NOTE_INFO, "Set apart: autotuning, which ran %s time%s and took %s.",
                       count_text(tuning_count).text, plural((uint64_t)tuning_count),
                       duration_text(tuning_ns).text);
    if (untimed)
        table_add_note(
            table, NOTE_INFO,
            "Counts are exact. Totals are estimates, within their bounds 19 times in 20, "
            "and the spread of single times is understated.");
    if (invalid)
        table_add_note(table, NOTE_INFO, "Counts include %s with invalid times; durations do not.",
                       count_text(invalid).text);
    return table;
}
