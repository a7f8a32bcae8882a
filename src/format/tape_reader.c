#include "format/tape_reader.h"

#include "base/macros.h"
#include "format/columns.h"
#include "format/tape_index.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { END_WITHIN_BYTES = 64 << 10, FIRST_BLOCK_WITHIN_BYTES = 8 << 20 };

struct tape_reader {
    struct record_source source;
    struct block_file file;
    bool follow;
    struct schema schema;
    struct column_decoder decoder;

    uint64_t offset;           /* of the next block */
    uint64_t end;              /* no block that begins here or later is read */
    struct block_header block; /* the one being decoded */
    uint32_t thread;
    bool begun;          /* a block has been read, so the next one's sequence is known */
    bool past_beginning; /* records have been given, so restatements tell nothing new */
    uint64_t damage_before_block;
};

static void measure(struct tape_reader *reader)
{
    block_file_measure(&reader->file);
    reader->source.total_bytes = reader->file.size;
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
    memcpy(&reader->file.tape_id, uuid.at, sizeof reader->file.tape_id);
    reader->source.origin_unix_ns = origin_unix_ns;
    return true;
}

static bool enter_block(struct tape_reader *reader, const struct block_header *header)
{
    struct cursor payload;
    if (!block_file_owns(&reader->file, header) ||
        !block_file_unpack(&reader->file, reader->offset, header, &payload))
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
    if (flock(reader->file.descriptor, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(reader->file.descriptor, LOCK_UN);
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
    if (reader->offset >= reader->end)
        return SOURCE_END;
    struct block_header header;
    enum found found = block_file_header(&reader->file, reader->offset, &header);
    if (found == FOUND_TORN_END)
        return reach_end(reader);
    uint64_t next;
    if (found == FOUND_BLOCK && enter_block(reader, &header)) {
        next = reader->offset + block_bytes(&header);
    } else {
        /* A sound header's length is not trusted here: bytes may be missing after it. */
        next = block_file_next_magic(&reader->file, reader->offset,
                                     LESSER(reader->file.size, reader->end));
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

struct block_file *tape_reader_file(struct record_source *source)
{
    return source->next == next_record ? &CONTAINER_OF(source, struct tape_reader, source)->file
                                       : NULL;
}

void tape_reader_confine(struct record_source *source, uint64_t offset, uint64_t bytes)
{
    struct tape_reader *reader = CONTAINER_OF(source, struct tape_reader, source);
    source->read_bytes = reader->offset = offset;
    reader->end = offset + bytes;
    reader->begun = reader->past_beginning = reader->follow = false;
    reader->decoder.order.at = reader->decoder.order.end;
}

static void seek(struct record_source *source, int64_t time_ns)
{
    struct tape_reader *reader = CONTAINER_OF(source, struct tape_reader, source);
    struct tape_segments segments = tape_index_list(&reader->file);
    for (size_t i = 0; i < segments.count && segments.items[i].start_ns < time_ns; i++)
        reader->offset = segments.items[i].offset;
    VECTOR_FREE(&segments);
}

static void close_reader(struct record_source *source)
{
    struct tape_reader *reader = CONTAINER_OF(source, struct tape_reader, source);
    close(reader->file.descriptor);
    block_file_free(&reader->file);
    column_decoder_free(&reader->decoder);
    schema_free(&reader->schema);
    free(reader);
}

/* A slice stops early, and still has to know whether the tape was closed. */
static bool ends_closed(struct tape_reader *reader)
{
    uint64_t size = reader->source.total_bytes;
    struct block_header header;
    for (uint64_t offset = size - LESSER(size, END_WITHIN_BYTES); offset < size;
         offset = block_file_next_magic(&reader->file, offset, size))
        if (block_file_header(&reader->file, offset, &header) == FOUND_BLOCK &&
            header.type == BLOCK_END && offset + block_bytes(&header) == size)
            return block_file_owns(&reader->file, &header);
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
    bool has_block =
        block_file_find(&reader->file, &offset, LESSER(size, FIRST_BLOCK_WITHIN_BYTES), &header);
    if (has_block && header.version > TAPE_VERSION)
        return error_set(error,
                         "%s is a tape of format version %u, and this gputape reads %u; "
                         "upgrade gputape",
                         path, header.version, TAPE_VERSION);
    for (; has_block && block_file_find(&reader->file, &offset, size, &header);
         offset = block_file_next_magic(&reader->file, offset, size))
        if (is_identity(&header) && block_file_unpack(&reader->file, offset, &header, &payload) &&
            read_identity(reader, payload))
            return true;

    unsigned char head[BLOCK_MAGIC_BYTES];
    return has_block || !size ||
           tape_reader_recognises(head, block_file_read(&reader->file, head, sizeof head, 0)) ||
           error_set(error, "%s is not a tape, nor a trace that gputape can import", path);
}

struct record_source *tape_reader_open(int descriptor, const char *path, bool follow,
                                       struct error *error)
{
    struct tape_reader *reader = NEW(struct tape_reader);
    reader->source = (struct record_source){
        .next = next_record, .seek = seek, .stop = stopped_early, .close = close_reader};
    reader->file.descriptor = descriptor;
    reader->follow = follow;
    reader->end = UINT64_MAX;
    measure(reader);
    if (identify(reader, path, error))
        return &reader->source;
    close_reader(&reader->source);
    return NULL;
}
