/* Consumers may move a child out of its parent and release it later, so each owns its memory. */
#include "reader/arrow_stream.h"

#include "base/buffer_stream.h"
#include "export/texts.h"

#include <errno.h>

enum { BATCH_ROWS = 1 << 16, BATCH_TEXT_BYTES = 32 << 20 };

/* The source has one ledger. What is handed out has its own, since it outlives the stream. */
struct serving {
    struct row_source *source;
    struct ledger *ledger; /* NULL once memory has run out, and the source is gone */
    struct gputape_reader *reader;
    const struct cell *cells;
    void *out;
};

static const char *format_of(enum column_type type)
{
    if (type == COLUMN_BOOLEAN)
        return "b";
    return column_is_integer(type) ? "l" : column_is_real(type) ? "g" : "u";
}

static void release_schema(struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++) {
        if (schema->children[i]->release)
            schema->children[i]->release(schema->children[i]);
        free(schema->children[i]);
    }
    free(schema->children);
    free(schema->private_data);
    schema->release = NULL;
}

static void make_schema(void *context)
{
    const struct serving *serving = context;
    const struct row_source *source = serving->source;
    struct ArrowSchema *out = serving->out;
    *out = (struct ArrowSchema){.format = "+s", .name = "", .release = release_schema};
    out->children = memory_zeroed(source->column_count + 1, sizeof *out->children);
    for (size_t i = 0; i < source->column_count; i++) {
        if (!source->columns[i].key)
            continue;
        struct buffer scratch = {0};
        char *name = text_copy(text_as_utf8(text_of(source->columns[i].key), &scratch).bytes);
        VECTOR_FREE(&scratch);
        struct ArrowSchema *child = out->children[out->n_children++] = NEW(struct ArrowSchema);
        *child = (struct ArrowSchema){.format = format_of(source->columns[i].type),
                                      .name = name,
                                      .flags = ARROW_FLAG_NULLABLE,
                                      .release = release_schema,
                                      .private_data = name};
    }
}

enum { VALIDITY, VALUES, TEXT_BYTES, MOST_BUFFERS };

/* The memory of one array. The values of text are offsets. */
struct array_memory {
    struct buffer buffers[MOST_BUFFERS];
    const void *pointers[MOST_BUFFERS];
};

static void release_array(struct ArrowArray *array)
{
    for (int64_t i = 0; i < array->n_children; i++) {
        if (array->children[i]->release)
            array->children[i]->release(array->children[i]);
        free(array->children[i]);
    }
    struct array_memory *memory = array->private_data;
    for (size_t i = 0; i < MOST_BUFFERS; i++)
        VECTOR_FREE(&memory->buffers[i]);
    free(memory);
    free(array->children);
    array->release = NULL;
}

static struct ArrowArray new_array(int64_t buffer_count)
{
    struct array_memory *memory = NEW(struct array_memory);
    if (buffer_count == MOST_BUFFERS) {
        buffer_append(&memory->buffers[VALUES], &(int32_t){0}, sizeof(int32_t));
        VECTOR_RESERVE(&memory->buffers[TEXT_BYTES], 1);
    }
    return (struct ArrowArray){.n_buffers = buffer_count,
                               .buffers = memory->pointers,
                               .release = release_array,
                               .private_data = memory};
}

static void append_bit(struct buffer *bits, int64_t position, bool bit)
{
    if (position % 8 == 0)
        VECTOR_PUSH(bits, 0);
    ((uint8_t *)bits->items)[position / 8] |= (uint8_t)(bit << position % 8);
}

static void append_as_json(struct buffer *text, const struct cell *cell, enum column_type type)
{
    FILE *stream = buffer_stream_open(text);
    cell_write_json(cell, type, &(struct json_writer){.stream = stream});
    buffer_stream_close(stream);
    text->count--; /* the line's end */
}

