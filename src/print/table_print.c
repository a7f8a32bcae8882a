#include "print/table_print.h"

#include "print/distinct_names.h"
#include "print/short_name.h"
#include "print/shown_rows.h"
#include "print/units.h"

#include <inttypes.h>
#include <string.h>

enum {
    MARGIN = 2,
    GUTTER = 2,
    PARTS_SHOWN = 3,
    DEEPEST_INDENT = 24,
    /* Columns are dropped until the first text has this much room, and each other the second. */
    MAIN_TEXT_WIDTH = 36,
    OTHER_TEXT_WIDTH = 22,
    LEAST_TEXT_WIDTH = 8,
};

struct line {
    const struct row *row;
    size_t indent;
    bool is_part;
};

struct shown_column {
    const struct column *column;
    size_t position;
    size_t natural_width, width;
    bool is_main;              /* it takes the indentation, and the most room */
    struct column_names names; /* of a COLUMN_KERNEL: one for each line */
};

struct layout {
    const struct terminal *terminal;
    const struct table *table;
    VECTOR(struct line) lines;
    VECTOR(struct shown_column) columns;
    size_t rows_left_out;
    struct buffer text;
};

static struct number_text number_of(const struct cell *cell, enum column_type type)
{
    struct number_text number = {""};
    switch (type) {
    case COLUMN_COUNT:
        return count_text(cell->integer);
    case COLUMN_DURATION:
        return duration_text(cell->integer);
    case COLUMN_DURATION_CHANGE:
        snprintf(number.text, sizeof number.text, "%s%s", cell->integer > 0 ? "+" : "",
                 duration_text(cell->integer).text);
        return number;
    case COLUMN_CHANGE:
        return change_text(cell->real);
    case COLUMN_TIME:
        return time_text(cell->integer);
    case COLUMN_BYTES:
        return bytes_text((double)cell->integer);
    case COLUMN_BOOLEAN:
        return cell->integer ? (struct number_text){"yes"} : (struct number_text){"no"};
    case COLUMN_REAL:
        return real_text(cell->real);
    case COLUMN_SHARE:
        return share_text(cell->real);
    case COLUMN_BYTE_RATE:
        return byte_rate_text(cell->real);
    case COLUMN_FLOP_RATE:
        return flop_rate_text(cell->real);
    default:
        snprintf(number.text, sizeof number.text, "%" PRId64, cell->integer);
        return number;
    }
}

void cell_append_text(struct buffer *buffer, const struct cell *cell, enum column_type type,
                      size_t width)
{
    if (!cell || !cell->set || column_is_table(type))
        return;
    if (type == COLUMN_KERNEL)
        short_name_append(buffer, cell->text, cell->length, width);
    else if (type == COLUMN_PATH)
        short_path_append(buffer, cell->text, cell->length, 0, width);
    else if (type == COLUMN_SCOPE)
        short_scope_append(buffer, cell->text, cell->length, width);
    else if (type == COLUMN_TEXT)
        text_append_printable(buffer, cell->text, cell->length);
    else
        buffer_append_text(buffer, number_of(cell, type).text);
}

static const struct cell *cell_of_type(const struct row *row, enum column_type type)
{
    for (size_t i = 0; i < row->table->column_count; i++)
        if (row->table->columns[i].type == type && row->cells[i].set)
            return &row->cells[i];
    return NULL;
}

static void add_parts(struct layout *layout, const struct table *parts, size_t indent)
{
    size_t limit = layout->terminal->row_limit == SIZE_MAX ? SIZE_MAX : PARTS_SHOWN;
    for (size_t i = 0; i < parts->rows.count && i < limit; i++)
        if (!parts->rows.items[i]->minor || (limit == SIZE_MAX && parts->rows.count > 1))
            VECTOR_PUSH(&layout->lines, (struct line){parts->rows.items[i], indent + 2, true});
}

