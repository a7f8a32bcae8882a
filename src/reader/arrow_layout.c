#include "reader/arrow_layout.h"

#include "reader/arrow_tree.h"

#include <endian.h>

enum { BATCH_TEXT_BYTES = 24 << 20, MOST_BUFFERS_OF_COLUMN = 4 };
enum { VALIDITY, VALUES, TEXT_BYTES }; /* the values of text are offsets */
enum text_layout { TEXTS_IN_FULL, TEXTS_IN_DICTIONARY };

struct rows {
    const struct sheet *sheet;
    size_t first, count;
};

static struct ArrowSchema *
describe_column(struct arrow_tree *tree, const struct sheet_column *column, enum text_layout layout)
{
    static const char *const formats[] = {
        [SHEET_INTEGER] = "l", [SHEET_REAL] = "g", [SHEET_BOOLEAN] = "b", [SHEET_TEXT] = "u"};
    struct buffer scratch = {0};
    struct text key = text_as_utf8(text_of(column->key), &scratch);
    const char *name = arrow_tree_copy(tree, key.bytes, key.size);
    VECTOR_FREE(&scratch);
    if (column->type != SHEET_TEXT || layout == TEXTS_IN_FULL)
        return arrow_tree_schema(tree, NULL, formats[column->type], name, 0);
    struct ArrowSchema *codes = arrow_tree_schema(tree, NULL, "i", name, 0);
    codes->dictionary = arrow_tree_schema(tree, NULL, "U", "", 0);
    return codes;
}

static struct ArrowSchema *describe_rows(struct arrow_tree *tree, struct ArrowSchema *out,
                                         const struct sheet *sheet, enum text_layout layout)
{
    out = arrow_tree_schema(tree, out, "+s", out ? "" : "item", sheet->columns.count);
    for (size_t i = 0; i < sheet->columns.count; i++)
        out->children[i] = describe_column(tree, &sheet->columns.items[i], layout);
    return out;
}

static void append_sized(struct buffer *metadata, const char *text)
{
    buffer_append(metadata, &(int32_t){(int32_t)strlen(text)}, sizeof(int32_t));
    buffer_append_text(metadata, text);
}

void arrow_describe_table(struct ArrowSchema *out, const struct sheet *sheet, const char *warnings)
{
    struct arrow_tree *tree = arrow_tree_new(0);
    describe_rows(tree, out, sheet, TEXTS_IN_FULL);
    if (!warnings)
        return;
    struct buffer metadata = {0};
    buffer_append(&metadata, &(int32_t){1}, sizeof(int32_t)); /* the count of pairs */
    append_sized(&metadata, "gputape.warnings");
    append_sized(&metadata, warnings);
    out->metadata = arrow_tree_copy(tree, metadata.items, metadata.count);
    VECTOR_FREE(&metadata);
}

void arrow_describe_bundle(struct ArrowSchema *out, const struct bundled_table *tables,
                           size_t count)
{
    struct arrow_tree *tree = arrow_tree_new(0);
    arrow_tree_schema(tree, out, "+s", "", count);
    for (size_t i = 0; i < count; i++) {
        out->children[i] = arrow_tree_schema(tree, NULL, "+l", tables[i].name, 1);
        out->children[i]->children[0] =
            describe_rows(tree, NULL, tables[i].sheet, TEXTS_IN_DICTIONARY);
    }
}

/* Returns how many are true. The products gather, and add up, eight bytes that are each 0 or 1. */
static size_t pack_bits(uint8_t *bits, const bool *flags, size_t count)
{
    size_t true_count = 0;
    for (size_t at = 0; at < count; at += 8) {
        uint64_t word = 0;
        if (count - at >= 8)
            memcpy(&word, flags + at, 8);
        else
            memcpy(&word, flags + at, count - at);
        bits[at / 8] = (uint8_t)(le64toh(word) * 0x0102040810204080u >> 56);
        true_count += word * 0x0101010101010101u >> 56;
    }
    return true_count;
}

