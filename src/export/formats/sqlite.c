#include "export/export.h"

#include "export/tables/tabulator.h"

#include <sqlite3.h>

enum { SHEET_ROWS = 4096 };

/* SQLite takes rows fastest from a SELECT, so each sheet poses as a table, named SHEET_PREFIX and
 * its relation. */
#define SHEET_PREFIX "sheet_of_"

struct posing {
    sqlite3_vtab base;
    const struct sheet *sheet;
};

struct cursor {
    sqlite3_vtab_cursor base;
    const struct sheet_column *columns;
    size_t row, row_count;
};

static char *create_statement(const char *name, const struct sheet *sheet, bool with_key)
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
                      with_key && strcmp(column->key, "id") == 0 ? " PRIMARY KEY" : "",
                      i + 1 < sheet->columns.count ? ", " : ")");
    }
    buffer_text(&sql);
    return sql.items;
}

static int connect_sheet(sqlite3 *handle, void *sheet, int count, const char *const *arguments,
                         sqlite3_vtab **table, char **error)
{
    (void)count, (void)arguments, (void)error;
    char *sql = create_statement("sheet", sheet, false);
    int status = sqlite3_declare_vtab(handle, sql);
    free(sql);
    if (status != SQLITE_OK)
        return status;
    struct posing *posing = NEW(struct posing);
    posing->sheet = sheet;
    *table = &posing->base;
    return SQLITE_OK;
}

