/* The tables of the source view, and how people see them: as a listing. */
#ifndef GPUTAPE_ANALYSIS_COUNTERS_SOURCE_TABLE_H
#define GPUTAPE_ANALYSIS_COUNTERS_SOURCE_TABLE_H

#include "print/table.h"
#include "print/terminal.h"

/* The rows of kernels, of their lines and of those lines' instructions are laid out alike. */
enum {
    SOURCE_NAME = 0,
    SOURCE_FILE = 0,
    SOURCE_CODE = 1,
    SOURCE_LINE = 1,
    SOURCE_OFFSET = 1,
    SOURCE_SAMPLES = 2,
    SOURCE_SHARE = 3,
    SOURCE_WHY = 4,
    SOURCE_STALLS = 5,
    SOURCE_PARTS = 6,
    SOURCE_UNPLACED = 7, /* a kernel's instructions that have no line */
    SOURCE_TEXT = 7,
};

void source_table_print(const struct table *table, const struct terminal *terminal);

#endif
