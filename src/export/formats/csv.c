/* CSV as in RFC 4180, in UTF-8, with lines that end in LF. */
#include "base/digits.h"
#include "export/tables/tabulator.h"

enum { SHEET_ROWS = 16384 };

struct csv {
    struct buffer line;
    /* A sheet's texts as fields, one after another: by column, and there by code. */
    struct buffer fields;
    VECTOR(size_t) field_starts, first_field_of_column;
};

/* Whether a spreadsheet would take the text for a formula. Apostrophes at its start are looked
 * past, so that a reader can always tell the one that we add from the user's own. */
static bool needs_apostrophe(struct text text)
{
    size_t at = 0;
    while (at < text.size && (text.bytes[at] == '\'' || text.bytes[at] == ' '))
        at++;
    return at < text.size && strchr("=+-@\t\r\n", text.bytes[at]);
}

static void append_field(struct buffer *out, struct text text)
{
    bool apostrophe = needs_apostrophe(text);
    /* Some spreadsheets split at semicolons and tabs too. */
    bool quoted = apostrophe || strcspn(text.bytes, "\",;\t\r\n") < text.size;
    if (quoted)
        buffer_append_text(out, apostrophe ? "\"'" : "\"");
    for (const char *quote; quoted && (quote = memchr(text.bytes, '"', text.size));) {
        size_t size = (size_t)(quote + 1 - text.bytes);
        buffer_append(out, text.bytes, size);
        buffer_append_text(out, "\"");
        text = (struct text){quote + 1, text.size - size};
    }
    buffer_append(out, text.bytes, text.size);
    if (quoted)
        buffer_append_text(out, "\"");
}

static void spell_fields(struct csv *csv, const struct sheet *sheet)
{
    csv->fields.count = csv->field_starts.count = csv->first_field_of_column.count = 0;
    VECTOR_EACH (column, &sheet->columns) {
        VECTOR_PUSH(&csv->first_field_of_column, csv->field_starts.count);
        VECTOR_EACH (text, &column->texts) {
            VECTOR_PUSH(&csv->field_starts, csv->fields.count);
            append_field(&csv->fields, *text);
        }
    }
    VECTOR_PUSH(&csv->field_starts, csv->fields.count);
}

static void append_cell(struct csv *csv, const struct sheet *sheet, size_t position, size_t row)
{
    const struct sheet_column *column = &sheet->columns.items[position];
    struct buffer *line = &csv->line;
    if (column->type == SHEET_TEXT) {
        size_t field = csv->first_field_of_column.items[position] + column->codes[row];
        const size_t *start = &csv->field_starts.items[field];
        if (column->codes[row])
            buffer_append(line, csv->fields.items + start[0], start[1] - start[0]);
    } else if (column->type == SHEET_REAL) {
        buffer_printf(line, "%.17g", column->reals[row]);
    } else {
        VECTOR_RESERVE(line, line->count + DIGITS_ROOM);
        char *end = digits_put_decimal(line->items + line->count, column->integers[row], 0);
        line->count = (size_t)(end - line->items);
    }
}

static void write_sheet(struct csv *csv, const struct sheet *sheet, FILE *stream)
{
    spell_fields(csv, sheet);
    for (size_t row = 0; row < sheet->row_count; row++) {
        csv->line.count = 0;
        for (size_t i = 0; i < sheet->columns.count; i++) {
            if (sheet->columns.items[i].is_set[row])
                append_cell(csv, sheet, i, row);
            VECTOR_PUSH(&csv->line, i + 1 < sheet->columns.count ? ',' : '\n');
        }
        fwrite_unlocked(csv->line.items, 1, csv->line.count, stream);
    }
}

static bool write_csv(struct export_job *job, struct error *error)
{
    const struct relation *relation = job->table ? relation_named(job->table, error) : relations[0];
    if (!relation)
        return false;
    struct tabulator *tabulator = tabulator_open(
        job, &(struct tabulator_options){&relation, 1, SHEET_ROWS, .forgets_texts = true});
    const struct sheet *sheet = tabulator_sheet(tabulator, 0);
    for (size_t i = 0; i < sheet->columns.count; i++)
        fprintf(job->stream, "%s%c", sheet->columns.items[i].key,
                i + 1 < sheet->columns.count ? ',' : '\n');

    struct csv csv = {0};
    for (size_t position; tabulator_next(tabulator, &position);)
        write_sheet(&csv, sheet, job->stream);
    tabulator_close(tabulator);
    VECTOR_FREE(&csv.line);
    VECTOR_FREE(&csv.fields);
    VECTOR_FREE(&csv.field_starts);
    VECTOR_FREE(&csv.first_field_of_column);
    return true;
}

const struct exporter exporter_csv = {
    .name = "csv",
    .summary = "a row for each operation, or another table",
    .endings = {".csv"},
    .beginning = BEGINNING("id,parent_id,launch_id,"),
    .traits = EXPORTER_ONE_TABLE,
    .write = write_csv,
};
