#include "format/afterword.h"

#include "base/files.h"
#include "base/macros.h"
#include "format/schema.h"

#include <string.h>
#include <zstd.h>

enum { END_WITHIN_BYTES = 16 << 10 };

/* Gives the last block's payload, and what of that follows the schema. */
static bool read_end(struct block_file *file, struct block_header *header, struct cursor *whole,
                     struct cursor *rest)
{
    uint64_t offset = file->size - LESSER(file->size, END_WITHIN_BYTES);
    while (offset < file->size && (block_file_header(file, offset, header) != FOUND_BLOCK ||
                                   offset + block_bytes(header) != file->size))
        offset = block_file_next_magic(file, offset, file->size);
    if (offset >= file->size || header->type != BLOCK_END || !block_file_owns(file, header) ||
        !block_file_unpack(file, offset, header, rest))
        return false;
    *whole = *rest;
    cursor_take(rest, TAPE_UUID_BYTES);
    cursor_varint(rest);
    struct schema *schema = NEW(struct schema);
    bool is_sound = schema_read(schema, rest) && !rest->overrun;
    schema_free(schema);
    free(schema);
    return is_sound;
}

char *afterword_read(struct block_file *file)
{
    struct block_header header;
    struct cursor whole, rest;
    if (!read_end(file, &header, &whole, &rest) || rest.at == rest.end)
        return NULL;
    return text_format("%.*s", (int)(rest.end - rest.at), (const char *)rest.at);
}

static bool write_end(int descriptor, struct block_header header, const struct buffer *payload)
{
    size_t capacity = ZSTD_compressBound(payload->count);
    char *block = memory_zeroed(1, sizeof header + capacity);
    ZSTD_CCtx *compressor = memory_or_exit(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    size_t size =
        ZSTD_compress2(compressor, block + sizeof header, capacity, payload->items, payload->count);
    header.sequence++;
    header.stored_bytes = (uint32_t)size;
    header.decoded_bytes = (uint32_t)payload->count;
    block_header_seal(&header);
    memcpy(block, &header, sizeof header);
    bool is_written =
        !ZSTD_isError(size) && file_write_all(descriptor, block, sizeof header + size);
    ZSTD_freeCCtx(compressor);
    free(block);
    return is_written;
}

bool afterword_append(const char *path, uint32_t tape_id, const char *text)
{
    struct block_file file = {open(path, O_RDWR | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY),
                              .tape_id = tape_id};
    if (file.descriptor < 0)
        return false;
    block_file_measure(&file);
    struct block_header header;
    struct cursor whole, rest;
    struct buffer payload = {0};
    bool is_written = read_end(&file, &header, &whole, &rest);
    if (is_written) {
        buffer_append(&payload, whole.at, (size_t)(whole.end - whole.at));
        buffer_append(&payload, text, strlen(text));
        /* On a full disk, half a block would make the tape seem unfinished. */
        if (!(is_written = write_end(file.descriptor, header, &payload)))
            (void)!ftruncate(file.descriptor, (off_t)file.size);
    }
    VECTOR_FREE(&payload);
    block_file_free(&file);
    close(file.descriptor);
    return is_written;
}
