#include "format/tape_reader.h"

#include "base/ledger.h"
#include "base/macros.h"
#include "format/block.h"
#include "format/columns.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum { SCAN_BYTES = 64 << 10, FIRST_BLOCK_WITHIN_BYTES = 8 << 20 };

struct tape_reader {
    struct record_source source;
    int descriptor;
    bool follow;
    ZSTD_DCtx *decompressor;
    struct buffer stored, decoded;
    struct schema schema;
    struct column_decoder decoder;

    uint64_t offset;           /* of the next block */
    struct block_header block; /* the one being decoded */
    uint32_t thread;
    bool begun;          /* a block has been read, so the next one's sequence is known */
    bool past_beginning; /* records have been given, so restatements tell nothing new */
    uint64_t damage_before_block;
};

enum found { FOUND_BLOCK, FOUND_DAMAGE, FOUND_TORN_END };

static size_t read_at(const struct tape_reader *reader, void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got =
            pread(reader->descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            break;
        done += (size_t)got;
    }
    return done;
}

static void measure(struct tape_reader *reader)
{
    struct stat status;
    if (fstat(reader->descriptor, &status) == 0)
        reader->source.total_bytes = (uint64_t)status.st_size;
}

static uint64_t block_bytes(const struct block_header *header)
{
    return sizeof *header + header->stored_bytes;
}

static enum found read_header(const struct tape_reader *reader, uint64_t offset,
                              struct block_header *header)
{
    if (offset + sizeof *header > reader->source.total_bytes ||
        read_at(reader, header, sizeof *header, offset) < sizeof *header)
        return FOUND_TORN_END;
    if (!block_header_is_sound(header))
        return FOUND_DAMAGE;
    return offset + block_bytes(header) > reader->source.total_bytes ? FOUND_TORN_END : FOUND_BLOCK;
}

/* The offset of the next magic after `offset`, or `limit`. */
static uint64_t find_magic(struct tape_reader *reader, uint64_t offset, uint64_t limit)
{
    VECTOR_RESERVE(&reader->stored, SCAN_BYTES);
    for (offset++; offset < limit; offset += SCAN_BYTES - BLOCK_MAGIC_BYTES) {
        size_t size = read_at(reader, reader->stored.items, SCAN_BYTES, offset);
        const char *magic = memmem(reader->stored.items, size, BLOCK_MAGIC, BLOCK_MAGIC_BYTES);
        if (magic)
            return LESSER(offset + (uint64_t)(magic - reader->stored.items), limit);
    }
    return limit;
}

/* Moves `offset` on to the next whole block, without counting what it passes. */
static bool find_block(struct tape_reader *reader, uint64_t *offset, uint64_t limit,
                       struct block_header *header)
{
    enum found found;
    while ((found = read_header(reader, *offset, header)) == FOUND_DAMAGE && *offset < limit)
        *offset = find_magic(reader, *offset, limit);
    return found == FOUND_BLOCK;
}

static bool decompress(struct tape_reader *reader, uint64_t offset,
                       const struct block_header *header, struct cursor *payload)
{
    VECTOR_RESERVE(&reader->stored, (size_t)header->stored_bytes + 1);
    VECTOR_RESERVE(&reader->decoded, (size_t)header->decoded_bytes + 1);
    size_t size =
        read_at(reader, reader->stored.items, header->stored_bytes, offset + sizeof *header);
    size = ZSTD_decompressDCtx(reader->decompressor, reader->decoded.items, header->decoded_bytes,
                               reader->stored.items, size);
    const uint8_t *bytes = (const uint8_t *)reader->decoded.items;
    *payload = (struct cursor){bytes, bytes + header->decoded_bytes, false};
    return size == header->decoded_bytes;
}

static bool is_identity(const struct block_header *header)
{
    return header->type == BLOCK_SEGMENT || header->type == BLOCK_END;
}