static void add_line(struct layout *layout, const struct row *row, size_t levels)
{
    size_t indent = LESSER(levels, DEEPEST_INDENT / 4) + LESSER(levels, DEEPEST_INDENT * 3 / 4);
    const struct cell *parts = cell_of_type(row, COLUMN_PARTS);
    VECTOR_PUSH(&layout->lines, (struct line){row, indent, false});
    if (parts && !layout->terminal->brief)
        add_parts(layout, parts->table, indent);
}

static void choose_lines(struct layout *layout)
{
    const struct terminal *terminal = layout->terminal;
    size_t limit = terminal->row_limit ? terminal->row_limit : layout->table->row_limit;
    struct shown_rows shown = table_choose_rows(layout->table, limit, limit == SIZE_MAX);
    VECTOR_EACH (each, &shown)
        add_line(layout, each->row, each->level);
    layout->rows_left_out = layout->table->rows.count - shown.count;
    VECTOR_FREE(&shown);
}

/* Whether a file's name alone could be taken for another file's. */
static bool needs_folder(const struct layout *layout, const struct cell *cell, size_t position)
{
    enum { MOST_COMPARED = 200 };
    const char *base_name = strrchr(cell->text, '/');
    if (!base_name || strncmp(base_name, "/__", 3) == 0)
        return base_name != NULL;
    size_t folder_size = (size_t)(base_name - cell->text), base_size = strcspn(base_name, ":") + 1;
    for (size_t i = 0; i < layout->lines.count && i < MOST_COMPARED; i++) {
        const struct line *line = &layout->lines.items[i];
        const struct cell *other = line->is_part ? NULL : &line->row->cells[position];
        const char *other_name = other && other->set ? strrchr(other->text, '/') : NULL;
        if (other_name && strncmp(other_name, base_name, base_size) == 0 &&
            strncmp(other->text, cell->text, folder_size + base_size) != 0)
            return true;
    }
    return false;
}

/* A part's column is the one of the same title. NULL if it has none. */
static const struct cell *cell_of(const struct line *line, const struct shown_column *shown,
                                  enum column_type *type)
{
    const struct table *table = line->row->table;
    size_t position = line->is_part ? 0 : shown->position;
    while (position < table->column_count &&
           !(table->columns[position].title &&
             strcmp(table->columns[position].title, shown->column->title) == 0))
        position++;
    if (position == table->column_count || !line->row->cells[position].set)
        return NULL;
    *type = table->columns[position].type;
    return &line->row->cells[position];
}

static size_t indent_of(const struct line *line, const struct shown_column *shown, size_t width)
{
    return shown->is_main ? LESSER(line->indent, width / 2) : 0;
}

/* Call it before text_of(), for the same width. */
static void shorten_names(const struct layout *layout, struct shown_column *shown, size_t width)
{
    column_names_free(&shown->names);
    if (shown->column->type != COLUMN_KERNEL)
        return;
    for (size_t i = 0; i < layout->lines.count; i++) {
        const struct line *line = &layout->lines.items[i];
        enum column_type type = COLUMN_TEXT;
        const struct cell *cell = cell_of(line, shown, &type);
        VECTOR_PUSH(&shown->names, (struct column_name){type == COLUMN_KERNEL ? cell : NULL,
                                                        width - indent_of(line, shown, width)});
    }
    column_names_shorten(&shown->names, terminal_ellipsis(layout->terminal));
}

/* A line's text in a column, with its indentation. It lasts until the next call. */
static const char *text_of(struct layout *layout, const struct line *line,
                           const struct shown_column *shown, size_t width)
{
    enum column_type type = COLUMN_TEXT;
    const struct cell *cell = cell_of(line, shown, &type);
    size_t indent = cell ? indent_of(line, shown, width) : 0;
    layout->text.count = 0;
    buffer_printf(&layout->text, "%*s", (int)indent, "");
    if (type == COLUMN_KERNEL && shown->names.count)
        buffer_append_text(&layout->text,
                           shown->names.items[line - layout->lines.items].text.items);
    else if (type == COLUMN_PATH && needs_folder(layout, cell, shown->position))
        short_path_append(&layout->text, cell->text, cell->length, 1, width - indent);
    else
        cell_append_text(&layout->text, cell, type, width - indent);
    return buffer_text(&layout->text);
}

