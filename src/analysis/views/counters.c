/* What limits each kernel, with the figures that say so. */
#include "analysis/counters/counted_work.h"
#include "analysis/counters/verdict.h"
#include "analysis/histogram.h"
#include "base/shell.h"
#include "print/distinct_names.h"
#include "print/table_print.h"
#include "print/units.h"

enum { ROWS_SHOWN = 20, ROWS_EXPLAINED = 5, NAME_WIDTH = 48 };

enum {
    NAME,
    LABEL,
    KIND,
    TOTAL,
    COUNT,
    SERIALISED,
    VERDICT,
    CONFIDENCE,
    EVIDENCE,
    DRAM_READ,
    DRAM_WRITE,
    DRAM_RATE,
    DRAM_SHARE,
    L2_HIT_RATE,
    ISSUE,
    TENSOR,
    ACTIVE,
    INSTRUCTIONS,
    OCCUPANCY,
    THEORETICAL,
    LIMITER,
    OTHERS,
    FIGURES,
    NCU,
    SHARED_COLUMNS,
    VARIANTS = SHARED_COLUMNS,
};

#define COLUMNS                                                                                    \
    [KIND] = {"kind", NULL, COLUMN_TEXT}, [TOTAL] = {"total_ns", "total", COLUMN_DURATION},        \
    [COUNT] = {"count", "count", COLUMN_COUNT, 6},                                                 \
    [SERIALISED] = {"serialised", NULL, COLUMN_COUNT},                                             \
    [VERDICT] = {"verdict", "verdict", COLUMN_TEXT},                                               \
    [CONFIDENCE] = {"confidence", "confidence", COLUMN_TEXT},                                      \
    [EVIDENCE] = {"evidence", NULL, COLUMN_TEXT},                                                  \
    [DRAM_READ] = {"dram_read_bytes", NULL, COLUMN_REAL},                                          \
    [DRAM_WRITE] = {"dram_write_bytes", NULL, COLUMN_REAL},                                        \
    [DRAM_RATE] = {"dram_bytes_per_second", "bandwidth", COLUMN_BYTE_RATE, 4},                     \
    [DRAM_SHARE] = {"dram_share", "DRAM", COLUMN_SHARE},                                           \
    [L2_HIT_RATE] = {"l2_hit_rate", "L2 hits", COLUMN_SHARE, 5},                                   \
    [ISSUE] = {"issue_share", "issue", COLUMN_SHARE, 1},                                           \
    [TENSOR] = {"tensor_share", "tensor", COLUMN_SHARE, 1},                                        \
    [ACTIVE] = {"active_share", "SMs", COLUMN_SHARE, 7},                                           \
    [INSTRUCTIONS] = {"instructions", NULL, COLUMN_REAL},                                          \
    [OCCUPANCY] = {"occupancy", "occupancy", COLUMN_SHARE, 2},                                     \
    [THEORETICAL] = {"theoretical_occupancy", "at most", COLUMN_SHARE, 3},                         \
    [LIMITER] = {"occupancy_limiter", "held by", COLUMN_TEXT, 3},                                  \
    [OTHERS] = {NULL, "each launch", COLUMN_TEXT}, [FIGURES] = {"counters", NULL, COLUMN_TABLE},   \
    [NCU] = {"ncu", NULL, COLUMN_TEXT}

static const struct column columns[] = {
    [NAME] = {"name", "kernel", COLUMN_KERNEL},
    [LABEL] = {NULL, NULL, COLUMN_TEXT},
    COLUMNS,
    [VARIANTS] = {"variants", "variants", COLUMN_PARTS},
};

static const struct column variant_columns[] = {
    [NAME] = {NULL, NULL, COLUMN_TEXT},
    [LABEL] = {"launch", "kernel", COLUMN_TEXT},
    COLUMNS,
};

struct judged {
    const struct counted_variant *variant;
    struct occupancy occupancy;
    struct verdict verdict;
};

static void set_ncu(struct row *row, const struct counted_variant *variant,
                    const struct timeline *timeline)
{
    if (variant->work->kind != OPERATION_KERNEL || !variant->device ||
        variant->device->api != API_CUDA || !variant->process)
        return;
    const struct name *program =
        property_find(timeline_input(timeline, variant->process->tape)->properties, "command");
    struct buffer command = {0};
    buffer_append_text(&command, "ncu --set full --launch-count 1 --kernel-name-base mangled "
                                 "--kernel-name");
    shell_append_word(&command, variant->work->symbol->text);
    shell_append_line(&command, program ? program->text : "PROGRAM");
    row_set_text(row, NCU, buffer_text(&command));
    VECTOR_FREE(&command);
}