/* One writer repeats the same identity and schema, so the first intact one serves the tape. */
static bool read_identity(struct tape_reader *reader, struct cursor payload)
{
    struct cursor uuid = cursor_take(&payload, TAPE_UUID_BYTES);
    int64_t origin_unix_ns = (int64_t)(cursor_varint(&payload) & INT64_MAX);
    if (!schema_read(&reader->schema, &payload) || uuid.overrun) {
        schema_free(&reader->schema);
        return false;
    }
    memcpy(reader->source.uuid, uuid.at, TAPE_UUID_BYTES);
    reader->source.origin_unix_ns = origin_unix_ns;
    return true;
}

static bool is_ours(const struct tape_reader *reader, const struct block_header *header)
{
    return header->version == TAPE_VERSION &&
           memcmp(&header->tape_id, reader->source.uuid, sizeof header->tape_id) == 0;
}

static bool enter_block(struct tape_reader *reader, const struct block_header *header)
{
    struct cursor payload;
    if (!is_ours(reader, header) || !decompress(reader, reader->offset, header, &payload))
        return false;
    bool has_records = header->type == BLOCK_RECORDS || header->type == BLOCK_RESTATEMENT;
    if (has_records && !column_decoder_begin(&reader->decoder, &reader->schema, payload))
        return false;

    bool explained = reader->source.damaged_bytes != reader->damage_before_block;
    if (reader->begun && !explained && header->sequence != reader->block.sequence + 1)
        reader->source.breaks++;
    reader->damage_before_block = reader->source.damaged_bytes;
    reader->begun = true;
    reader->past_beginning |= header->type == BLOCK_RECORDS;
    reader->source.closed = header->type == BLOCK_END;
    reader->block = *header;
    reader->thread = 0;
    return true;
}

