/* Counters by scope. A scope gets, of each variant's counters, its part of that variant's time. */
#include "analysis/counters/counted_work.h"
#include "analysis/histogram.h"
#include "analysis/scope_paths.h"
#include "base/map.h"

enum { ROWS_SHOWN = 20 };

struct portion {
    const struct scope_path *path;
    const struct work *work;
    const struct device *device;
    int64_t total_ns;
};

struct scope_counters {
    struct counted_work *counted;
    struct dictionary by_key;
    VECTOR(struct portion *) portions;
};

/* With all the scopes inside it. */
struct scope_sum {
    const struct scope_path *path;
    const struct device *device;
    int64_t total_ns;
    struct figures figures;
};

static void open_counters(void *state, struct analysis *analysis)
{
    struct scope_counters *counters = state;
    counters->counted = analysis_require(analysis, &counted_work_fold);
    analysis_require(analysis, &scope_paths_fold);
}

static void add_operation(struct scope_counters *counters, const struct operation *operation,
                          const struct scope_path *path)
{
    const struct device *device = operation->queue->device;
    uint32_t key[] = {path->index, operation->work->index, device->index};
    struct dictionary_entry *entry = dictionary_enter(&counters->by_key, key, sizeof key);
    struct portion *portion = entry->value;
    if (!portion) {
        portion = entry->value = ARENA_NEW(&counters->by_key.arena, struct portion);
        *portion = (struct portion){path, operation->work, device};
        VECTOR_PUSH(&counters->portions, portion);
    }
    portion->total_ns = sum_bounded(portion->total_ns, operation_duration_ns(operation));
}

static void add_portions(void *state, const struct annotated_batch *annotated)
{
    const struct batch *batch = annotated->batch;
    for (size_t i = 0; i < batch->operation_count; i++)
        if (annotated->paths[i] && operation_is_busy(batch->operations[i]))
            add_operation(state, batch->operations[i], annotated->paths[i]);
}

static void close_counters(void *state)
{
    struct scope_counters *counters = state;
    dictionary_free(&counters->by_key);
    VECTOR_FREE(&counters->portions);
}

enum { SCOPE, TOTAL, CONFIDENCE, READ, WRITTEN, DRAM_RATE, DRAM_SHARE, ISSUE, TENSOR, FIGURES };

static const struct column columns[] = {
    [SCOPE] = {"scope", "scope", COLUMN_SCOPE},
    [TOTAL] = {"total_ns", "GPU time", COLUMN_DURATION},
    [CONFIDENCE] = {"confidence", "confidence", COLUMN_TEXT},
    [READ] = {"dram_read_bytes", "read", COLUMN_BYTES, 2},
    [WRITTEN] = {"dram_write_bytes", "written", COLUMN_BYTES, 2},
    [DRAM_RATE] = {"dram_bytes_per_second", "bandwidth", COLUMN_BYTE_RATE, 1},
    [DRAM_SHARE] = {"dram_share", "DRAM", COLUMN_SHARE},
    [ISSUE] = {"issue_share", "issue", COLUMN_SHARE},
    [TENSOR] = {"tensor_share", "tensor", COLUMN_SHARE},
    [FIGURES] = {"counters", NULL, COLUMN_TABLE},
};

static void set_bytes(struct row *row, const struct figure *figure)
{
    struct counter_meaning meaning = counter_meaning(figure->name);
    double bytes = figure->total * meaning.scale;
    if ((meaning.role == ROLE_DRAM_READ || meaning.role == ROLE_DRAM_WRITE) && bytes >= 0 &&
        bytes < 0x1p63)
        row_set_integer(row, meaning.role == ROLE_DRAM_READ ? READ : WRITTEN, (int64_t)bytes);
}

static void add_row(struct table *table, const struct scope_sum *sum)
{
    struct usage usage = usage_of(&sum->figures, sum->device);
    struct row *row = table_add_row(table);
    row_set_scope_path(row, SCOPE, sum->path);
    row_set_integer(row, TOTAL, sum->total_ns);
    row_set_text(row, CONFIDENCE, confidence_name(usage.confidence));
    VECTOR_EACH (figure, &sum->figures.list)
        set_bytes(row, figure);
    row_set_real(row, DRAM_RATE, usage.dram_rate.value);
    row_set_real(row, DRAM_SHARE, usage.dram_share.value);
    row_set_real(row, ISSUE, usage.roles[ROLE_ISSUE].value);
    row_set_real(row, TENSOR, usage.roles[ROLE_TENSOR].value);
    row_set_figures(row, FIGURES, &sum->figures, true);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    const struct scope_counters *counters = state;
    struct table *table = table_new("Counters by scope", columns, COUNT_OF(columns));
    VECTOR(struct scope_sum) sums = {0};
    VECTOR_EACH (each, &counters->portions) {
        const struct portion *portion = *each;
        const struct counted_variant *variant =
            counted_variant_find(counters->counted, portion->work, portion->device);
        for (const struct scope_path *path = scope_path_current(portion->path);
             path && portion->total_ns; path = scope_path_current(path->parent)) {
            struct scope_sum *sum = VECTOR_AT(&sums, path->index);
            sum->path = path;
            sum->device = variant->device;
            sum->total_ns = sum_bounded(sum->total_ns, portion->total_ns);
            figures_merge(&sum->figures, &variant->figures,
                          (double)portion->total_ns / (double)variant->total_ns);
        }
    }
    VECTOR_EACH (sum, &sums) {
        if (sum->figures.list.count)
            add_row(table, sum);
        VECTOR_FREE(&sum->figures.list);
    }
    VECTOR_FREE(&sums);
    table_sort(table, TOTAL);
    table->row_limit = ROWS_SHOWN;
    counted_work_add_notes(counters->counted, analysis, table);
    if (counters->counted->has_counters && !table->rows.count)
        table_add_note(table, NOTE_INFO, "No counted work lies in a scope.");
    return table;
}

static const struct fold fold = {
    .size = sizeof(struct scope_counters),
    .open = open_counters,
    .add = add_portions,
    .takes_parts = true,
    .close = close_counters,
};

const struct view view_scope_counters = {
    .name = "scope_counters",
    .summary = "DRAM traffic and activity by scope",
    .order = 35,
    .presence = VIEW_ON_REQUEST,
    .fold = &fold,
    .table = make_table,
};
