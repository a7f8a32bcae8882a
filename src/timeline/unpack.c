#include "timeline/unpack.h"

#include "base/files.h"
#include "base/ledger.h"
#include "base/macros.h"
#include "base/memory.h"
#include "base/scratch_file.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#include <zlib.h>

/* Public traces shrink by a factor of 9 to 22, and tapes are compressed already. */
enum { LIMIT_GROWTH = 300, GROWTH_ALLOWED_BYTES = 64 << 20, HEAD_BYTES = 4096, MAGIC_BYTES = 4 };

enum packing { PACKING_NONE, PACKING_GZIP, PACKING_ZSTD };

struct unpacker {
    int descriptor, copy;
    enum packing packing;
    bool is_pipe, between_members;
    uint64_t packed_bytes, unpacked_bytes;
    z_stream gzip;
    ZSTD_DStream *zstd;
    ZSTD_inBuffer input, head;
    unsigned char head_bytes[HEAD_BYTES], bytes[64 << 10];
};

static enum packing packing_of(const unsigned char *head, size_t size)
{
    if (size >= 2 && memcmp(head, "\x1f\x8b", 2) == 0)
        return PACKING_GZIP;
    /* Parallel compressors begin with a skippable frame. */
    bool skippable = size >= 4 && head[0] >> 4 == 5 && memcmp(head + 1, "\x2a\x4d\x18", 3) == 0;
    if (skippable || (size >= 4 && memcmp(head, "\x28\xb5\x2f\xfd", 4) == 0))
        return PACKING_ZSTD;
    return PACKING_NONE;
}

struct unpacker *unpacker_open(int descriptor, bool is_pipe)
{
    struct unpacker *unpacker = NEW(struct unpacker);
    unpacker->descriptor = descriptor;
    unpacker->is_pipe = is_pipe;
    unpacker->copy = -1;
    return unpacker;
}

static void end_decoders(void *object)
{
    struct unpacker *unpacker = object;
    inflateEnd(&unpacker->gzip);
    ZSTD_freeDStream(unpacker->zstd);
}

void unpacker_close(struct unpacker *unpacker)
{
    ledger_strike(unpacker);
    end_decoders(unpacker);
    free(unpacker);
}

static void start(struct unpacker *unpacker)
{
    ledger_enter_object(unpacker, end_decoders);
    unpacker->packing = packing_of(unpacker->bytes, unpacker->input.size);
    if (unpacker->packing == PACKING_ZSTD)
        unpacker->zstd = memory_or_exit(ZSTD_createDStream());
    enum { GZIP_WINDOW = 16 + MAX_WBITS };
    if (unpacker->packing == PACKING_GZIP && inflateInit2(&unpacker->gzip, GZIP_WINDOW) != Z_OK)
        memory_or_exit(NULL);
}

/* A pipe may give less than it takes to tell the packing. */
static bool refill(struct unpacker *unpacker, size_t least, struct error *error)
{
    size_t filled = 0;
    for (ssize_t size = -1; size && filled < least;) {
        unsigned char *into = unpacker->bytes + filled;
        size_t room = sizeof unpacker->bytes - filled;
        size = unpacker->is_pipe ? read(unpacker->descriptor, into, room)
                                 : pread(unpacker->descriptor, into, room,
                                         (off_t)(unpacker->packed_bytes + filled));
        if (size < 0 && errno == EAGAIN)
            poll(&(struct pollfd){unpacker->descriptor, POLLIN}, 1, -1);
        else if (size < 0 && errno != EINTR)
            return error_set(error, "%s", strerror(errno));
        filled += (size_t)GREATER(size, 0);
    }
    unpacker->input = (ZSTD_inBuffer){unpacker->bytes, filled, 0};
    unpacker->packed_bytes += filled;
    return true;
}

