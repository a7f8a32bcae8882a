#include "export/tables/database_file.h"
#include "export/tables/tabulator.h"

/* A statement costs as much to start as a row does to insert, so each inserts a group of rows.
 * A group has under 999 values, which is the most that some builds of SQLite take. */
enum { GROUP_ROWS = 25, SHEET_ROWS = 160 * GROUP_ROWS };

struct inserts {
    sqlite3_stmt *of_group, *of_row;
    int64_t highest_id;
};

static bool execute(sqlite3 *database, const char *sql)
{
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static bool is_id(const struct sheet_column *column)
{
    return strcmp(column->key, "id") == 0;
}

static bool create_table(sqlite3 *database, const char *name, const struct sheet *sheet)
{
    static const char *const types[] = {[SHEET_INTEGER] = "INTEGER",
                                        [SHEET_REAL] = "REAL",
                                        [SHEET_BOOLEAN] = "INTEGER",
                                        [SHEET_TEXT] = "TEXT"};
    struct buffer sql = {0};
    buffer_printf(&sql, "CREATE TABLE %s (", name);
    for (size_t i = 0; i < sheet->columns.count; i++) {
        const struct sheet_column *column = &sheet->columns.items[i];
        buffer_printf(&sql, "\"%s\" %s%s%s", column->key, types[column->type],
                      is_id(column) ? " PRIMARY KEY" : "",
                      i + 1 < sheet->columns.count ? ", " : ")");
    }
    bool created = execute(database, buffer_text(&sql));
    VECTOR_FREE(&sql);
    return created;
}

static bool prepare_insert(sqlite3 *database, const char *name, const struct sheet *sheet,
                           size_t row_count, sqlite3_stmt **insert)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "INSERT OR FAIL INTO %s VALUES ", name);
    for (size_t row = 0; row < row_count; row++) {
        for (size_t i = 0; i < sheet->columns.count; i++)
            buffer_append_text(&sql, i ? ", ?" : "(?");
        buffer_append_text(&sql, row + 1 < row_count ? "), " : ")");
    }
    bool prepared = sqlite3_prepare_v2(database, buffer_text(&sql), -1, insert, NULL) == SQLITE_OK;
    VECTOR_FREE(&sql);
    return prepared;
}

static inline bool bind_cell(sqlite3_stmt *insert, int place, const struct sheet_column *column,
                             size_t row)
{
    if (!column->is_set[row])
        return sqlite3_bind_null(insert, place) == SQLITE_OK;
    if (column->type == SHEET_REAL)
        return sqlite3_bind_double(insert, place, column->reals[row]) == SQLITE_OK;
    if (column->type != SHEET_TEXT)
        return sqlite3_bind_int64(insert, place, column->integers[row]) == SQLITE_OK;
    struct text text = column->texts.items[column->codes[row]];
    return sqlite3_bind_text(insert, place, text.bytes, (int)text.size, SQLITE_STATIC) == SQLITE_OK;
}

static inline bool cells_differ(const struct sheet_column *column, size_t row, size_t other)
{
    if (column->is_set[row] != column->is_set[other])
        return true;
    return column->type == SHEET_TEXT ? column->codes[row] != column->codes[other]
                                      : column->integers[row] != column->integers[other];
}

static bool repeats_rows_before(const struct sheet_column *column, size_t start, size_t count)
{
    size_t size = column->type == SHEET_TEXT ? sizeof *column->codes : sizeof *column->integers;
    const char *cells = (const char *)column->integers + start * size;
    return memcmp(cells, cells - count * size, count * size) == 0 &&
           memcmp(column->is_set + start, column->is_set + start - count, count) == 0;
}

/* For a null SQLite takes the highest id plus one, and then need not search for the row's place. */
static bool bind_ids(sqlite3_stmt *insert, const struct sheet *sheet, size_t start, size_t count,
                     int64_t *highest)
{
    const int64_t *ids = sheet->columns.items[0].integers;
    bool bound = true;
    for (size_t row = start, place = 1; row < start + count; row++) {
        bound &= (ids[row] == *highest + 1
                      ? sqlite3_bind_null(insert, (int)place)
                      : sqlite3_bind_int64(insert, (int)place, ids[row])) == SQLITE_OK;
        *highest = GREATER(*highest, ids[row]);
        place += sheet->columns.count;
    }
    return bound;
}

