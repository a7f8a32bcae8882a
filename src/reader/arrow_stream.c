#include "reader/arrow_stream.h"

#include <errno.h>

/* The source has one ledger. What is handed out has its own, since it outlives the stream. */
struct serving {
    struct sheet_source *source;
    struct ledger *ledger; /* NULL once memory has run out, and the source is gone */
    struct gputape_reader *reader;
    size_t position;  /* of the table whose sheet is being served */
    size_t rows_left; /* of that sheet */
    void *out;
};

static void make_schema(void *context)
{
    const struct serving *serving = context;
    const struct sheet_source *source = serving->source;
    if (source->is_bundle)
        arrow_describe_bundle(serving->out, source->tables.items, source->tables.count);
    else
        arrow_describe_table(serving->out, source->tables.items->sheet, source->warnings);
}

static void read_sheet(void *context)
{
    struct serving *serving = context;
    if (serving->source->next(serving->source, &serving->position))
        serving->rows_left = serving->source->tables.items[serving->position].sheet->row_count;
}

static void make_array(void *context)
{
    struct serving *serving = context;
    const struct sheet_source *source = serving->source;
    struct ArrowArray *out = serving->out;
    if (!serving->rows_left && !ledger_run(serving->ledger, read_sheet, serving))
        ledger_fail();
    if (!serving->rows_left) {
        *out = (struct ArrowArray){0};
    } else if (source->is_bundle) {
        arrow_copy_bundle(out, source->tables.items, source->tables.count, serving->position);
        serving->rows_left = 0;
    } else {
        const struct sheet *sheet = source->tables.items->sheet;
        arrow_copy_rows(out, sheet, sheet->row_count - serving->rows_left);
        serving->rows_left -= (size_t)out->length;
    }
}

static void close_source(void *context)
{
    struct sheet_source *source = context;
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
    if (hand_out(stream->private_data, make_array, out))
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

bool arrow_stream_open(struct ArrowArrayStream *stream, struct sheet_source *source,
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
