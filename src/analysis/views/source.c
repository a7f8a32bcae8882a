/* Each kernel's source, with every line's share of the PC samples and why its warps waited. */
#include "analysis/counters/disassembly.h"
#include "analysis/counters/source_profile.h"
#include "analysis/counters/source_table.h"
#include "print/units.h"
#include "timeline/demangle.h"

#include <string.h>

enum {
    KERNELS_SHOWN = 3,
    KERNELS_DISASSEMBLED = 8, /* nvdisasm takes about a second for each code object */
    STALLS_NAMED = 2,
    CONTEXT_LINES = 2,
    LONGEST_FILLED_GAP = 12,
};

#define LEAST_NAMED_STALL 0.1

static const struct column kernel_columns[] = {
    [SOURCE_NAME] = {"name", "kernel", COLUMN_KERNEL},
    [SOURCE_CODE] = {"code", NULL, COLUMN_TEXT},
    [SOURCE_SAMPLES] = {"samples", "samples", COLUMN_COUNT},
    [SOURCE_SHARE] = {"share", "share", COLUMN_SHARE},
    [SOURCE_WHY] = {NULL, "mostly", COLUMN_TEXT},
    [SOURCE_STALLS] = {"stalls", NULL, COLUMN_TABLE},
    [SOURCE_PARTS] = {"lines", "lines", COLUMN_TABLE},
    [SOURCE_UNPLACED] = {"unplaced", "unplaced", COLUMN_TABLE},
};

static const struct column line_columns[] = {
    [SOURCE_FILE] = {"file", "file", COLUMN_PATH},
    [SOURCE_LINE] = {"line", "line", COLUMN_ID},
    [SOURCE_SAMPLES] = {"samples", NULL, COLUMN_COUNT},
    [SOURCE_SHARE] = {"share", "share", COLUMN_SHARE},
    [SOURCE_WHY] = {NULL, "mostly", COLUMN_TEXT},
    [SOURCE_STALLS] = {"stalls", NULL, COLUMN_TABLE},
    [SOURCE_PARTS] = {"instructions", NULL, COLUMN_TABLE},
    [SOURCE_TEXT] = {"source", "source", COLUMN_TEXT},
};

static const struct column instruction_columns[] = {
    [SOURCE_FILE] = {NULL, NULL, COLUMN_TEXT},
    [SOURCE_OFFSET] = {"offset", "offset", COLUMN_ID},
    [SOURCE_SAMPLES] = {"samples", NULL, COLUMN_COUNT},
    [SOURCE_SHARE] = {"share", "share", COLUMN_SHARE},
    [SOURCE_WHY] = {NULL, "mostly", COLUMN_TEXT},
    [SOURCE_STALLS] = {"stalls", NULL, COLUMN_TABLE},
    [SOURCE_PARTS] = {NULL, NULL, COLUMN_TEXT},
    [SOURCE_TEXT] = {"instruction", "instruction", COLUMN_TEXT},
};

enum { STALL_REASON, STALL_SHARE };

static const struct column stall_columns[] = {
    [STALL_REASON] = {"reason", NULL, COLUMN_TEXT},
    [STALL_SHARE] = {"share", NULL, COLUMN_SHARE},
};

/* One kernel's rows in the making. */
struct annotation {
    const struct source_profile *profile;
    const struct sampled_kernel *kernel;
    struct map texts; /* of instructions, by offset */
    struct table *lines;
};

static void set_counts(struct row *row, const struct sample_counts *counts, uint64_t whole)
{
    struct table *stalls =
        row_set_table(row, SOURCE_STALLS, "Stalls", stall_columns, COUNT_OF(stall_columns));
    row_set_integer(row, SOURCE_SAMPLES, (int64_t)counts->total);
    row_set_ratio(row, SOURCE_SHARE, (double)counts->total, (double)whole);
    VECTOR_EACH (stall, &counts->stalls) {
        struct row *part = table_add_row(stalls);
        row_set_text(part, STALL_REASON, stall->stall->length ? stall->stall->text : "running");
        row_set_ratio(part, STALL_SHARE, (double)stall->count, (double)counts->total);
    }
    table_sort(stalls, STALL_SHARE);

    struct buffer why = {0};
    for (size_t i = 0; i < stalls->rows.count && i < STALLS_NAMED; i++) {
        const struct cell *cells = stalls->rows.items[i]->cells;
        if (!i || cells[STALL_SHARE].real >= LEAST_NAMED_STALL)
            buffer_printf(&why, "%s%s %.0f%%", i ? ", " : "", cells[STALL_REASON].text,
                          100 * cells[STALL_SHARE].real);
    }
    if (why.count)
        row_set_text(row, SOURCE_WHY, buffer_text(&why));
    VECTOR_FREE(&why);
}

static void set_instructions(struct row *row, size_t column, const struct annotation *annotation,
                             struct sampled_instruction *const *instructions, size_t count)
{
    struct table *table = row_set_table(row, column, "Instructions", instruction_columns,
                                        COUNT_OF(instruction_columns));
    for (size_t i = 0; i < count; i++) {
        struct row *part = table_add_row(table);
        const char *text = map_get(&annotation->texts, instructions[i]->offset);
        size_t length = text ? strcspn(text, ";\n") : 0;
        while (length && text[length - 1] == ' ')
            length--;
        row_set_integer(part, SOURCE_OFFSET, (int64_t)instructions[i]->offset);
        set_counts(part, &instructions[i]->counts, annotation->kernel->counts.total);
        if (text)
            row_set_bytes(part, SOURCE_TEXT, text, length);
    }
}