/* Counters that have no column. */
static void set_others(struct row *row, const struct figures *figures)
{
    struct buffer text = {0};
    VECTOR_EACH (figure, &figures->list)
        if (counter_meaning(figure->name).role == ROLE_NONE)
            buffer_printf(&text, "%s%s %s", text.count ? ", " : "", figure->name,
                          real_text(figure_value(figure)).text);
    if (text.count)
        row_set_text(row, OTHERS, buffer_text(&text));
    VECTOR_FREE(&text);
}

static void set_usage(struct row *row, const struct figures *figures, const struct device *device,
                      bool several)
{
    static const struct {
        size_t column;
        enum counter_role role;
    } shown[] = {
        {DRAM_READ, ROLE_DRAM_READ}, {DRAM_WRITE, ROLE_DRAM_WRITE},
        {ISSUE, ROLE_ISSUE},         {L2_HIT_RATE, ROLE_L2_HIT_RATE},
        {TENSOR, ROLE_TENSOR},       {INSTRUCTIONS, ROLE_INSTRUCTIONS},
        {ACTIVE, ROLE_ACTIVE},       {OCCUPANCY, ROLE_OCCUPANCY},
    };
    struct usage usage = usage_of(figures, device);
    row_set_figures(row, FIGURES, figures, false);
    if (!usage.any)
        return;
    row_set_text(row, CONFIDENCE, confidence_name(usage.confidence));
    set_others(row, figures);
    if (usage.confidence == CONFIDENCE_WEAK) {
        if (several) {
            row_set_text(row, VERDICT, limit_name(LIMIT_UNKNOWN));
            row_set_text(row, EVIDENCE, "too few samples for some of its variants");
        }
        return;
    }
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        row_set_real(row, shown[i].column, usage.roles[shown[i].role].value);
    row_set_real(row, DRAM_RATE, usage.dram_rate.value);
    row_set_real(row, DRAM_SHARE, usage.dram_share.value);
}

/* The verdict that holds for most of the time, in its longest variant. */
static const struct judged *leader_of(const struct judged *variants, size_t count)
{
    double times_ns[LIMIT_KINDS] = {0};
    const struct judged *leader = variants;
    for (size_t i = 0; i < count; i++)
        times_ns[variants[i].verdict.limit] += (double)variants[i].variant->total_ns;
    for (size_t i = 0; i < count; i++)
        if (times_ns[variants[i].verdict.limit] > times_ns[leader->verdict.limit])
            leader = &variants[i];
    return leader;
}

static void fill_row(struct row *row, const struct judged *variants, size_t count,
                     const struct timeline *timeline)
{
    const struct judged *leader = leader_of(variants, count);
    struct figures figures = {0};
    int64_t total_ns = 0, launches = 0, serialised = 0;
    for (size_t i = 0; i < count; i++) {
        const struct counted_variant *variant = variants[i].variant;
        figures_merge(&figures, &variant->figures, 1);
        total_ns = sum_bounded(total_ns, variant->total_ns);
        launches += (int64_t)variant->count;
        serialised += (int64_t)variant->serialised;
    }
    row_set_text(row, KIND, operation_kind_name(leader->variant->work->kind));
    row_set_integer(row, TOTAL, total_ns);
    row_set_integer(row, COUNT, launches);
    row_set_integer(row, SERIALISED, serialised);
    row_set_text(row, VERDICT, limit_name(leader->verdict.limit));
    row_set_text(row, EVIDENCE, leader->verdict.evidence);
    row_set_real(row, THEORETICAL, leader->occupancy.share);
    row_set_text(row, LIMITER, leader->occupancy.limiter);
    set_usage(row, &figures, leader->variant->device, count > 1);
    set_ncu(row, leader->variant, timeline);
    VECTOR_FREE(&figures.list);
}

