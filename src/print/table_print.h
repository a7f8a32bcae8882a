/* Shows a table to people. */
#ifndef GPUTAPE_PRINT_TABLE_PRINT_H
#define GPUTAPE_PRINT_TABLE_PRINT_H

#include "print/table.h"
#include "print/terminal.h"

/* Its title, its rows aligned and fitted to the terminal, its notes, and then its own tables. */
void table_print(const struct table *table, const struct terminal *terminal);
void table_print_notes(const struct table *table, const struct terminal *terminal);

/* The same as Markdown, in which users' text stays text. `row_limit` is as a terminal's. */
void table_print_markdown(const struct table *table, FILE *stream, size_t row_limit);
void markdown_print_text(const char *text, FILE *stream);

/* Appends a cell as printable text. A name or a path is shortened towards `width`, not cut. */
void cell_append_text(struct buffer *buffer, const struct cell *cell, enum column_type type,
                      size_t width);

#endif
