/* Text for people: measured in columns, coloured where that is wanted, and unable to carry a
 * user's escape sequences to the terminal. */
#ifndef GPUTAPE_PRINT_TERMINAL_H
#define GPUTAPE_PRINT_TERMINAL_H

#include "base/vector.h"

#include <stdio.h>

struct terminal {
    FILE *stream;
    size_t width;
    bool colour, unicode;
    /* The most rows of a table to show: 0 leaves it to each table, and SIZE_MAX shows all. */
    size_t row_limit;
    bool brief; /* leave out parts of rows, and notes that are not warnings */
};

enum style { STYLE_PLAIN, STYLE_TITLE, STYLE_FAINT, STYLE_ACCENT, STYLE_GOOD, STYLE_WARNING };

/* Follows the stream's size, COLUMNS, NO_COLOR, TERM and the locale's variables. */
struct terminal terminal_of(FILE *stream);

static inline const char *terminal_ellipsis(const struct terminal *terminal)
{
    return terminal->unicode ? "\u2026" : "..";
}

/* Appends any bytes as harmless UTF-8, with the others spelled out as \x1b. */
void text_append_printable(struct buffer *buffer, const char *text, size_t length);

/* These take printable text. */
size_t text_width(const char *text);
size_t text_prefix_size(const char *text, size_t width); /* the most bytes that fit */

/* Prints any text, in a style. Returns its width. */
size_t terminal_print(const struct terminal *terminal, enum style style, const char *format, ...)
    PRINTF_LIKE(3);

/* Prints any text from the column `indent`, where the cursor is, breaks it between words into
 * lines with that indentation, and ends the last. */
void terminal_print_wrapped(const struct terminal *terminal, enum style style, size_t indent,
                            const char *text);

void terminal_pad(const struct terminal *terminal, size_t width);

#endif
