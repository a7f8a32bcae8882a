/* How a relation says what its columns hold.
 *
 * Its function declares `row`, a pointer to what a row is made from, and then has a line for each
 * column. A line is a loop over the strip: so few rows that they stay in the cache from one column
 * to the next. Given a strip with no rows, the same lines add the columns to the sheet. */
#ifndef GPUTAPE_EXPORT_TABLES_STRIP_H
#define GPUTAPE_EXPORT_TABLES_STRIP_H

#include "analysis/analysis.h"
#include "export/tables/sheet.h"

struct strip {
    struct sheet *sheet; /* it has room for the rows */
    const void *const *rows;
    size_t count;
    size_t next_column;
    struct analysis *analysis;
    struct timeline *timeline;
    struct texts *texts;
    struct json_writer json; /* onto `json_text` */
    struct buffer json_text;
};

static inline struct sheet_column *strip_column(struct strip *strip, const char *key,
                                                enum sheet_type type)
{
    if (!strip->count)
        sheet_add_column(strip->sheet, key, type);
    return &strip->sheet->columns.items[strip->next_column++];
}

/* `value` is evaluated only where `condition` holds. */
#define COLUMN_OF(key, type, member, condition, value)                                             \
    do {                                                                                           \
        struct sheet_column *column = strip_column(strip, #key, type);                             \
        const void *const *rows = strip->rows;                                                     \
        size_t count = strip->count;                                                               \
        if (!count)                                                                                \
            break;                                                                                 \
        bool *is_set = column->is_set + strip->sheet->row_count;                                   \
        __typeof__(column->member) cells = column->member + strip->sheet->row_count;               \
        for (size_t at = 0; at < count; at++) {                                                    \
            row = rows[at];                                                                        \
            bool holds = (condition);                                                              \
            cells[at] = holds ? (__typeof__(*cells))(value) : 0;                                   \
            is_set[at] = holds;                                                                    \
        }                                                                                          \
    } while (0)

#define INTEGER_IF(key, condition, value) COLUMN_OF(key, SHEET_INTEGER, integers, condition, value)
#define INTEGER(key, value) INTEGER_IF(key, true, value)
#define UNLESS_ZERO(key, value) INTEGER_IF(key, (value) != 0, value)
#define TIME(key, value) INTEGER_IF(key, (value) != TIME_UNKNOWN, value)
#define BOOLEAN(key, value) COLUMN_OF(key, SHEET_BOOLEAN, integers, true, value)
#define REAL(key, value) COLUMN_OF(key, SHEET_REAL, reals, isfinite(value), value)

/* Rows with the same identity have the same text, which is the empty one for identity 0. Most rows
 * repeat the one before. `code_of` gives the code when one does not. */
#define TEXT_BY(key, identity, code_of)                                                            \
    do {                                                                                           \
        uint64_t last = 0;                                                                         \
        uint32_t code = 0;                                                                         \
        COLUMN_OF(key, SHEET_TEXT, codes, true,                                                    \
                  (identity) == last ? code : (last = (identity), code = (code_of)));              \
    } while (0)

/* For identities that come again and again, each of which is spelled once. */
#define TEXT(key, identity, text)                                                                  \
    TEXT_BY(key, identity,                                                                         \
            sheet_find_code(column, last, &code)                                                   \
                ? code                                                                             \
                : sheet_code_as(strip->sheet, column, last, text))

/* For identities that pass, and are not worth remembering. */
#define PASSING_TEXT(key, identity, text)                                                          \
    TEXT_BY(key, identity, sheet_code(strip->sheet, column, text))

#define WORD(key, number, word_of) TEXT(key, (uint64_t)(number) + 1, text_of(word_of(number)))

/* NULL is empty. */
#define NAME(key, name) TEXT(key, (uintptr_t)(name), text_of_name(name))

/* `write` is a function of the strip and the subject, which writes one value to the strip's JSON.
 * With no subject the cell is null. */
#define JSON(key, subject, write)                                                                  \
    COLUMN_OF(key, SHEET_TEXT, codes, (subject) != NULL,                                           \
              (write(strip, subject), strip_code_of_json(strip, column)))

uint32_t strip_code_of_json(struct strip *strip, struct sheet_column *column);

#endif
