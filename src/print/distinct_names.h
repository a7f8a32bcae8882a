/* Shortens the names of a table's column together, so that no two that differ read alike. */
#ifndef GPUTAPE_PRINT_DISTINCT_NAMES_H
#define GPUTAPE_PRINT_DISTINCT_NAMES_H

#include "print/table.h"

struct column_name {
    const struct cell *cell; /* or NULL, or not set */
    size_t width;
    struct buffer text; /* the result: printable, and within the width */
};

struct column_names {
    struct column_name *items;
    size_t count, capacity;
};

/* Names that would read alike end with the first words in which they differ, as "kernel [half]",
 * or where those do not fit with a number, as "kern#2". A width is at least 4. */
void column_names_shorten(struct column_names *names, const char *ellipsis);

/* The same for the first rows of a table. It is empty unless the column is a COLUMN_KERNEL. */
struct column_names column_names_of(const struct table *table, size_t column, size_t row_count,
                                    size_t width, const char *ellipsis);
void column_names_free(struct column_names *names);

#endif
