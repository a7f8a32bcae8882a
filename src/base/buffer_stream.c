#include "base/buffer_stream.h"

#include "base/ledger.h"

#include <stdio_ext.h>

struct piece {
    struct buffer *buffer;
    const char *bytes;
    size_t size;
};

static void append_piece(void *context)
{
    const struct piece *piece = context;
    buffer_append(piece->buffer, piece->bytes, piece->size);
}

/* stdio holds the stream's lock, so a lack of memory must not jump past it. */
static ssize_t write_piece(void *buffer, const char *bytes, size_t size)
{
    struct piece piece = {buffer, bytes, size};
    return ledger_run(ledger_current(), append_piece, &piece) ? (ssize_t)size : 0;
}

static void discard(void *stream)
{
    __fpurge(stream);
    fclose(stream);
}

FILE *buffer_stream_open(struct buffer *buffer)
{
    FILE *stream =
        memory_or_exit(fopencookie(buffer, "w", (cookie_io_functions_t){.write = write_piece}));
    ledger_enter_object(stream, discard);
    return stream;
}

void buffer_stream_flush(FILE *stream)
{
    fflush(stream);
    ledger_check();
}

void buffer_stream_close(FILE *stream)
{
    buffer_stream_flush(stream);
    ledger_strike(stream);
    fclose(stream);
}