/* Inserts the rows from `first` to `end`, `step` at a time. A value stays bound from one step to
 * the next, and most are the same there. */
static bool insert_rows(sqlite3_stmt *insert, const struct sheet *sheet, size_t first, size_t end,
                        size_t step, int64_t *highest_id)
{
    size_t width = sheet->columns.count, has_id = is_id(sheet->columns.items);
    bool inserted = true;
    for (size_t start = first; inserted && start < end; start += step) {
        inserted = !has_id || bind_ids(insert, sheet, start, step, highest_id);
        for (size_t i = has_id; i < width; i++) {
            const struct sheet_column column = sheet->columns.items[i];
            if (start > first && repeats_rows_before(&column, start, step))
                continue;
            for (size_t row = start, place = i + 1; row < start + step; row++, place += width)
                if (start == first || cells_differ(&column, row, row - step))
                    inserted &= bind_cell(insert, (int)place, &column, row);
        }
        inserted = inserted && sqlite3_step(insert) == SQLITE_DONE;
        sqlite3_reset(insert);
    }
    return inserted;
}

static bool insert_sheet(struct inserts *inserts, const struct sheet *sheet)
{
    size_t in_groups = sheet->row_count / GROUP_ROWS * GROUP_ROWS;
    return insert_rows(inserts->of_group, sheet, 0, in_groups, GROUP_ROWS, &inserts->highest_id) &&
           insert_rows(inserts->of_row, sheet, in_groups, sheet->row_count, 1,
                       &inserts->highest_id);
}

static bool fill(sqlite3 *database, struct tabulator *tabulator, struct inserts *inserts)
{
    /* A failed export is thrown away, so it needs no journal. */
    if (!execute(database, "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF;"
                           "PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN"))
        return false;
    for (size_t i = 0; i < RELATION_COUNT; i++)
        if (!create_table(database, relations[i]->name, tabulator_sheet(tabulator, i)))
            return false;
    /* Launches come nearly in order, so this is cheaper than reading all calls again. */
    if (!execute(database, "CREATE INDEX calls_by_launch ON calls (launch_id)"))
        return false;
    for (size_t i = 0; i < RELATION_COUNT; i++) {
        const struct sheet *sheet = tabulator_sheet(tabulator, i);
        if (!prepare_insert(database, relations[i]->name, sheet, GROUP_ROWS,
                            &inserts[i].of_group) ||
            !prepare_insert(database, relations[i]->name, sheet, 1, &inserts[i].of_row))
            return false;
    }
    for (size_t i; tabulator_next(tabulator, &i);)
        if (!insert_sheet(&inserts[i], tabulator_sheet(tabulator, i)))
            return false;
    return execute(database, "COMMIT");
}

static bool write_sqlite(struct export_job *job, struct error *error)
{
    struct tabulator *tabulator =
        tabulator_open(job, &(struct tabulator_options){relations, RELATION_COUNT, SHEET_ROWS});
    struct database_file *file =
        database_file_new(fileno(job->stream), timeline_workers(job->timeline));
    sqlite3 *database;
    struct inserts inserts[RELATION_COUNT] = {0};
    bool made =
        database_file_open(file, &database) == SQLITE_OK && fill(database, tabulator, inserts);
    if (!made)
        error_set(error, "cannot write the database: %s", sqlite3_errmsg(database));
    for (size_t i = 0; i < RELATION_COUNT; i++) {
        sqlite3_finalize(inserts[i].of_group);
        sqlite3_finalize(inserts[i].of_row);
    }
    sqlite3_close(database);
    tabulator_close(tabulator);
    int failure = database_file_finish(file);
    return failure ? error_set(error, "cannot write the database: %s", strerror(failure)) : made;
}

const struct exporter exporter_sqlite = {
    .name = "sqlite",
    .summary = "every table, for SQL",
    .endings = {".sqlite", ".sqlite3", ".db"},
    .traits = EXPORTER_PLAIN_FILE | EXPORTER_UNCOMPRESSED,
    .write = write_sqlite,
};