static void add_row(struct table *table, const struct judged *variants, size_t count,
                    const struct timeline *timeline)
{
    struct row *row = table_add_row(table);
    row_set_name(row, NAME, variants->variant->work->name);
    fill_row(row, variants, count, timeline);
    struct table *parts =
        row_set_table(row, VARIANTS, "Variants", variant_columns, COUNT_OF(variant_columns));
    for (size_t i = 0; i < count; i++) {
        const uint32_t *grid = variants[i].variant->work->grid;
        const uint32_t *block = variants[i].variant->work->block;
        struct row *part = table_add_row(parts);
        part->minor = count == 1;
        row_set_format(part, LABEL, "grid %ux%ux%u, block %ux%ux%u", grid[0], grid[1], grid[2],
                       block[0], block[1], block[2]);
        fill_row(part, &variants[i], 1, timeline);
    }
}

static bool has_row(const struct counted_variant *variant)
{
    enum operation_kind kind = variant->work->kind;
    return kind == OPERATION_KERNEL || (variant->figures.list.count && kind != OPERATION_COPY &&
                                        kind != OPERATION_FILL && kind != OPERATION_MAP);
}

static int by_name(const struct judged *a, const struct judged *b)
{
    const struct work *first = a->variant->work, *second = b->variant->work;
    int order = COMPARE(first->name->index, second->name->index);
    return order ? order : COMPARE(first->kind, second->kind);
}

static int by_name_and_time(const void *a, const void *b)
{
    const struct counted_variant *first = ((const struct judged *)a)->variant;
    const struct counted_variant *second = ((const struct judged *)b)->variant;
    int order = by_name(a, b);
    order = order ? order : COMPARE(second->total_ns, first->total_ns);
    return order ? order : COMPARE(first->index, second->index);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    const struct counted_work *counted = state;
    struct table *table = table_new("What limits each kernel", columns, COUNT_OF(columns));
    VECTOR(struct judged) all = {0};
    bool serialised = false;
    VECTOR_EACH (variant, &counted->variants) {
        if (!has_row(*variant))
            continue;
        struct usage usage = usage_of(&(*variant)->figures, (*variant)->device);
        struct occupancy occupancy = occupancy_of((*variant)->work, (*variant)->device);
        VECTOR_PUSH(&all, (struct judged){*variant, occupancy, verdict_of(&usage, &occupancy)});
        serialised |= (*variant)->serialised != 0;
    }
    VECTOR_SORT(&all, by_name_and_time);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && by_name(&all.items[first], &all.items[end]) == 0)
            end++;
        add_row(table, &all.items[first], end - first, analysis->timeline);
    }
    VECTOR_FREE(&all);
    table_sort(table, TOTAL);
    table->row_limit = ROWS_SHOWN;
    counted_work_add_notes(counted, analysis, table);
    if (serialised)
        table_add_note(table, NOTE_INFO,
                       "Counted launches were serialised: each ran alone, so their times are not "
                       "those of a normal run.");
    return table;
}

static void explain(const struct row *row, const char *name, const struct terminal *terminal)
{
    struct buffer text = {0};
    fputs("\n  ", terminal->stream);
    terminal_print_wrapped(terminal, STYLE_TITLE, 2, name);
    buffer_printf(&text, "%s: %s", row->cells[VERDICT].text, row->cells[EVIDENCE].text);
    if (row->cells[OTHERS].set)
        buffer_printf(&text, "; each launch: %s", row->cells[OTHERS].text);
    terminal_pad(terminal, 4);
    terminal_print_wrapped(terminal, STYLE_PLAIN, 4, buffer_text(&text));
    /* One line however long, so that it can be copied. */
    if (row->cells[NCU].set) {
        terminal_print(terminal, STYLE_FAINT, "    %s", row->cells[NCU].text);
        fputc('\n', terminal->stream);
    }
    VECTOR_FREE(&text);
}

static void print(const struct table *table, const struct terminal *terminal)
{
    size_t limit =
        LESSER(terminal->row_limit ? terminal->row_limit : ROWS_EXPLAINED, table->rows.count);
    struct column_names names =
        column_names_of(table, NAME, limit, NAME_WIDTH, terminal_ellipsis(terminal));
    table_print(table, terminal);
    for (size_t i = 0; i < limit; i++)
        if (table->rows.items[i]->cells[CONFIDENCE].set)
            explain(table->rows.items[i], buffer_text(&names.items[i].text), terminal);
    column_names_free(&names);
}

const struct view view_counters = {
    .name = "counters",
    .summary = "what limits each kernel: memory, compute or latency; and its occupancy",
    .order = 34,
    .presence = VIEW_ON_REQUEST,
    .fold = &counted_work_fold,
    .table = make_table,
    .print = print,
};
