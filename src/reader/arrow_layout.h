/* Sheets as Arrow's structs. What is made here owns a copy of all its data, and a consumer may move
 * any child out of its parent and release it later. */
#ifndef GPUTAPE_READER_ARROW_LAYOUT_H
#define GPUTAPE_READER_ARROW_LAYOUT_H

#include "export/tables/sheet.h"

#include <gputape/arrow.h>

/* One table, with each text in full. `warnings` is for its metadata, or NULL. */
void arrow_describe_table(struct ArrowSchema *out, const struct sheet *sheet, const char *warnings);

/* Takes as many rows from `first` on as suit a batch, and at least one. */
void arrow_copy_rows(struct ArrowArray *out, const struct sheet *sheet, size_t first);

/* A bundle is several tables, each a column that lists its rows, with texts in dictionaries. */
struct bundled_table {
    const char *name;
    const struct sheet *sheet;
};

void arrow_describe_bundle(struct ArrowSchema *out, const struct bundled_table *tables,
                           size_t count);

/* One row, in which only the list of the table `chosen` is not empty. */
void arrow_copy_bundle(struct ArrowArray *out, const struct bundled_table *tables, size_t count,
                       size_t chosen);

#endif