/* The first name that always stays, or else the first text. */
static size_t find_main_column(const struct table *table)
{
    size_t found = SIZE_MAX;
    for (size_t i = table->column_count; i-- > 0;) {
        const struct column *column = &table->columns[i];
        bool outranked = found != SIZE_MAX && table->columns[found].type == COLUMN_KERNEL &&
                         column->type != COLUMN_KERNEL;
        if (column->title && column_is_text(column->type) && !column->expendable && !outranked)
            found = i;
    }
    return found;
}

static void choose_columns(struct layout *layout)
{
    size_t main_position = find_main_column(layout->table);
    for (size_t i = 0; i < layout->table->column_count; i++) {
        const struct column *column = &layout->table->columns[i];
        if (!column->title || column_is_table(column->type) || column->type == COLUMN_DEPTH ||
            (layout->terminal->brief && column->expendable >= COLUMN_DETAIL))
            continue;
        struct shown_column shown = {column, i, .is_main = i == main_position};
        shorten_names(layout, &shown, layout->terminal->width);
        VECTOR_EACH (line, &layout->lines) {
            size_t width = text_width(text_of(layout, line, &shown, layout->terminal->width));
            shown.natural_width = GREATER(shown.natural_width, width);
        }
        column_names_free(&shown.names);
        if (!shown.natural_width)
            continue;
        shown.natural_width = GREATER(shown.natural_width, text_width(column->title));
        VECTOR_PUSH(&layout->columns, shown);
    }
}

/* Gives each column the width that it needs to be of use, and returns the line's. */
static size_t set_modest_widths(struct layout *layout)
{
    size_t total = MARGIN - GUTTER;
    VECTOR_EACH (shown, &layout->columns) {
        size_t most = shown->is_main ? MAIN_TEXT_WIDTH : OTHER_TEXT_WIDTH;
        shown->width = shown->natural_width;
        if (column_is_text(shown->column->type))
            shown->width = LESSER(shown->width, most);
        total += shown->width + GUTTER;
    }
    return total;
}

static bool drop_a_column(struct layout *layout)
{
    struct shown_column *victim = NULL, *end = layout->columns.items + layout->columns.count;
    VECTOR_EACH (shown, &layout->columns)
        if (shown->column->expendable >= (victim ? victim->column->expendable : 1))
            victim = shown;
    if (!victim)
        return false;
    memmove(victim, victim + 1, (size_t)(end - victim - 1) * sizeof *victim);
    layout->columns.count--;
    return true;
}

static void fit_columns(struct layout *layout)
{
    size_t room = layout->terminal->width, total;
    while ((total = set_modest_widths(layout)) > room && drop_a_column(layout))
        continue;
    for (; total > room; total--) {
        struct shown_column *widest = NULL;
        VECTOR_EACH (shown, &layout->columns)
            if (column_is_text(shown->column->type) &&
                shown->width > (widest ? widest->width : LEAST_TEXT_WIDTH))
                widest = shown;
        if (!widest)
            return;
        widest->width--;
    }
    for (size_t before = 0; total != before;) {
        before = total;
        VECTOR_EACH (shown, &layout->columns) {
            size_t step = LESSER(shown->is_main ? 3u : 1u, shown->natural_width - shown->width);
            step = LESSER(step, room - total);
            shown->width += step;
            total += step;
        }
    }
}

/* Spaces wait in `pending` until there is text after them, so that no line ends with any. */
static void print_cell(const struct terminal *terminal, const struct shown_column *shown,
                       const char *text, enum style style, size_t *pending)
{
    const char *ellipsis = "";
    size_t size = strlen(text), width = text_width(text);
    if (width > shown->width) {
        ellipsis = terminal_ellipsis(terminal);
        size = text_prefix_size(text, shown->width - text_width(ellipsis));
        width = shown->width;
    }
    size_t before = column_is_text(shown->column->type) ? 0 : shown->width - width, used = 0;
    if (size) {
        terminal_pad(terminal, *pending + before);
        used = before + terminal_print(terminal, style, "%.*s%s", (int)size, text, ellipsis);
        *pending = 0;
    }
    *pending += shown->width - used + GUTTER;
}