static bool has_writer(const struct tape_reader *reader)
{
    if (flock(reader->descriptor, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(reader->descriptor, LOCK_UN);
    return false;
}

static enum source_step reach_end(struct tape_reader *reader)
{
    struct record_source *source = &reader->source;
    source->growing = !source->closed && has_writer(reader);
    if (reader->follow) {
        /* Measured after the lock was tried, so that a writer's last blocks are not missed. */
        uint64_t known_bytes = source->total_bytes;
        measure(reader);
        if (source->total_bytes > known_bytes)
            return SOURCE_RECORD;
        if (source->growing)
            return SOURCE_WAIT;
    }
    source->torn_bytes = source->total_bytes - LESSER(reader->offset, source->total_bytes);
    return SOURCE_END;
}

/* SOURCE_RECORD means that there may be more. */
static enum source_step advance(struct tape_reader *reader)
{
    struct block_header header;
    enum found found = read_header(reader, reader->offset, &header);
    if (found == FOUND_TORN_END)
        return reach_end(reader);
    uint64_t next;
    if (found == FOUND_BLOCK && enter_block(reader, &header)) {
        next = reader->offset + block_bytes(&header);
    } else {
        /* A sound header's length is not trusted here: bytes may be missing after it. */
        next = find_magic(reader, reader->offset, reader->source.total_bytes);
        reader->source.damaged_bytes += next - reader->offset;
    }
    reader->source.read_bytes = reader->offset = next;
    return SOURCE_RECORD;
}

static enum source_step next_record(struct record_source *source, struct source_record *out)
{
    struct tape_reader *reader = CONTAINER_OF(source, struct tape_reader, source);
    for (;;) {
        const struct record *record = column_decoder_next(&reader->decoder);
        if (UNLIKELY(!record)) {
            if (reader->decoder.malformed)
                source->damaged_bytes += block_bytes(&reader->block);
            reader->decoder.malformed = false;
            reader->decoder.order.at = reader->decoder.order.end;
            enum source_step step = advance(reader);
            if (step != SOURCE_RECORD)
                return step;
        } else if (UNLIKELY(record->kind == RECORD_on_thread)) {
            reader->thread = RECORD_AS(on_thread, record)->thread;
        } else {
            *out = (struct source_record){record, reader->thread};
            if (LIKELY(reader->block.type == BLOCK_RECORDS) || record_is_definition(record->kind))
                return SOURCE_RECORD;
            if (!reader->past_beginning)
                return SOURCE_RESTATED;
        }
    }
}

static void seek(struct record_source *source, int64_t time_ns)
{
    struct tape_reader *reader = CONTAINER_OF(source, struct tape_reader, source);
    struct block_header header;
    for (uint64_t offset = 0; find_block(reader, &offset, source->total_bytes, &header);
         offset += block_bytes(&header)) {
        if (header.type != BLOCK_SEGMENT || !is_ours(reader, &header))
            continue;
        if (header.time_ns >= time_ns)
            break;
        if (header.sequence)
            reader->offset = offset;
    }
}

static void free_decompressor(void *decompressor)
{
    ZSTD_freeDCtx(decompressor);
}

static void close_reader(struct record_source *source)
{
    struct tape_reader *reader = CONTAINER_OF(source, struct tape_reader, source);
    close(reader->descriptor);
    ledger_strike(reader->decompressor);
    free_decompressor(reader->decompressor);
    column_decoder_free(&reader->decoder);
    schema_free(&reader->schema);
    VECTOR_FREE(&reader->stored);
    VECTOR_FREE(&reader->decoded);
    free(reader);
}

/* A slice stops early, and still has to know whether the tape was closed. */
static bool ends_closed(struct tape_reader *reader)
{
    uint64_t size = reader->source.total_bytes;
    struct block_header header;
    for (uint64_t offset = size - LESSER(size, SCAN_BYTES); offset < size;
         offset = find_magic(reader, offset, size))
        if (read_header(reader, offset, &header) == FOUND_BLOCK && header.type == BLOCK_END &&
            offset + block_bytes(&header) == size)
            return is_ours(reader, &header);
    return false;
}

static void stopped_early(struct record_source *source)
{
    source->closed = ends_closed(CONTAINER_OF(source, struct tape_reader, source));
}

void tape_reader_continue(struct record_source *source)
{
    CONTAINER_OF(source, struct tape_reader, source)->past_beginning = true;
}

bool tape_reader_recognises(const unsigned char *head, size_t size)
{
    return size && memcmp(head, BLOCK_MAGIC, LESSER(size, BLOCK_MAGIC_BYTES)) == 0;
}

static bool identify(struct tape_reader *reader, const char *path, struct error *error)
{
    struct block_header header;
    struct cursor payload;
    uint64_t offset = 0, size = reader->source.total_bytes;
    bool has_block = find_block(reader, &offset, LESSER(size, FIRST_BLOCK_WITHIN_BYTES), &header);
    if (has_block && header.version > TAPE_VERSION)
        return error_set(error,
                         "%s is a tape of format version %u, and this gputape reads %u; "
                         "upgrade gputape",
                         path, header.version, TAPE_VERSION);
    for (; has_block && find_block(reader, &offset, size, &header);
         offset = find_magic(reader, offset, size))
        if (is_identity(&header) && decompress(reader, offset, &header, &payload) &&
            read_identity(reader, payload))
            return true;

    unsigned char head[BLOCK_MAGIC_BYTES];
    return has_block || !size ||
           tape_reader_recognises(head, read_at(reader, head, sizeof head, 0)) ||
           error_set(error, "%s is not a tape, nor a trace that gputape can import", path);
}

struct record_source *tape_reader_open(int descriptor, const char *path, bool follow,
                                       struct error *error)
{
    struct tape_reader *reader = NEW(struct tape_reader);
    reader->source = (struct record_source){
        .next = next_record, .seek = seek, .stop = stopped_early, .close = close_reader};
    reader->descriptor = descriptor;
    reader->follow = follow;
    reader->decompressor = memory_or_exit(ZSTD_createDCtx());
    ledger_enter_object(reader->decompressor, free_decompressor);
    measure(reader);
    if (identify(reader, path, error))
        return &reader->source;
    close_reader(&reader->source);
    return NULL;
}
