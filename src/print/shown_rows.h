/* Chooses the rows of a table that people see, and their order. */
#ifndef GPUTAPE_PRINT_SHOWN_ROWS_H
#define GPUTAPE_PRINT_SHOWN_ROWS_H

#include "print/table.h"

struct shown_row {
    const struct row *row;
    size_t level; /* how many of its ancestors are shown */
};

struct shown_rows {
    struct shown_row *items;
    size_t count, capacity;
};

/* The first `limit` rows, where 0 is all. A table with a COLUMN_DEPTH is a tree whose first column
 * is each node's total: its longest rows are chosen, and siblings come longest first, also where
 * the nodes between them and their parent are hidden. The caller frees the vector. */
struct shown_rows table_choose_rows(const struct table *table, size_t limit, bool with_minor);

#endif
