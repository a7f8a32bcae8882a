#include "print/table.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

struct table *table_new(const char *title, const struct column *columns, size_t column_count)
{
    struct table *table = NEW(struct table);
    *table = (struct table){.title = title, .columns = columns, .column_count = column_count};
    table->arena = NEW(struct arena);
    return table;
}

static void free_vectors(struct table *table)
{
    VECTOR_EACH (nested, &table->nested)
        free_vectors(*nested);
    VECTOR_FREE(&table->nested);
    VECTOR_FREE(&table->rows);
    VECTOR_FREE(&table->notes);
}

void table_free(struct table *table)
{
    if (!table)
        return;
    free_vectors(table);
    arena_free(table->arena);
    free(table->arena);
    free(table);
}

static const char *keep_text(struct table *table, const char *text)
{
    return text ? arena_copy(table->arena, text, strlen(text)) : NULL;
}

static const char *keep_format(struct table *table, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    size_t size = (size_t)GREATER(length, 0) + 1;
    char *text = arena_zeroed(table->arena, size);
    vsnprintf(text, size, format, again);
    va_end(again);
    return text;
}

size_t table_add_column(struct table *table, struct column column)
{
    struct column *columns = arena_zeroed(table->arena, (table->column_count + 1) * sizeof column);
    for (size_t i = 0; i < table->column_count; i++)
        columns[i] = table->columns[i];
    column.key = keep_text(table, column.key);
    column.title = keep_text(table, column.title);
    columns[table->column_count] = column;
    table->columns = columns;
    return table->column_count++;
}

struct row *table_add_row(struct table *table)
{
    struct row *row =
        arena_zeroed(table->arena, sizeof *row + table->column_count * sizeof(struct cell));
    row->table = table;
    VECTOR_PUSH(&table->rows, row);
    return row;
}

void table_add_note(struct table *table, enum note_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct table_note note = {level, keep_format(table, format, arguments)};
    va_end(arguments);
    VECTOR_PUSH(&table->notes, note);
}

struct ranked_row {
    long double rank;
    size_t position;
    struct row *row;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked_row *a = left, *b = right;
    return a->rank != b->rank ? COMPARE(b->rank, a->rank) : COMPARE(a->position, b->position);
}

void table_sort(struct table *table, size_t column)
{
    VECTOR(struct ranked_row) ranked = {0};
    bool real = column_is_real(table->columns[column].type);
    VECTOR_EACH (row, &table->rows) {
        const struct cell *cell = &(*row)->cells[column];
        long double rank = real ? (long double)cell->real : (long double)cell->integer;
        VECTOR_PUSH(&ranked, (struct ranked_row){cell->set ? rank : -INFINITY, ranked.count, *row});
    }
    VECTOR_SORT(&ranked, compare_ranked);
    for (size_t i = 0; i < ranked.count; i++)
        table->rows.items[i] = ranked.items[i].row;
    VECTOR_FREE(&ranked);
}

const struct cell *row_find(const struct row *row, const char *key)
{
    for (size_t i = 0; i < row->table->column_count; i++)
        if (row->table->columns[i].key && strcmp(row->table->columns[i].key, key) == 0)
            return &row->cells[i];
    return NULL;
}

void row_set_integer(struct row *row, size_t column, int64_t value)
{
    row->cells[column] = (struct cell){.set = true, .integer = value};
}

void row_set_real(struct row *row, size_t column, double value)
{
    if (isfinite(value))
        row->cells[column] = (struct cell){.set = true, .real = value};
}

void row_set_ratio(struct row *row, size_t column, double part, double whole)
{
    if (whole != 0)
        row_set_real(row, column, part / whole);
}

void row_set_bytes(struct row *row, size_t column, const char *text, size_t length)
{
    const char *copy = arena_copy(row->table->arena, text, length);
    row->cells[column] = (struct cell){.set = true, .length = (uint32_t)length, .text = copy};
}

void row_set_text(struct row *row, size_t column, const char *text)
{
    if (text)
        row_set_bytes(row, column, text, strlen(text));
}

void row_set_name(struct row *row, size_t column, const struct name *name)
{
    if (name)
        row_set_bytes(row, column, name->text, name->length);
}

void row_set_format(struct row *row, size_t column, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = keep_format(row->table, format, arguments);
    va_end(arguments);
    row->cells[column] = (struct cell){.set = true, .length = (uint32_t)strlen(text), .text = text};
}

struct table *row_set_table(struct row *row, size_t column, const char *title,
                            const struct column *columns, size_t column_count)
{
    struct table *table = ARENA_NEW(row->table->arena, struct table);
    *table = (struct table){.title = title, .columns = columns, .column_count = column_count};
    table->arena = row->table->arena;
    VECTOR_PUSH(&row->table->nested, table);
    row->cells[column] = (struct cell){.set = true, .table = table};
    return table;
}

static void write_list(const struct table *list, struct json_writer *json)
{
    json_begin_array(json);
    for (size_t i = 0; i < list->rows.count; i++)
        cell_write_json(list->rows.items[i]->cells, list->columns->type, json);
    json_end_array(json);
}

void cell_write_json(const struct cell *cell, enum column_type type, struct json_writer *json)
{
    if (!cell->set)
        json_null(json);
    else if (column_is_text(type))
        json_bytes(json, cell->text, cell->length);
    else if (type == COLUMN_BOOLEAN)
        json_boolean(json, cell->integer != 0);
    else if (column_is_integer(type))
        json_integer(json, cell->integer);
    else if (column_is_real(type))
        json_real(json, cell->real);
    else if (type == COLUMN_LIST)
        write_list(cell->table, json);
    else
        table_write_json(cell->table, json);
}

static void write_row(const struct row *row, struct json_writer *json)
{
    json_begin_object(json);
    for (size_t i = 0; i < row->table->column_count; i++) {
        const struct column *column = &row->table->columns[i];
        if (column->key)
            cell_write_json(&row->cells[i], column->type, json_key(json, column->key));
    }
    json_end_object(json);
}

void table_write_json(const struct table *table, struct json_writer *json)
{
    if (table->is_record && table->rows.count) {
        write_row(table->rows.items[0], json);
        return;
    }
    json_begin_array(json);
    for (size_t i = 0; i < table->rows.count; i++)
        write_row(table->rows.items[i], json);
    json_end_array(json);
}