static void add_line(const struct annotation *annotation, const struct name *file, uint32_t line,
                     struct sampled_instruction *const *instructions, size_t count)
{
    const char *text = count ? instructions[0]->line->source->text : NULL;
    size_t length = count ? instructions[0]->line->source->length : 0;
    if (!source_profile_line(annotation->profile, file, line, &text, &length) && !count)
        return;
    struct sample_counts counts = {0};
    for (size_t i = 0; i < count; i++)
        sample_counts_merge(&counts, &instructions[i]->counts);
    struct row *row = table_add_row(annotation->lines);
    row_set_name(row, SOURCE_FILE, file);
    row_set_integer(row, SOURCE_LINE, line);
    row_set_bytes(row, SOURCE_TEXT, text, length);
    set_counts(row, &counts, annotation->kernel->counts.total);
    set_instructions(row, SOURCE_PARTS, annotation, instructions, count);
    VECTOR_FREE(&counts.stalls);
}

/* Those with no line come last. */
static int by_line(const struct frame *a, const struct frame *b)
{
    if (!a || !b)
        return COMPARE(!a, !b);
    return a->file != b->file ? strcmp(a->file->text, b->file->text) : COMPARE(a->line, b->line);
}

static int by_place(const void *a, const void *b)
{
    const struct sampled_instruction *first = *(struct sampled_instruction *const *)a;
    const struct sampled_instruction *second = *(struct sampled_instruction *const *)b;
    int order = by_line(first->line, second->line);
    return order ? order : COMPARE(first->offset, second->offset);
}

/* The lines with no samples between two that have some. Either may be NULL. */
static void add_context(const struct annotation *annotation, const struct frame *last,
                        const struct frame *next)
{
    bool near =
        last && next && last->file == next->file && next->line - last->line <= LONGEST_FILLED_GAP;
    uint32_t after = near ? next->line - last->line - 1 : CONTEXT_LINES;
    for (uint32_t i = 1; last && i <= after; i++)
        add_line(annotation, last->file, last->line + i, NULL, 0);
    for (uint32_t i = CONTEXT_LINES; next && !near && i > 0; i--)
        add_line(annotation, next->file, next->line - i, NULL, 0);
}

static void set_lines(struct row *row, struct annotation *annotation)
{
    VECTOR(struct sampled_instruction *) all = {0};
    MAP_EACH (slot, &annotation->kernel->instructions)
        VECTOR_PUSH(&all, slot->value);
    VECTOR_SORT(&all, by_place);
    annotation->lines =
        row_set_table(row, SOURCE_PARTS, "Lines", line_columns, COUNT_OF(line_columns));
    const struct frame *last = NULL;
    size_t first = 0;
    for (size_t end = 0; first < all.count && all.items[first]->line; first = end) {
        const struct frame *line = all.items[first]->line;
        while (end < all.count && by_line(line, all.items[end]->line) == 0)
            end++;
        add_context(annotation, last, line);
        add_line(annotation, line->file, line->line, all.items + first, end - first);
        last = line;
    }
    add_context(annotation, last, NULL);
    set_instructions(row, SOURCE_UNPLACED, annotation, all.items + first, all.count - first);
    VECTOR_FREE(&all);
}

/* Listings are kept by code object. NULL if there is none. */
static const char *listing_of(struct map *listings, const struct source_profile *profile,
                              const struct name *code, bool may_make)
{
    const struct buffer *object = source_profile_object(profile, code);
    struct buffer *listing = map_get(listings, code->index);
    if (!listing && object && may_make) {
        map_put(listings, code->index, listing = NEW(struct buffer));
        if (!disassemble(object, listing))
            listing->count = 0;
    }
    return listing && listing->count ? buffer_text(listing) : NULL;
}

static void add_kernel(struct table *table, const struct source_profile *profile,
                       const struct sampled_kernel *kernel, const char *listing)
{
    struct annotation annotation = {profile, kernel};
    struct row *row = table_add_row(table);
    struct buffer readable = {0};
    if (demangle(kernel->symbol->text, &readable))
        row_set_text(row, SOURCE_NAME, buffer_text(&readable));
    else
        row_set_name(row, SOURCE_NAME, kernel->symbol);
    row_set_name(row, SOURCE_CODE, kernel->code);
    set_counts(row, &kernel->counts, profile->total);
    if (listing)
        disassembly_index(listing, kernel->symbol->text, &annotation.texts);
    set_lines(row, &annotation);
    map_free(&annotation.texts);
    VECTOR_FREE(&readable);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    (void)analysis;
    const struct source_profile *profile = state;
    struct table *table = table_new("Source", kernel_columns, COUNT_OF(kernel_columns));
    struct map listings = {0};
    bool lacks_listing = false;
    table->row_limit = KERNELS_SHOWN;
    for (size_t i = 0; i < profile->kernels.count; i++) {
        const struct sampled_kernel *kernel = profile->kernels.items[i];
        add_kernel(table, profile, kernel,
                   listing_of(&listings, profile, kernel->code, i < KERNELS_DISASSEMBLED));
    }
    MAP_EACH (slot, &listings) {
        lacks_listing |= !((struct buffer *)slot->value)->count;
        VECTOR_FREE((struct buffer *)slot->value);
        free(slot->value);
    }
    map_free(&listings);
    if (!table->rows.count)
        table_add_note(table, NOTE_INFO,
                       "No PC samples were recorded. Record with --pc-sampling, or if you did, see "
                       "the health view for why there are none.");
    if (lacks_listing)
        table_add_note(table, NOTE_INFO, "With NVIDIA's nvdisasm on PATH, instructions show too.");
    return table;
}

const struct view view_source = {
    .name = "source",
    .summary = "kernels' source lines by their share of PC samples, and why they waited",
    .order = 36,
    .presence = VIEW_ON_REQUEST,
    .fold = &source_profile_fold,
    .table = make_table,
    .print = source_table_print,
};
