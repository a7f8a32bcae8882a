/* CSV as in RFC 4180, in UTF-8, with lines that end in LF. */
#include "export/export.h"
#include "export/relations.h"
#include "export/texts.h"

struct csv {
    FILE *stream;
    struct buffer scratch;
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

static void write_text(struct csv *csv, struct text text)
{
    text = text_as_utf8(text, &csv->scratch);
    bool apostrophe = needs_apostrophe(text);
    /* Some spreadsheets split at semicolons and tabs too. */
    bool quoted = apostrophe || strcspn(text.bytes, "\",;\t\r\n") < text.size;
    if (quoted)
        fputs(apostrophe ? "\"'" : "\"", csv->stream);
    for (const char *quote; quoted && (quote = memchr(text.bytes, '"', text.size));) {
        size_t size = (size_t)(quote + 1 - text.bytes);
        fwrite(text.bytes, 1, size, csv->stream);
        putc_unlocked('"', csv->stream);
        text = (struct text){quote + 1, text.size - size};
    }
    fwrite_unlocked(text.bytes, 1, text.size, csv->stream);
    if (quoted)
        putc_unlocked('"', csv->stream);
}

static void write_integer(struct csv *csv, int64_t value)
{
    char digits[24], *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    fwrite_unlocked(first, 1, (size_t)(digits + sizeof digits - first), csv->stream);
}

static void write_row(struct csv *csv, const struct relation *relation, const struct cell *cells)
{
    for (size_t i = 0; i < relation->column_count; i++) {
        enum column_type type = relation->columns[i].type;
        if (cells[i].set && column_is_text(type))
            write_text(csv, (struct text){cells[i].text, cells[i].length});
        else if (cells[i].set && column_is_real(type))
            fprintf(csv->stream, "%.17g", cells[i].real);
        else if (cells[i].set)
            write_integer(csv, cells[i].integer);
        putc_unlocked(i + 1 < relation->column_count ? ',' : '\n', csv->stream);
    }
}

static bool write_csv(struct export_job *job, struct error *error)
{
    const struct relation *relation = job->table ? relation_named(job->table, error) : relations[0];
    if (!relation)
        return false;
    for (size_t i = 0; i < relation->column_count; i++)
        fprintf(job->stream, "%s%c", relation->columns[i].key,
                i + 1 < relation->column_count ? ',' : '\n');

    struct csv csv = {.stream = job->stream};
    struct row_maker *maker = row_maker_open(job->analysis);
    const struct cell *cells;
    for (struct event event; export_next(job, &event);)
        if ((cells = row_of_event(maker, relation, &event)))
            write_row(&csv, relation, cells);
    for (uint32_t position = 0; (cells = row_at_end(maker, relation, position)); position++)
        write_row(&csv, relation, cells);
    row_maker_close(maker);
    VECTOR_FREE(&csv.scratch);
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
