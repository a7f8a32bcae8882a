#include "analysis/counters/source_table.h"

#include "print/distinct_names.h"
#include "print/table_print.h"
#include "print/units.h"

#include <inttypes.h>
#include <string.h>

enum { NAME_WIDTH = 72, TEXT_COLUMN = 17, HOT_INSTRUCTIONS = 3, UNPLACED_SHOWN = 10 };

#define HOT_SHARE 0.05

static void end_line(const struct terminal *terminal)
{
    fputc('\n', terminal->stream);
}

/* Cut to the terminal, with tabs as spaces. */
static void print_text(const struct terminal *terminal, enum style style, const struct cell *cell)
{
    struct buffer spaced = {0}, printable = {0};
    for (size_t i = 0; cell->set && i < cell->length; i++)
        buffer_append(&spaced, cell->text[i] == '\t' ? "    " : &cell->text[i],
                      cell->text[i] == '\t' ? 4 : 1);
    text_append_printable(&printable, buffer_text(&spaced), spaced.count);
    const char *text = buffer_text(&printable);
    size_t width = GREATER(terminal->width, (size_t)2 * TEXT_COLUMN) - TEXT_COLUMN;
    terminal_print(terminal, style, "%.*s", (int)text_prefix_size(text, width), text);
    VECTOR_FREE(&spaced);
    VECTOR_FREE(&printable);
}

static void print_instructions(const struct table *instructions, const struct terminal *terminal,
                               size_t limit)
{
    bool *shown = memory_zeroed(instructions->rows.count + 1, sizeof *shown);
    for (size_t round = 0; round < LESSER(limit, instructions->rows.count); round++) {
        size_t hottest = 0;
        int64_t most = -1;
        for (size_t i = 0; i < instructions->rows.count; i++) {
            int64_t samples = instructions->rows.items[i]->cells[SOURCE_SAMPLES].integer;
            if (!shown[i] && samples > most) {
                hottest = i;
                most = samples;
            }
        }
        shown[hottest] = true;
        const struct cell *cells = instructions->rows.items[hottest]->cells;
        terminal_pad(terminal, TEXT_COLUMN);
        terminal_print(terminal, STYLE_FAINT, "%6s  +0x%04" PRIx64 "  %s%s(%s)",
                       share_text(cells[SOURCE_SHARE].real).text,
                       (uint64_t)cells[SOURCE_OFFSET].integer,
                       cells[SOURCE_TEXT].set ? cells[SOURCE_TEXT].text : "",
                       cells[SOURCE_TEXT].set ? "  " : "", cells[SOURCE_WHY].text);
        end_line(terminal);
    }
    free(shown);
}

static void print_line(const struct cell *cells, const struct terminal *terminal)
{
    bool sampled = cells[SOURCE_SAMPLES].integer, hot = cells[SOURCE_SHARE].real >= HOT_SHARE;
    terminal_print(terminal, hot ? STYLE_ACCENT : STYLE_PLAIN, "  %6s",
                   sampled ? share_text(cells[SOURCE_SHARE].real).text : "");
    terminal_print(terminal, STYLE_FAINT, " %6" PRId64 "  ", cells[SOURCE_LINE].integer);
    print_text(terminal, sampled ? STYLE_PLAIN : STYLE_FAINT, &cells[SOURCE_TEXT]);
    end_line(terminal);
    if (!hot)
        return;
    terminal_pad(terminal, TEXT_COLUMN);
    terminal_print(terminal, STYLE_ACCENT, "^ %s", cells[SOURCE_WHY].text);
    end_line(terminal);
    const struct table *instructions = cells[SOURCE_PARTS].table;
    if (instructions->rows.items[0]->cells[SOURCE_TEXT].set)
        print_instructions(instructions, terminal, HOT_INSTRUCTIONS);
}

static void print_lines(const struct table *lines, const struct terminal *terminal)
{
    const struct cell *last = NULL;
    VECTOR_EACH (row, &lines->rows) {
        const struct cell *cells = (*row)->cells;
        if (!last || strcmp(last[SOURCE_FILE].text, cells[SOURCE_FILE].text) != 0) {
            terminal_print(terminal, STYLE_FAINT, "  %s", cells[SOURCE_FILE].text);
            end_line(terminal);
        } else if (cells[SOURCE_LINE].integer != last[SOURCE_LINE].integer + 1) {
            terminal_print(terminal, STYLE_FAINT, "%*s", TEXT_COLUMN - 2, "...");
            end_line(terminal);
        }
        print_line(cells, terminal);
        last = cells;
    }
}

static void print_kernel(const struct cell *cells, const char *name,
                         const struct terminal *terminal)
{
    end_line(terminal);
    terminal_print(terminal, STYLE_TITLE, "  %s", *name ? name : "(unnamed)");
    terminal_print(terminal, STYLE_PLAIN, "  %s of samples (%s): %s",
                   share_text(cells[SOURCE_SHARE].real).text,
                   count_text(cells[SOURCE_SAMPLES].integer).text, cells[SOURCE_WHY].text);
    end_line(terminal);
    print_lines(cells[SOURCE_PARTS].table, terminal);
    if (!cells[SOURCE_UNPLACED].table->rows.count)
        return;
    terminal_print(terminal, STYLE_FAINT, "  With no line (for CUDA C++, build with -lineinfo):");
    end_line(terminal);
    print_instructions(cells[SOURCE_UNPLACED].table, terminal, UNPLACED_SHOWN);
}

void source_table_print(const struct table *table, const struct terminal *terminal)
{
    size_t limit = terminal->row_limit ? terminal->row_limit : table->row_limit;
    terminal_print(terminal, STYLE_TITLE, "%s", table->title);
    end_line(terminal);
    struct column_names names =
        column_names_of(table, SOURCE_NAME, LESSER(table->rows.count, limit), NAME_WIDTH,
                        terminal_ellipsis(terminal));
    for (size_t i = 0; i < names.count; i++)
        print_kernel(table->rows.items[i]->cells, buffer_text(&names.items[i].text), terminal);
    column_names_free(&names);
    if (table->rows.count > limit) {
        end_line(terminal);
        terminal_print(terminal, STYLE_FAINT, "  %zu more; --top all shows them.",
                       table->rows.count - limit);
        end_line(terminal);
    }
    table_print_notes(table, terminal);
}
