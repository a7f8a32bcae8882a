/* Some rows of one table, a column at a time, which is how CSV, SQLite and Arrow all get them.
 *
 * A text is kept once in its column, as valid UTF-8 with a 0 after it, and a cell holds its code.
 * So the work for a cell does not follow the length of its text. */
#ifndef GPUTAPE_EXPORT_TABLES_SHEET_H
#define GPUTAPE_EXPORT_TABLES_SHEET_H

#include "base/map.h"
#include "export/texts.h"
#include "print/table.h"

enum sheet_type { SHEET_INTEGER, SHEET_REAL, SHEET_BOOLEAN, SHEET_TEXT };

struct sheet_column {
    const char *key;
    enum sheet_type type;
    bool *is_set; /* a cell that is not is null, and holds 0 or the empty text's code */
    union {
        int64_t *integers; /* booleans too */
        double *reals;
        uint32_t *codes;
    };
    VECTOR(struct text) texts; /* by code, and all different; code 0 is the empty text */
    struct dictionary by_text;
    struct map by_identity;
};

/* A zeroed sheet has no columns. */
struct sheet {
    size_t row_count, capacity;
    VECTOR(struct sheet_column) columns;
    size_t text_bytes; /* about what all columns' texts take */
    struct buffer scratch;
};

/* Before any row. The key is not copied. */
void sheet_add_column(struct sheet *sheet, const char *key, enum sheet_type type);

/* Makes room for further rows, which the caller fills and then counts. */
void sheet_reserve(struct sheet *sheet, size_t more_rows);

/* The code of any bytes, with U+FFFD for those that are not UTF-8. */
uint32_t sheet_code(struct sheet *sheet, struct sheet_column *column, struct text text);

/* The same, for a text that an identity other than 0 will find again without spelling it. */
uint32_t sheet_code_as(struct sheet *sheet, struct sheet_column *column, uint64_t identity,
                       struct text text);

static inline bool sheet_find_code(const struct sheet_column *column, uint64_t identity,
                                   uint32_t *code)
{
    uintptr_t found = identity ? (uintptr_t)map_get(&column->by_identity, identity) : 1;
    *code = (uint32_t)(found - 1);
    return found;
}

/* With no rows left, gives up all texts, and so their codes. */
void sheet_forget_texts(struct sheet *sheet);

/* Fills an empty sheet with a view's table, which must outlive it. A nested table is JSON text. */
void sheet_copy_table(struct sheet *sheet, const struct table *table);

void sheet_free(struct sheet *sheet);

#endif
