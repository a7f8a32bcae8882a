/* GPU time by the line of the user's own code that launched it. */
#include "analysis/histogram.h"
#include "analysis/own_code.h"
#include "analysis/phases.h"
#include "base/map.h"
#include "print/units.h"

/* One name's operations from one line. */
struct line_part {
    const struct frame *frame;
    const struct name *name;
    uint64_t count;
    int64_t total_ns;
};

struct lines {
    struct own_code *own_code;
    struct map by_frame_and_name;
    VECTOR(struct line_part *) parts;
    struct arena arena;
    int64_t autotuning_ns;
};

static void add_operation(struct lines *lines, const struct operation *operation,
                          bool is_autotuning)
{
    if (operation->flags & (OPERATION_ENCLOSES | OPERATION_SHADOW))
        return;
    if (is_autotuning) {
        lines->autotuning_ns = sum_bounded(lines->autotuning_ns, operation_duration_ns(operation));
        return;
    }
    const struct frame *frame = own_code_frame(lines->own_code, operation->stack);
    uint64_t key = (uint64_t)(frame ? frame->index : 0) << 32 | operation->work->name->index;
    struct line_part *part = map_get(&lines->by_frame_and_name, key);
    if (UNLIKELY(!part)) {
        part = ARENA_NEW(&lines->arena, struct line_part);
        *part = (struct line_part){frame, operation->work->name};
        map_put(&lines->by_frame_and_name, key, part);
        VECTOR_PUSH(&lines->parts, part);
    }
    part->count++;
    part->total_ns = sum_bounded(part->total_ns, operation_duration_ns(operation));
}

static HOT_LOOP void add_lines(void *state, const struct annotated_batch *annotated)
{
    const struct batch *batch = annotated->batch;
    struct autotuning_memo memo = {0};
    for (size_t i = 0, count = batch->operation_count; i < count; i++)
        add_operation(state, batch_operation(batch, i),
                      autotuning_of(&memo, batch->operations[i]->scope));
}

enum { TOTAL, SHARE, COUNT, SOURCE_TEXT, LINE, FILE_PATH, NUMBER, FUNCTION, OPERATION };

static const struct column columns[] = {
    [TOTAL] = {"total_ns", "total", COLUMN_DURATION},
    [SHARE] = {"share", "share", COLUMN_SHARE},
    [COUNT] = {"count", "operations", COLUMN_COUNT, 3},
    [SOURCE_TEXT] = {"source", "source", COLUMN_TEXT},
    [LINE] = {"line", "line", COLUMN_PATH},
    [FILE_PATH] = {"file", NULL, COLUMN_PATH},
    [NUMBER] = {"line_number", NULL, COLUMN_ID},
    [FUNCTION] = {"function", "function", COLUMN_KERNEL, 2},
    [OPERATION] = {"main_operation", "mostly", COLUMN_KERNEL, 1},
};

static int compare_parts(const void *left, const void *right)
{
    const struct line_part *a = *(struct line_part *const *)left;
    const struct line_part *b = *(struct line_part *const *)right;
    return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
                                      : COMPARE(a->name->index, b->name->index);
}

static struct row *add_row(struct table *table, const struct line_part *longest)
{
    const struct frame *frame = longest->frame;
    struct row *row = table_add_row(table);
    row_set_source(row, SOURCE_TEXT, frame);
    row_set_place(row, LINE, frame);
    row_set_name(row, FILE_PATH, frame->file);
    if (frame->line)
        row_set_integer(row, NUMBER, frame->line);
    row_set_name(row, FUNCTION, frame->function);
    row_set_name(row, OPERATION, longest->name);
    return row;
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    struct lines *lines = state;
    struct table *table = table_new("GPU time by line", columns, COUNT_OF(columns));
    struct map rows = {0};
    int64_t total_ns = 0, unplaced_ns = 0;
    table->row_limit = 20;
    VECTOR_SORT(&lines->parts, compare_parts);
    VECTOR_EACH (each, &lines->parts) {
        const struct line_part *part = *each;
        total_ns = sum_bounded(total_ns, part->total_ns);
        if (!part->frame) {
            unplaced_ns = sum_bounded(unplaced_ns, part->total_ns);
            continue;
        }
        struct row *row = map_get(&rows, part->frame->index);
        if (!row)
            map_put(&rows, part->frame->index, row = add_row(table, part));
        row_set_integer(row, TOTAL, sum_bounded(row->cells[TOTAL].integer, part->total_ns));
        row_set_integer(row, COUNT, row->cells[COUNT].integer + (int64_t)part->count);
    }
    map_free(&rows);
    VECTOR_EACH (row, &table->rows)
        row_set_ratio(*row, SHARE, (double)(*row)->cells[TOTAL].integer, (double)total_ns);
    table_sort(table, TOTAL);
    if (!table->rows.count)
        table_add_note(table, NOTE_INFO,
                       "No stacks were recorded. Python programs have them by default; record "
                       "others with --stacks native.");
    else if (unplaced_ns)
        table_add_note(table, NOTE_INFO, "%s (%s) was launched with no stack.",
                       duration_text(unplaced_ns).text,
                       share_text((double)unplaced_ns / (double)total_ns).text);
    if (lines->autotuning_ns)
        table_add_note(table, NOTE_INFO, "Set apart: autotuning, which took %s.",
                       duration_text(lines->autotuning_ns).text);
    if (table->rows.count && own_code_missed(lines->own_code))
        table_add_note(table, NOTE_WARNING,
                       "No stack has a file in '%s', so --own changed nothing.",
                       analysis->options.own);
    return table;
}

static void open_lines(void *state, struct analysis *analysis)
{
    ((struct lines *)state)->own_code = analysis_require(analysis, &own_code_fold);
}

static void close_lines(void *state)
{
    struct lines *lines = state;
    map_free(&lines->by_frame_and_name);
    VECTOR_FREE(&lines->parts);
    arena_free(&lines->arena);
}

static const struct fold fold = {
    .size = sizeof(struct lines),
    .open = open_lines,
    .add = add_lines,
    .takes_parts = true,
    .close = close_lines,
};

const struct view view_lines = {
    .name = "lines",
    .summary = "GPU time by line of your own code",
    .order = 52,
    .fold = &fold,
    .table = make_table,
};
