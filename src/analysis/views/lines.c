/* GPU time by the line that launched it. */
#include "analysis/histogram.h"
#include "analysis/own_code.h"
#include "analysis/phases.h"
#include "base/map.h"
#include "print/units.h"

/* One name's operations from one stack. */
struct line_part {
    const struct stack *stack;
    const struct name *name;
    uint64_t count;
    int64_t total_ns;
};

struct lines {
    struct own_code *own_code;
    struct map by_stack_and_name;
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
    const struct stack *stack = operation->stack;
    uint64_t key = (uint64_t)(stack ? stack->index : 0) << 32 | operation->work->name->index;
    struct line_part *part = map_get(&lines->by_stack_and_name, key);
    if (UNLIKELY(!part)) {
        part = ARENA_NEW(&lines->arena, struct line_part);
        *part = (struct line_part){stack, operation->work->name};
        map_put(&lines->by_stack_and_name, key, part);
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

enum {
    TOTAL,
    SHARE,
    COUNT,
    SHOWN_SOURCE,
    SHOWN_LINE,
    SHOWN_FUNCTION,
    SOURCE_TEXT,
    LINE,
    FILE_PATH,
    NUMBER,
    FUNCTION,
    INNER_SOURCE,
    INNER_LINE,
    INNER_FUNCTION,
    OPERATION,
    CALLER,
};

static const struct column columns[] = {
    [TOTAL] = {"total_ns", "total", COLUMN_DURATION},
    [SHARE] = {"share", "share", COLUMN_SHARE},
    [COUNT] = {"count", "operations", COLUMN_COUNT, 4},
    [SHOWN_SOURCE] = {NULL, "source", COLUMN_TEXT},
    [SHOWN_LINE] = {NULL, "line", COLUMN_PATH},
    [SHOWN_FUNCTION] = {NULL, "function", COLUMN_KERNEL, 2},
    [SOURCE_TEXT] = {"source", NULL, COLUMN_TEXT},
    [LINE] = {"line", NULL, COLUMN_PATH},
    [FILE_PATH] = {"file", NULL, COLUMN_PATH},
    [NUMBER] = {"line_number", NULL, COLUMN_ID},
    [FUNCTION] = {"function", NULL, COLUMN_KERNEL},
    [INNER_SOURCE] = {"inner_source", NULL, COLUMN_TEXT},
    [INNER_LINE] = {"inner_line", NULL, COLUMN_PATH},
    [INNER_FUNCTION] = {"inner_function", NULL, COLUMN_KERNEL},
    [OPERATION] = {"main_operation", "mostly", COLUMN_KERNEL, 1},
    [CALLER] = {NULL, "called from", COLUMN_PATH, 3},
};

/* A name or an inner line, and its time in one row. */
struct candidate {
    const void *what;
    int64_t total_ns;
};

/* A row: an own line, or where that only enters a package, one of the lines under it. */
struct line_sums {
    const struct frame *own, *shown;
    uint64_t count;
    int64_t total_ns;
    struct candidate *name, *inner; /* the longest so far */
    struct map names, inner_lines;
};

struct summary {
    VECTOR(struct line_sums *) rows;
    struct map by_lines;
    struct arena arena;
};

static void add_candidate(struct arena *arena, struct map *candidates, struct candidate **longest,
                          struct candidate added)
{
    struct candidate *candidate = map_get(candidates, (uintptr_t)added.what);
    if (!candidate)
        map_put(candidates, (uintptr_t)added.what, candidate = ARENA_NEW(arena, struct candidate));
    *candidate = (struct candidate){added.what, sum_bounded(candidate->total_ns, added.total_ns)};
    if (!*longest || candidate->total_ns > (*longest)->total_ns)
        *longest = candidate;
}

static void add_part(struct summary *summary, const struct own_code *own_code,
                     const struct line_part *part)
{
    const struct frame *own = own_code_frame(own_code, part->stack);
    const struct frame *shown = own_code_shown(own_code, part->stack);
    uint64_t key = (uint64_t)own->index << 32 | shown->index;
    struct line_sums *sums = map_get(&summary->by_lines, key);
    if (!sums) {
        sums = ARENA_NEW(&summary->arena, struct line_sums);
        *sums = (struct line_sums){own, shown};
        map_put(&summary->by_lines, key, sums);
        VECTOR_PUSH(&summary->rows, sums);
    }
    sums->count += part->count;
    sums->total_ns = sum_bounded(sums->total_ns, part->total_ns);
    add_candidate(&summary->arena, &sums->names, &sums->name,
                  (struct candidate){part->name, part->total_ns});
    add_candidate(&summary->arena, &sums->inner_lines, &sums->inner,
                  (struct candidate){own_code_inner(own_code, part->stack), part->total_ns});
}

static void add_row(struct table *table, const struct line_sums *sums)
{
    const struct frame *own = sums->own, *inner = sums->inner->what, *shown = sums->shown;
    struct row *row = table_add_row(table);
    row_set_integer(row, TOTAL, sums->total_ns);
    row_set_integer(row, COUNT, (int64_t)sums->count);
    row_set_source(row, SHOWN_SOURCE, shown);
    row_set_place(row, SHOWN_LINE, shown);
    if (shown->line) /* else its line is its function */
        row_set_function(row, SHOWN_FUNCTION, shown);
    row_set_source(row, SOURCE_TEXT, own);
    row_set_place(row, LINE, own);
    row_set_name(row, FILE_PATH, own->file);
    if (own->line)
        row_set_integer(row, NUMBER, own->line);
    row_set_name(row, FUNCTION, own->function);
    row_set_source(row, INNER_SOURCE, inner);
    row_set_place(row, INNER_LINE, inner);
    row_set_name(row, INNER_FUNCTION, inner->function);
    row_set_name(row, OPERATION, sums->name->what);
    if (shown != own)
        row_set_place(row, CALLER, own);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    struct lines *lines = state;
    struct table *table = table_new("GPU time by line", columns, COUNT_OF(columns));
    struct summary summary = {0};
    int64_t total_ns = 0, unplaced_ns = 0;
    bool lacks_lines = false;
    table->row_limit = 20;
    VECTOR_EACH (part, &lines->parts) {
        total_ns = sum_bounded(total_ns, (*part)->total_ns);
        const struct frame *own = own_code_frame(lines->own_code, (*part)->stack);
        lacks_lines |= own && !own->line && own->language == LANGUAGE_NATIVE;
        if (own)
            add_part(&summary, lines->own_code, *part);
        else
            unplaced_ns = sum_bounded(unplaced_ns, (*part)->total_ns);
    }
    VECTOR_EACH (sums, &summary.rows) {
        add_row(table, *sums);
        map_free(&(*sums)->names);
        map_free(&(*sums)->inner_lines);
    }
    VECTOR_FREE(&summary.rows);
    map_free(&summary.by_lines);
    arena_free(&summary.arena);
    VECTOR_EACH (row, &table->rows)
        row_set_ratio(*row, SHARE, (double)(*row)->cells[TOTAL].integer, (double)total_ns);
    table_sort(table, TOTAL);
    if (!table->rows.count)
        table_add_note(table, NOTE_INFO, NO_STACKS_NOTE);
    else if (unplaced_ns)
        table_add_note(table, NOTE_INFO, "%s (%s) was launched with no stack.",
                       duration_text(unplaced_ns).text,
                       share_text((double)unplaced_ns / (double)total_ns).text);
    if (lacks_lines)
        table_add_note(table, NOTE_INFO,
                       "Code with no debug information shows only its functions. For their lines, "
                       "build it with -g.");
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
    map_free(&lines->by_stack_and_name);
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
    .summary = "GPU time by line of code, with its text",
    .order = 52,
    .fold = &fold,
    .table = make_table,
};