static bool step_gzip(struct unpacker *unpacker, ZSTD_outBuffer *output, struct error *error)
{
    ZSTD_inBuffer *input = &unpacker->input;
    while (unpacker->between_members && input->pos < input->size && !unpacker->bytes[input->pos])
        input->pos++; /* padding */
    if (unpacker->between_members && input->pos == input->size)
        return true;
    z_stream *gzip = &unpacker->gzip;
    gzip->next_in = unpacker->bytes + input->pos;
    gzip->avail_in = (unsigned)(input->size - input->pos);
    gzip->next_out = output->dst;
    gzip->avail_out = (unsigned)output->size;
    int status = inflate(gzip, Z_NO_FLUSH);
    input->pos = input->size - gzip->avail_in;
    output->pos = output->size - gzip->avail_out;
    unpacker->between_members = status == Z_STREAM_END;
    if (status == Z_STREAM_END)
        status = inflateReset(gzip);
    if (status == Z_MEM_ERROR)
        return error_set(error, "out of memory");
    return status == Z_OK || status == Z_BUF_ERROR ||
           error_set(error, "its gzip data is damaged (%s)", gzip->msg ? gzip->msg : "no cause");
}

static bool step(struct unpacker *unpacker, ZSTD_outBuffer *output, struct error *error)
{
    ZSTD_inBuffer *input = &unpacker->input;
    if (unpacker->packing == PACKING_GZIP)
        return step_gzip(unpacker, output, error);
    if (unpacker->packing == PACKING_ZSTD) {
        size_t status = ZSTD_decompressStream(unpacker->zstd, output, input);
        return !ZSTD_isError(status) ||
               error_set(error, "its zstd data cannot be read (%s)", ZSTD_getErrorName(status));
    }
    output->pos = LESSER(output->size, input->size - input->pos);
    memcpy(output->dst, unpacker->bytes + input->pos, output->pos);
    input->pos += output->pos;
    return true;
}

static ssize_t unpack(struct unpacker *unpacker, void *bytes, size_t size, struct error *error)
{
    ZSTD_outBuffer output = {bytes, size, 0};
    do {
        if (unpacker->input.pos == unpacker->input.size && !refill(unpacker, 1, error))
            return -1;
        if (!step(unpacker, &output, error))
            return -1;
    } while (!output.pos && unpacker->input.size);
    unpacker->unpacked_bytes += output.pos;
    if (unpacker->unpacked_bytes <= GROWTH_ALLOWED_BYTES + LIMIT_GROWTH * unpacker->packed_bytes)
        return (ssize_t)output.pos;
    error_set(error, "it unpacks to more than the limit of %d times its size", LIMIT_GROWTH);
    return -1;
}

bool unpacker_peek(struct unpacker *unpacker, const unsigned char **head, size_t *size,
                   struct error *error)
{
    if (!refill(unpacker, MAGIC_BYTES, error))
        return false;
    start(unpacker);
    *head = unpacker->head_bytes;
    *size = 0;
    for (ssize_t more = 1; more && *size < HEAD_BYTES; *size += (size_t)more)
        if ((more = unpack(unpacker, unpacker->head_bytes + *size, HEAD_BYTES - *size, error)) < 0)
            return false;
    unpacker->head.size = *size;
    return true;
}

bool unpacker_is_packed(const struct unpacker *unpacker)
{
    return unpacker->packing != PACKING_NONE;
}

void unpacker_copy_to(struct unpacker *unpacker, int descriptor)
{
    unpacker->copy = descriptor;
}

ssize_t unpacker_read(struct unpacker *unpacker, void *bytes, size_t size, struct error *error)
{
    ZSTD_inBuffer *head = &unpacker->head;
    size_t from_head = LESSER(size, head->size - head->pos);
    memcpy(bytes, unpacker->head_bytes + head->pos, from_head);
    head->pos += from_head;
    ssize_t given = from_head ? (ssize_t)from_head : unpack(unpacker, bytes, size, error);
    if (given <= 0 || unpacker->copy < 0 || file_write_all(unpacker->copy, bytes, (size_t)given))
        return given;
    error_set(error, "it cannot be copied to %s: %s; set TMPDIR to a folder with room",
              scratch_folder(), strerror(errno));
    return -1;
}