/* Returns the bytes of text that it added. */
static size_t append_cell(struct ArrowArray *array, enum column_type type, const struct cell *cell,
                          struct buffer *scratch)
{
    struct buffer *buffers = ((struct array_memory *)array->private_data)->buffers;
    size_t before = buffers[TEXT_BYTES].count;
    append_bit(&buffers[VALIDITY], array->length, cell->set);
    if (type == COLUMN_BOOLEAN) {
        append_bit(&buffers[VALUES], array->length, cell->set && cell->integer);
    } else if (array->n_buffers < MOST_BUFFERS) {
        buffer_append(&buffers[VALUES], &cell->integer, sizeof cell->integer); /* or the real */
    } else {
        if (cell->set && column_is_table(type)) {
            append_as_json(&buffers[TEXT_BYTES], cell, type);
        } else if (cell->set) {
            struct text text = text_as_utf8((struct text){cell->text, cell->length}, scratch);
            buffer_append(&buffers[TEXT_BYTES], text.bytes, text.size);
        }
        buffer_append(&buffers[VALUES], &(int32_t){(int32_t)buffers[TEXT_BYTES].count},
                      sizeof(int32_t));
    }
    array->null_count += !cell->set;
    array->length++;
    return buffers[TEXT_BYTES].count - before;
}

static void read_row(void *context)
{
    struct serving *serving = context;
    serving->cells = serving->source->next(serving->source);
}

static const struct cell *next_row(struct serving *serving)
{
    if (!ledger_run(serving->ledger, read_row, serving))
        ledger_fail();
    return serving->cells;
}

static void fill_batch(struct ArrowArray *batch, struct serving *serving)
{
    const struct row_source *source = serving->source;
    struct buffer scratch = {0};
    size_t text_bytes = 0;
    const struct cell *cells;
    while (batch->length < BATCH_ROWS && text_bytes < BATCH_TEXT_BYTES &&
           (cells = next_row(serving))) {
        struct ArrowArray **child = batch->children;
        for (size_t i = 0; i < source->column_count; i++)
            if (source->columns[i].key)
                text_bytes += append_cell(*child++, source->columns[i].type, &cells[i], &scratch);
        batch->length++;
    }
    VECTOR_FREE(&scratch);
}

static void make_batch(void *context)
{
    struct serving *serving = context;
    const struct row_source *source = serving->source;
    struct ArrowArray *out = serving->out;
    *out = new_array(1);
    out->children = memory_zeroed(source->column_count + 1, sizeof *out->children);
    for (size_t i = 0; i < source->column_count; i++) {
        if (source->columns[i].key) {
            struct ArrowArray *child = out->children[out->n_children++] = NEW(struct ArrowArray);
            *child = new_array(*format_of(source->columns[i].type) == 'u' ? 3 : 2);
        }
    }
    fill_batch(out, serving);
    for (int64_t i = 0; i < out->n_children; i++) {
        struct array_memory *memory = out->children[i]->private_data;
        for (size_t buffer = 0; buffer < MOST_BUFFERS; buffer++)
            memory->pointers[buffer] = memory->buffers[buffer].items;
    }
    if (!out->length)
        release_array(out);
}

static void close_source(void *context)
{
    struct row_source *source = context;
    source->close(source);
}

static void end_source(struct serving *serving)
{
    if (serving->ledger)
        ledger_run(serving->ledger, close_source, serving->source);
    ledger_close(serving->ledger);
    serving->ledger = NULL;
}

/* After a failure rows would be missing, so the stream gives no more. */
static bool hand_out(struct serving *serving, void (*make)(void *context), void *out)
{
    struct ledger *ledger = serving->ledger ? ledger_open() : NULL;
    serving->out = out;
    bool made = ledger && ledger_run(ledger, make, serving);
    ledger_close(ledger);
    if (!made)
        end_source(serving);
    return made;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    if (hand_out(stream->private_data, make_schema, out))
        return 0;
    *out = (struct ArrowSchema){0};
    return ENOMEM;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    if (hand_out(stream->private_data, make_batch, out))
        return 0;
    *out = (struct ArrowArray){0};
    return ENOMEM;
}

/* Nothing else can fail once reading has begun: what is damaged is counted in health. */
static const char *get_last_error(struct ArrowArrayStream *stream)
{
    const struct serving *serving = stream->private_data;
    return serving->ledger ? NULL : OUT_OF_MEMORY;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    struct serving *serving = stream->private_data;
    end_source(serving);
    gputape_reader_close(serving->reader);
    free(serving);
    stream->release = NULL;
}

bool arrow_stream_open(struct ArrowArrayStream *stream, struct row_source *source,
                       struct ledger *ledger, struct gputape_reader *reader)
{
    struct serving *serving = malloc(sizeof *serving);
    if (!serving) {
        end_source(&(struct serving){source, ledger});
        return false;
    }
    *serving = (struct serving){source, ledger, reader};
    *stream =
        (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, serving};
    return true;
}