static size_t bit_bytes(size_t count)
{
    return (count + 7) / 8;
}

static void *copy_cells(struct arrow_tree *tree, const void *cells, struct rows rows, size_t size)
{
    void *copy = arrow_tree_buffer(tree, rows.count * size);
    return rows.count ? memcpy(copy, (const char *)cells + rows.first * size, rows.count * size)
                      : copy;
}

static void *copy_booleans(struct arrow_tree *tree, const int64_t *cells, struct rows rows)
{
    uint8_t *bits =
        memset(arrow_tree_buffer(tree, bit_bytes(rows.count)), 0, bit_bytes(rows.count));
    for (size_t at = 0; at < rows.count; at++)
        bits[at / 8] |= (uint8_t)((cells[rows.first + at] != 0) << at % 8);
    return bits;
}

static size_t bytes_in_full(const struct sheet_column *column, struct rows rows)
{
    size_t size = 0;
    for (size_t at = 0; column->texts.count > 1 && at < rows.count; at++)
        size += column->texts.items[column->codes[rows.first + at]].size;
    return size;
}

static size_t bytes_in_dictionary(const struct sheet_column *column)
{
    size_t size = sizeof(int64_t);
    for (size_t code = 0; code < column->texts.count; code++)
        size += sizeof(int64_t) + column->texts.items[code].size;
    return size;
}

/* A run of one text, which is the rule, is copied from itself in pieces that double. */
static void copy_in_full(struct arrow_tree *tree, struct ArrowArray *array,
                         const struct sheet_column *column, struct rows rows)
{
    const uint32_t *codes = column->codes + rows.first;
    int32_t *offsets = arrow_tree_buffer(tree, (rows.count + 1) * sizeof *offsets);
    char *bytes = arrow_tree_buffer(tree, 0);
    size_t end = 0;
    offsets[0] = 0;
    for (size_t at = 0; at < rows.count;) {
        uint32_t code = codes[at];
        struct text text = column->texts.items[code];
        size_t start = end;
        do
            offsets[++at] = (int32_t)(end += text.size);
        while (at < rows.count && codes[at] == code);
        memcpy(bytes + start, text.bytes, text.size);
        for (size_t done = text.size; done < end - start; done *= 2)
            memcpy(bytes + start + done, bytes + start, LESSER(done, end - start - done));
    }
    array->buffers[VALUES] = offsets;
    array->buffers[TEXT_BYTES] = arrow_tree_buffer(tree, end); /* which is `bytes` */
}

static struct ArrowArray *copy_dictionary(struct arrow_tree *tree,
                                          const struct sheet_column *column, size_t count)
{
    struct ArrowArray *array = arrow_tree_array(tree, NULL, count, TEXT_BYTES + 1, 0);
    int64_t *offsets = arrow_tree_buffer(tree, (count + 1) * sizeof *offsets);
    offsets[0] = 0;
    for (size_t code = 0; code < count; code++)
        offsets[code + 1] = offsets[code] + (int64_t)column->texts.items[code].size;
    char *bytes = arrow_tree_buffer(tree, (size_t)offsets[count]);
    for (size_t code = 0; code < count; code++)
        memcpy(bytes + offsets[code], column->texts.items[code].bytes,
               column->texts.items[code].size);
    array->buffers[VALUES] = offsets;
    array->buffers[TEXT_BYTES] = bytes;
    return array;
}

