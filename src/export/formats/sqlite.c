#include "export/export.h"

#include "export/relations.h"
#include "export/texts.h"

#include <sqlite3.h>

struct database {
    sqlite3 *handle;
    sqlite3_stmt *inserts[RELATION_COUNT];
    struct buffer scratch[RELATION_MAX_COLUMNS];
};

static bool execute(struct database *database, const char *sql)
{
    return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static const char *sql_type(const struct column *column)
{
    if (column_is_text(column->type))
        return "TEXT";
    return column_is_real(column->type) ? "REAL" : "INTEGER";
}

static bool create_table(struct database *database, size_t number)
{
    const struct relation *relation = relations[number];
    struct buffer create = {0}, insert = {0};
    buffer_printf(&create, "CREATE TABLE %s (", relation->name);
    buffer_printf(&insert, "INSERT INTO %s VALUES (", relation->name);
    for (size_t i = 0; i < relation->column_count; i++) {
        const struct column *column = &relation->columns[i];
        const char *after = i + 1 < relation->column_count ? ", " : ")";
        buffer_printf(&create, "\"%s\" %s%s%s", column->key, sql_type(column),
                      strcmp(column->key, "id") == 0 ? " PRIMARY KEY" : "", after);
        buffer_printf(&insert, "?%s", after);
    }
    bool made = execute(database, buffer_text(&create)) &&
                sqlite3_prepare_v2(database->handle, buffer_text(&insert), -1,
                                   &database->inserts[number], NULL) == SQLITE_OK;
    VECTOR_FREE(&create);
    VECTOR_FREE(&insert);
    return made;
}

static int bind_cell(sqlite3_stmt *insert, int place, enum column_type type,
                     const struct cell *cell, struct buffer *scratch)
{
    if (!cell->set)
        return sqlite3_bind_null(insert, place);
    if (column_is_real(type))
        return sqlite3_bind_double(insert, place, cell->real);
    if (!column_is_text(type))
        return sqlite3_bind_int64(insert, place, cell->integer);
    struct text text = text_as_utf8((struct text){cell->text, cell->length}, scratch);
    return sqlite3_bind_text(insert, place, text.bytes, (int)text.size, SQLITE_STATIC);
}

static bool insert_row(struct database *database, size_t number, const struct cell *cells)
{
    sqlite3_stmt *insert = database->inserts[number];
    for (size_t i = 0; i < relations[number]->column_count; i++)
        if (bind_cell(insert, (int)i + 1, relations[number]->columns[i].type, &cells[i],
                      &database->scratch[i]) != SQLITE_OK)
            return false;
    sqlite3_step(insert);
    return sqlite3_reset(insert) == SQLITE_OK;
}

static bool fill(struct database *database, struct export_job *job, struct row_maker *maker)
{
    /* A failed export is thrown away, so it needs no journal. */
    if (!execute(database, "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF;"
                           "PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN"))
        return false;
    for (size_t i = 0; i < RELATION_COUNT; i++)
        if (!create_table(database, i))
            return false;
    const struct cell *cells;
    for (struct event event; export_next(job, &event);)
        for (size_t i = 0; i < RELATION_COUNT; i++)
            if ((cells = row_of_event(maker, relations[i], &event)) &&
                !insert_row(database, i, cells))
                return false;
    for (size_t i = 0; i < RELATION_COUNT; i++)
        for (uint32_t position = 0; (cells = row_at_end(maker, relations[i], position)); position++)
            if (!insert_row(database, i, cells))
                return false;
    return execute(database, "CREATE INDEX calls_by_launch ON calls (launch_id); COMMIT");
}

static bool write_sqlite(struct export_job *job, struct error *error)
{
    struct database database = {0};
    struct row_maker *maker = row_maker_open(job->analysis);
    /* A path that begins with "file:" would be taken for a URI. Nobody else knows of the file yet,
     * so it needs no locks, which some network file systems lack. */
    char *path = text_format("%s%s", job->path[0] == '/' ? "" : "./", job->path);
    bool written =
        sqlite3_open_v2(path, &database.handle, SQLITE_OPEN_READWRITE, "unix-none") == SQLITE_OK &&
        fill(&database, job, maker);
    if (!written)
        error_set(error, "cannot write the database: %s", sqlite3_errmsg(database.handle));
    for (size_t i = 0; i < RELATION_COUNT; i++)
        sqlite3_finalize(database.inserts[i]);
    sqlite3_close(database.handle);
    for (size_t i = 0; i < RELATION_MAX_COLUMNS; i++)
        VECTOR_FREE(&database.scratch[i]);
    row_maker_close(maker);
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
