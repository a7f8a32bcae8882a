#include "print/distinct_names.h"
#include "print/table_print.h"

#include <string.h>

enum { TEXT_WIDTH = 72 };

void markdown_print_text(const char *text, FILE *stream)
{
    struct buffer printable = {0};
    text_append_printable(&printable, text, strlen(text));
    for (const char *at = buffer_text(&printable); *at; at++) {
        if (strchr("\\`*_[]<>|&~#!$", *at))
            fputc('\\', stream);
        fputc(*at, stream);
        /* An escape does not stop a mention; a tracker of no width does. */
        if (*at == '@')
            fputs("&#8288;", stream);
    }
    VECTOR_FREE(&printable);
}

static bool is_shown(const struct table *table, size_t column, size_t row_count)
{
    if (!table->columns[column].title || column_is_table(table->columns[column].type))
        return false;
    for (size_t i = 0; i < row_count; i++)
        if (table->rows.items[i]->cells[column].set)
            return true;
    return false;
}

static void print_rows(const struct table *table, size_t row_count, FILE *stream)
{
    struct buffer text = {0};
    VECTOR(size_t) shown = {0};
    for (size_t column = 0; column < table->column_count; column++)
        if (is_shown(table, column, row_count))
            VECTOR_PUSH(&shown, column);
    struct column_names *names = memory_zeroed(table->column_count, sizeof *names);
    VECTOR_EACH (column, &shown) {
        names[*column] = column_names_of(table, *column, row_count, TEXT_WIDTH, "\u2026");
        fputs("| ", stream);
        markdown_print_text(table->columns[*column].title, stream);
        fputc(' ', stream);
    }
    fputs("|\n", stream);
    VECTOR_EACH (column, &shown)
        fputs(column_is_text(table->columns[*column].type) ? "|---" : "|--:", stream);
    fputs("|\n", stream);
    for (size_t i = 0; i < row_count; i++) {
        VECTOR_EACH (column, &shown) {
            text.count = 0;
            if (names[*column].count)
                buffer_append_text(&text, buffer_text(&names[*column].items[i].text));
            else
                cell_append_text(&text, &table->rows.items[i]->cells[*column],
                                 table->columns[*column].type, TEXT_WIDTH);
            size_t size = text_prefix_size(buffer_text(&text), TEXT_WIDTH);
            if (size < text.count) {
                text.count = size;
                buffer_append_text(&text, "\u2026");
            }
            fputs("| ", stream);
            markdown_print_text(buffer_text(&text), stream);
            fputc(' ', stream);
        }
        fputs("|\n", stream);
    }
    VECTOR_EACH (column, &shown)
        column_names_free(&names[*column]);
    free(names);
    VECTOR_FREE(&shown);
    VECTOR_FREE(&text);
}

void table_print_markdown(const struct table *table, FILE *stream, size_t row_limit)
{
    size_t limit = row_limit ? row_limit : table->row_limit ? table->row_limit : SIZE_MAX;
    size_t row_count = LESSER(table->rows.count, limit);
    fprintf(stream, "#### %s\n\n", table->title);
    if (row_count)
        print_rows(table, row_count, stream);
    if (row_count < table->rows.count)
        fprintf(stream, "\nAnd %zu more.\n", table->rows.count - row_count);
    for (size_t i = 0; i < table->notes.count; i++) {
        fputc('\n', stream);
        markdown_print_text(table->notes.items[i].text, stream);
        fputc('\n', stream);
    }
}
