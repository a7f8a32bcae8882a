/* What every view gives: typed columns and rows. The terminal, JSON and the reader library all
 * show this same table. It owns copies of all that is put in it.
 *
 *     enum { NAME, TOTAL };
 *     static const struct column columns[] = {
 *         [NAME] = {"name", "kernel", COLUMN_KERNEL},
 *         [TOTAL] = {"total_ns", "total", COLUMN_DURATION},
 *     };
 *     struct table *table = table_new("Kernels", columns, COUNT_OF(columns));
 *     struct row *row = table_add_row(table);
 *     row_set_name(row, NAME, work->name);
 *     row_set_integer(row, TOTAL, total_ns);
 */
#ifndef GPUTAPE_PRINT_TABLE_H
#define GPUTAPE_PRINT_TABLE_H

#include "base/json_writer.h"
#include "base/macros.h"
#include "base/vector.h"
#include "timeline/model.h"

enum column_type {
    /* Text: */
    COLUMN_TEXT,
    COLUMN_KERNEL, /* a full name, which people see shortened */
    COLUMN_SCOPE,  /* scopes joined by "/", of which people see the last that fit */
    COLUMN_PATH,   /* a file or "file:line", of which people see the end */
    /* Integers: */
    COLUMN_ID,
    COLUMN_COUNT,
    COLUMN_DURATION, /* nanoseconds */
    COLUMN_DURATION_CHANGE,
    COLUMN_TIME, /* nanoseconds since the origin */
    COLUMN_BYTES,
    COLUMN_DEPTH, /* from 0; people see it as the indentation of the row's first text */
    COLUMN_BOOLEAN,
    /* Reals: */
    COLUMN_REAL,
    COLUMN_SHARE,     /* 1 is all */
    COLUMN_CHANGE,    /* 0.05 is 5% more */
    COLUMN_BYTE_RATE, /* a second */
    COLUMN_FLOP_RATE,
    /* Tables: */
    COLUMN_TABLE, /* people see it after this table, under its own title */
    COLUMN_PARTS, /* people see its rows under this one, in the columns of the same title */
    COLUMN_LIST,  /* it has one column, and in JSON is an array of that column's values */
};

/* A brief report leaves out the columns that are this expendable. */
enum { COLUMN_DETAIL = 9 };

struct column {
    const char *key;   /* for programs, and so public; NULL shows it only to people */
    const char *title; /* for people; NULL shows it only to programs */
    enum column_type type;
    /* In a narrow terminal, the columns with the highest number go first; 0 always stays. People
     * never see a column in which no cell is set. */
    unsigned expendable;
};

struct cell {
    bool set; /* else it is null */
    uint32_t length;
    union {
        const char *text; /* `length` bytes and a 0 */
        int64_t integer;
        double real;
        struct table *table;
    };
};

struct row {
    struct table *table;
    bool minor; /* people see it only when they ask for every row */
    struct cell cells[];
};

/* A sentence for people, shown under the table. */
struct table_note {
    enum note_level level;
    const char *text;
};

struct table {
    const char *title;
    /* It has one row: an object in JSON, and for people a line for each column. */
    bool is_record;
    /* How many rows people see unless they ask for more; 0 is all. */
    size_t row_limit;
    const struct column *columns;
    size_t column_count;
    VECTOR(struct row *) rows;
    VECTOR(struct table_note) notes;
    struct arena *arena; /* shared with the tables nested in it */
    VECTOR(struct table *) nested;
};

/* The title and the columns are not copied, and must outlive the table. */
struct table *table_new(const char *title, const struct column *columns, size_t column_count);
void table_free(struct table *table);

/* For columns known only at run time: call it before adding rows. Copies its texts, and returns
 * the column's position. */
size_t table_add_column(struct table *table, struct column column);

/* Rows never move in memory. */
struct row *table_add_row(struct table *table);

/* A view with no rows uses this to say what to record. */
void table_add_note(struct table *table, enum note_level level, const char *format, ...)
    PRINTF_LIKE(3);

/* Greatest number first; equal rows keep their order. */
void table_sort(struct table *table, size_t column);

/* The cell of the column with this key, or NULL. */
const struct cell *row_find(const struct row *row, const char *key);

void row_set_integer(struct row *row, size_t column, int64_t value);
void row_set_real(struct row *row, size_t column, double value); /* null unless it is finite */
void row_set_ratio(struct row *row, size_t column, double part, double whole); /* or null */
void row_set_text(struct row *row, size_t column, const char *text);           /* NULL is null */
void row_set_bytes(struct row *row, size_t column, const char *text, size_t length);
void row_set_name(struct row *row, size_t column, const struct name *name); /* NULL is null */
void row_set_format(struct row *row, size_t column, const char *format, ...) PRINTF_LIKE(3);
/* Makes an empty table in a cell. It is freed with the outermost. */
struct table *row_set_table(struct row *row, size_t column, const char *title,
                            const struct column *columns, size_t column_count);

static inline bool column_is_text(enum column_type type)
{
    return type <= COLUMN_PATH;
}

static inline bool column_is_integer(enum column_type type)
{
    return type >= COLUMN_ID && type <= COLUMN_BOOLEAN;
}

static inline bool column_is_real(enum column_type type)
{
    return type >= COLUMN_REAL && type <= COLUMN_FLOP_RATE;
}

static inline bool column_is_table(enum column_type type)
{
    return type >= COLUMN_TABLE;
}

/* An array with an object for each row, or for a record one object. */
void table_write_json(const struct table *table, struct json_writer *json);
void cell_write_json(const struct cell *cell, enum column_type type, struct json_writer *json);

#endif
