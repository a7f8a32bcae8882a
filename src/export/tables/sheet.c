#include "export/tables/sheet.h"

#include "base/buffer_stream.h"

#include <assert.h>

enum { BYTES_BESIDE_A_TEXT = 80 };

void sheet_add_column(struct sheet *sheet, const char *key, enum sheet_type type)
{
    assert(!sheet->capacity);
    struct sheet_column column = {key, type};
    if (type == SHEET_TEXT)
        VECTOR_PUSH(&column.texts, text_of(""));
    VECTOR_PUSH(&sheet->columns, column);
}

static size_t cell_size(const struct sheet_column *column)
{
    return column->type == SHEET_TEXT ? sizeof *column->codes : sizeof *column->integers;
}

void sheet_reserve(struct sheet *sheet, size_t more_rows)
{
    if (sheet->row_count + more_rows <= sheet->capacity)
        return;
    /* Arrays whose size is a power of two would all compete for the same lines of the cache. */
    sheet->capacity = (sheet->row_count + more_rows) * 3 / 2;
    VECTOR_EACH (column, &sheet->columns) {
        column->is_set = memory_resize(column->is_set, sheet->capacity, sizeof(bool));
        column->integers = memory_resize(column->integers, sheet->capacity, cell_size(column));
    }
}

uint32_t sheet_code(struct sheet *sheet, struct sheet_column *column, struct text text)
{
    if (!text.size)
        return 0;
    text = text_as_utf8(text, &sheet->scratch);
    struct dictionary_entry *entry = dictionary_enter(&column->by_text, text.bytes, text.size);
    if (!entry->value) {
        entry->value = (void *)(uintptr_t)column->texts.count;
        VECTOR_PUSH(&column->texts, (struct text){entry->key, entry->size});
        sheet->text_bytes += entry->size + BYTES_BESIDE_A_TEXT;
    }
    return (uint32_t)(uintptr_t)entry->value;
}

uint32_t sheet_code_as(struct sheet *sheet, struct sheet_column *column, uint64_t identity,
                       struct text text)
{
    uint32_t code = sheet_code(sheet, column, text);
    map_put(&column->by_identity, identity, (void *)((uintptr_t)code + 1));
    sheet->text_bytes += 2 * sizeof(struct map_slot);
    return code;
}

void sheet_forget_texts(struct sheet *sheet)
{
    assert(!sheet->row_count);
    VECTOR_EACH (column, &sheet->columns) {
        column->texts.count = column->type == SHEET_TEXT;
        dictionary_free(&column->by_text);
        map_free(&column->by_identity);
    }
    sheet->text_bytes = 0;
}

static enum sheet_type type_for(enum column_type type)
{
    if (column_is_integer(type))
        return type == COLUMN_BOOLEAN ? SHEET_BOOLEAN : SHEET_INTEGER;
    return column_is_real(type) ? SHEET_REAL : SHEET_TEXT;
}

static uint32_t code_of_cell(struct sheet *sheet, struct sheet_column *column,
                             const struct cell *cell, enum column_type type)
{
    if (!column_is_table(type))
        return sheet_code(sheet, column, (struct text){cell->text, cell->length});
    struct buffer json = {0};
    FILE *stream = buffer_stream_open(&json);
    cell_write_json(cell, type, &(struct json_writer){.stream = stream});
    buffer_stream_close(stream);
    uint32_t code = sheet_code(sheet, column, (struct text){json.items, json.count - 1});
    VECTOR_FREE(&json);
    return code;
}

static void copy_column(struct sheet *sheet, struct sheet_column *column, const struct table *table,
                        size_t position)
{
    for (size_t row = 0; row < table->rows.count; row++) {
        const struct cell *cell = &table->rows.items[row]->cells[position];
        column->is_set[row] = cell->set;
        if (column->type == SHEET_TEXT)
            column->codes[row] =
                cell->set ? code_of_cell(sheet, column, cell, table->columns[position].type) : 0;
        else if (column->type == SHEET_REAL)
            column->reals[row] = cell->set ? cell->real : 0;
        else
            column->integers[row] = cell->set ? cell->integer : 0;
    }
}

void sheet_copy_table(struct sheet *sheet, const struct table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].key)
            sheet_add_column(sheet, table->columns[i].key, type_for(table->columns[i].type));
    sheet_reserve(sheet, table->rows.count);
    for (size_t i = 0, next = 0; i < table->column_count; i++)
        if (table->columns[i].key)
            copy_column(sheet, &sheet->columns.items[next++], table, i);
    sheet->row_count = table->rows.count;
}

void sheet_free(struct sheet *sheet)
{
    sheet->row_count = 0;
    sheet_forget_texts(sheet);
    VECTOR_EACH (column, &sheet->columns) {
        free(column->is_set);
        free(column->integers);
        VECTOR_FREE(&column->texts);
    }
    VECTOR_FREE(&sheet->columns);
    VECTOR_FREE(&sheet->scratch);
}