static int disconnect_sheet(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

static int plan_scan(sqlite3_vtab *table, sqlite3_index_info *plan)
{
    (void)table, (void)plan;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    (void)table;
    *cursor = &NEW(struct cursor)->base;
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
    free(cursor);
    return SQLITE_OK;
}

static int begin_scan(sqlite3_vtab_cursor *base, int plan, const char *plan_text, int count,
                      sqlite3_value **values)
{
    (void)plan, (void)plan_text, (void)count, (void)values;
    const struct sheet *sheet = ((struct posing *)base->pVtab)->sheet;
    *(struct cursor *)base = (struct cursor){*base, sheet->columns.items, 0, sheet->row_count};
    return SQLITE_OK;
}

static int go_on(sqlite3_vtab_cursor *base)
{
    ((struct cursor *)base)->row++;
    return SQLITE_OK;
}

static int is_at_end(sqlite3_vtab_cursor *base)
{
    return ((struct cursor *)base)->row == ((struct cursor *)base)->row_count;
}

static int give_cell(sqlite3_vtab_cursor *base, sqlite3_context *result, int position)
{
    const struct cursor *cursor = (struct cursor *)base;
    const struct sheet_column *column = &cursor->columns[position];
    size_t row = cursor->row;
    if (!column->is_set[row])
        return SQLITE_OK;
    if (column->type == SHEET_TEXT) {
        struct text text = column->texts.items[column->codes[row]];
        sqlite3_result_text(result, text.bytes, (int)text.size, SQLITE_STATIC);
    } else if (column->type == SHEET_REAL) {
        sqlite3_result_double(result, column->reals[row]);
    } else {
        sqlite3_result_int64(result, column->integers[row]);
    }
    return SQLITE_OK;
}

static const sqlite3_module sheet_module = {
    .xConnect = connect_sheet,
    .xBestIndex = plan_scan,
    .xDisconnect = disconnect_sheet,
    .xOpen = open_cursor,
    .xClose = close_cursor,
    .xFilter = begin_scan,
    .xNext = go_on,
    .xEof = is_at_end,
    .xColumn = give_cell,
};

static bool execute(sqlite3 *database, const char *sql)
{
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static bool create_table(sqlite3 *database, const char *name, const struct sheet *sheet)
{
    char *create = create_statement(name, sheet, true);
    char *source = text_format(SHEET_PREFIX "%s", name);
    bool made = execute(database, create) &&
                sqlite3_create_module(database, source, &sheet_module, (void *)sheet) == SQLITE_OK;
    free(create);
    free(source);
    return made;
}

static void bind_first_cell(sqlite3_stmt *insert, int place, const struct sheet_column *column)
{
    if (!column->is_set[0])
        return;
    if (column->type == SHEET_TEXT) {
        struct text text = column->texts.items[column->codes[0]];
        sqlite3_bind_text(insert, place, text.bytes, (int)text.size, SQLITE_STATIC);
    } else if (column->type == SHEET_REAL) {
        sqlite3_bind_double(insert, place, column->reals[0]);
    } else {
        sqlite3_bind_int64(insert, place, column->integers[0]);
    }
}

/* Most columns hold one value in a whole sheet. As parameters they cost no call for each cell. */
static bool insert_sheet(sqlite3 *database, const char *name, const struct sheet *sheet)
{
    struct buffer sql = {0};
    VECTOR(const struct sheet_column *) uniform = {0};
    buffer_printf(&sql, "INSERT INTO %s SELECT ", name);
    VECTOR_EACH (column, &sheet->columns) {
        buffer_append_text(&sql, column == sheet->columns.items ? "" : ", ");
        if (sheet_is_uniform(sheet, column)) {
            VECTOR_PUSH(&uniform, column);
            buffer_append_text(&sql, "?");
        } else {
            buffer_printf(&sql, "\"%s\"", column->key);
        }
    }
    buffer_printf(&sql, " FROM " SHEET_PREFIX "%s", name);
    sqlite3_stmt *insert;
    bool inserted = sqlite3_prepare_v2(database, buffer_text(&sql), -1, &insert, NULL) == SQLITE_OK;
    for (size_t i = 0; inserted && i < uniform.count; i++)
        bind_first_cell(insert, (int)i + 1, uniform.items[i]);
    inserted = inserted && sqlite3_step(insert) == SQLITE_DONE;
    sqlite3_finalize(insert);
    VECTOR_FREE(&uniform);
    VECTOR_FREE(&sql);
    return inserted;
}

static bool fill(sqlite3 *database, struct tabulator *tabulator)
{
    /* A failed export is thrown away, so it needs no journal. */
    if (!execute(database, "PRAGMA page_size = 65536; PRAGMA journal_mode = OFF;"
                           "PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN"))
        return false;
    for (size_t i = 0; i < RELATION_COUNT; i++)
        if (!create_table(database, relations[i]->name, tabulator_sheet(tabulator, i)))
            return false;
    /* Launches come nearly in order, so this is cheaper than reading all calls again. */
    if (!execute(database, "CREATE INDEX calls_by_launch ON calls (launch_id)"))
        return false;
    for (size_t i; tabulator_next(tabulator, &i);)
        if (!insert_sheet(database, relations[i]->name, tabulator_sheet(tabulator, i)))
            return false;
    return execute(database, "COMMIT");
}

static bool write_sqlite(struct export_job *job, struct error *error)
{
    struct tabulator *tabulator =
        tabulator_open(job, &(struct tabulator_options){relations, RELATION_COUNT, SHEET_ROWS});
    /* A path that begins with "file:" would be taken for a URI. Nobody else knows of the file yet,
     * so it needs no locks, which some network file systems lack. */
    char *path = text_format("%s%s", job->path[0] == '/' ? "" : "./", job->path);
    sqlite3 *database;
    bool written = sqlite3_open_v2(path, &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                                   "unix-none") == SQLITE_OK &&
                   fill(database, tabulator);
    if (!written)
        error_set(error, "cannot write the database: %s", sqlite3_errmsg(database));
    sqlite3_close(database);
    tabulator_close(tabulator);
    free(path);
    return written;
}

const struct exporter exporter_sqlite = {
    .name = "sqlite",
    .summary = "every table, for SQL",
    .endings = {".sqlite", ".sqlite3", ".db"},
    .traits = EXPORTER_PLAIN_FILE | EXPORTER_UNCOMPRESSED,
    .write = write_sqlite,
};