static struct ArrowArray *copy_column(struct arrow_tree *tree, const struct sheet_column *column,
                                      struct rows rows, enum text_layout layout)
{
    bool in_full = column->type == SHEET_TEXT && layout == TEXTS_IN_FULL;
    struct ArrowArray *array = arrow_tree_array(tree, NULL, rows.count, in_full ? 3 : 2, 0);
    uint8_t *validity = arrow_tree_buffer(tree, bit_bytes(rows.count));
    size_t set_count =
        rows.count ? pack_bits(validity, column->is_set + rows.first, rows.count) : 0;
    array->null_count = (int64_t)(rows.count - set_count);
    array->buffers[VALIDITY] = validity;
    if (in_full) {
        copy_in_full(tree, array, column, rows);
    } else if (column->type == SHEET_TEXT) {
        array->buffers[VALUES] = copy_cells(tree, column->codes, rows, sizeof *column->codes);
        array->dictionary = copy_dictionary(tree, column, rows.count ? column->texts.count : 0);
    } else if (column->type == SHEET_BOOLEAN) {
        array->buffers[VALUES] = copy_booleans(tree, column->integers, rows);
    } else {
        array->buffers[VALUES] = copy_cells(tree, column->integers, rows, sizeof *column->integers);
    }
    return array;
}

static struct ArrowArray *copy_rows(struct arrow_tree *tree, struct ArrowArray *out,
                                    struct rows rows, enum text_layout layout)
{
    out = arrow_tree_array(tree, out, rows.count, 1, rows.sheet->columns.count);
    for (size_t i = 0; i < rows.sheet->columns.count; i++)
        out->children[i] = copy_column(tree, &rows.sheet->columns.items[i], rows, layout);
    return out;
}

static size_t bytes_of_cells(struct rows rows)
{
    size_t size = 0;
    VECTOR_EACH (column, &rows.sheet->columns)
        size +=
            (rows.count + 1) * (column->type == SHEET_TEXT ? sizeof(int32_t) : sizeof(int64_t)) +
            bit_bytes(rows.count) + sizeof(int64_t) + MOST_BUFFERS_OF_COLUMN * ARROW_ALIGNMENT;
    return size;
}

static size_t bytes_of_texts(struct rows rows, enum text_layout layout)
{
    size_t size = 0;
    VECTOR_EACH (column, &rows.sheet->columns)
        if (column->type == SHEET_TEXT)
            size +=
                layout == TEXTS_IN_FULL ? bytes_in_full(column, rows) : bytes_in_dictionary(column);
    return size;
}

void arrow_copy_rows(struct ArrowArray *out, const struct sheet *sheet, size_t first)
{
    struct rows rows = {sheet, first, sheet->row_count - first};
    size_t text_bytes;
    while ((text_bytes = bytes_of_texts(rows, TEXTS_IN_FULL)) > BATCH_TEXT_BYTES && rows.count > 1)
        rows.count = (rows.count + 1) / 2;
    copy_rows(arrow_tree_new(bytes_of_cells(rows) + text_bytes), out, rows, TEXTS_IN_FULL);
}

static struct ArrowArray *copy_as_list(struct arrow_tree *tree, struct rows rows)
{
    struct ArrowArray *list = arrow_tree_array(tree, NULL, 1, VALUES + 1, 1);
    int32_t offsets[] = {0, (int32_t)rows.count};
    list->buffers[VALUES] = arrow_tree_copy(tree, (const char *)offsets, sizeof offsets);
    list->children[0] = copy_rows(tree, NULL, rows, TEXTS_IN_DICTIONARY);
    return list;
}

static struct rows rows_in_bundle(const struct bundled_table *tables, size_t position,
                                  size_t chosen)
{
    const struct sheet *sheet = tables[position].sheet;
    return (struct rows){sheet, 0, position == chosen ? sheet->row_count : 0};
}

void arrow_copy_bundle(struct ArrowArray *out, const struct bundled_table *tables, size_t count,
                       size_t chosen)
{
    size_t size = bytes_of_texts(rows_in_bundle(tables, chosen, chosen), TEXTS_IN_DICTIONARY);
    for (size_t i = 0; i < count; i++)
        size += bytes_of_cells(rows_in_bundle(tables, i, chosen));
    struct arrow_tree *tree = arrow_tree_new(size);
    arrow_tree_array(tree, out, 1, 1, count);
    for (size_t i = 0; i < count; i++)
        out->children[i] = copy_as_list(tree, rows_in_bundle(tables, i, chosen));
}