static void print_lines(struct layout *layout)
{
    const struct terminal *terminal = layout->terminal;
    size_t pending = MARGIN;
    VECTOR_EACH (shown, &layout->columns) {
        print_cell(terminal, shown, shown->column->title, STYLE_FAINT, &pending);
        shorten_names(layout, shown, shown->width);
    }
    fputc('\n', terminal->stream);
    VECTOR_EACH (line, &layout->lines) {
        pending = MARGIN;
        VECTOR_EACH (shown, &layout->columns) {
            enum style style = shown->column->type == COLUMN_PATH ? STYLE_ACCENT : STYLE_PLAIN;
            print_cell(terminal, shown, text_of(layout, line, shown, shown->width),
                       line->is_part ? STYLE_FAINT : style, &pending);
        }
        fputc('\n', terminal->stream);
    }
    VECTOR_EACH (shown, &layout->columns)
        column_names_free(&shown->names);
}

static void print_grid(struct layout *layout)
{
    choose_columns(layout);
    fit_columns(layout);
    if (layout->columns.count)
        print_lines(layout);
    if (layout->rows_left_out) {
        terminal_print(layout->terminal, STYLE_FAINT, "  and %s more%s",
                       count_text((int64_t)layout->rows_left_out).text,
                       layout->terminal->brief ? "" : " (--top all)");
        fputc('\n', layout->terminal->stream);
    }
}

static void print_record(struct layout *layout)
{
    size_t title_width = 0;
    choose_columns(layout);
    VECTOR_EACH (shown, &layout->columns)
        title_width = GREATER(title_width, text_width(shown->column->title));
    VECTOR_EACH (shown, &layout->columns) {
        terminal_print(layout->terminal, STYLE_FAINT, "  %-*s  ", (int)title_width,
                       shown->column->title);
        terminal_print_wrapped(layout->terminal, STYLE_PLAIN, MARGIN + title_width + GUTTER,
                               text_of(layout, layout->lines.items, shown, SIZE_MAX));
    }
}

void table_print_notes(const struct table *table, const struct terminal *terminal)
{
    for (size_t i = 0; i < table->notes.count; i++) {
        const struct table_note *note = &table->notes.items[i];
        bool warns = note->level == NOTE_WARNING;
        if (terminal->brief && !warns)
            continue;
        size_t indent = terminal_print(terminal, STYLE_WARNING, "%s", warns ? "  ! " : "  ");
        terminal_print_wrapped(terminal, warns ? STYLE_WARNING : STYLE_FAINT, indent, note->text);
    }
}

static void print_nested(const struct row *row, const struct terminal *terminal)
{
    for (size_t i = 0; i < row->table->column_count; i++) {
        const struct column *column = &row->table->columns[i];
        const struct cell *cell = &row->cells[i];
        if (column->type == COLUMN_TABLE && column->title && cell->set && cell->table->rows.count) {
            fputc('\n', terminal->stream);
            table_print(cell->table, terminal);
        }
    }
}

void table_print(const struct table *table, const struct terminal *terminal)
{
    struct layout layout = {.terminal = terminal, .table = table};
    if (table->title) {
        terminal_print(terminal, STYLE_TITLE, "%s", table->title);
        fputc('\n', terminal->stream);
    }
    choose_lines(&layout);
    if (table->is_record)
        print_record(&layout);
    else
        print_grid(&layout);
    table_print_notes(table, terminal);
    VECTOR_EACH (line, &layout.lines)
        print_nested(line->row, terminal);
    VECTOR_FREE(&layout.lines);
    VECTOR_FREE(&layout.columns);
    VECTOR_FREE(&layout.text);
}
