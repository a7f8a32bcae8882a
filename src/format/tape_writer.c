#include "format/tape_writer.h"

#include "base/clock.h"
#include "base/hash.h"
#include "format/block.h"
#include "format/columns.h"

#include <sys/random.h>
#include <unistd.h>
#include <zstd.h>

enum {
    BLOCK_FULL_BYTES = 8 << 20, /* by the encoder's bound; a real block is about an eighth */
    SEGMENT_MIN_BYTES = 1 << 20,
    SHORT_SEGMENTS = 2, /* each a quarter of the next */
    SEGMENT_TO_RESTATEMENT = 64,
    SEGMENT_MOST_NAMES = LIMIT_NAMES / 8, /* besides its restatement's */
    /* A part this long pays for entropy tables of its own. */
    OWN_TABLES_BYTES = 256,
    COMPRESSION_LEVEL = 1,
};

/* Where a kind's references are, so that appending looks at nothing else. */
struct references {
    bool known;
    uint8_t count;
    uint8_t offsets[RECORD_MAX_FIELDS];
};

struct tape_writer {
    struct tape_sink *sink;
    const struct definitions *definitions;
    ZSTD_CCtx *compressor;
    struct column_encoder encoder;
    struct payload payload;
    struct buffer block;
    struct references references[RECORD_KINDS];

    uint8_t uuid[TAPE_UUID_BYTES];
    int64_t origin_unix_ns, segment_time_ns;
    uint32_t sequence, segment, thread;
    enum block_type filling;
    VECTOR(uint32_t) segment_of; /* the last segment that holds a definition, by id */
    VECTOR(uint32_t) wanted;
    size_t segment_bytes, restatement_bytes, segment_names;
    uint64_t lost_records, segment_operations;
    bool segment_broken;
};

static bool compress_part(struct tape_writer *writer, size_t from, size_t to,
                          ZSTD_EndDirective directive)
{
    ZSTD_inBuffer input = {writer->payload.bytes.items, to, from};
    for (size_t left = 1; left;) {
        VECTOR_RESERVE(&writer->block, writer->block.count + ZSTD_compressBound(to - from));
        ZSTD_outBuffer output = {writer->block.items, writer->block.capacity, writer->block.count};
        left = ZSTD_compressStream2(writer->compressor, &output, &input, directive);
        writer->block.count = output.pos;
        if (ZSTD_isError(left))
            return false;
    }
    return true;
}

static bool compress_payload(struct tape_writer *writer)
{
    const struct payload *payload = &writer->payload;
    ZSTD_CCtx_reset(writer->compressor, ZSTD_reset_session_only);
    ZSTD_CCtx_setPledgedSrcSize(writer->compressor, payload->bytes.count);
    size_t from = 0;
    VECTOR_EACH (boundary, &payload->boundaries) {
        if (*boundary - from < OWN_TABLES_BYTES)
            continue;
        if (!compress_part(writer, from, *boundary, ZSTD_e_flush))
            return false;
        from = *boundary;
    }
    return compress_part(writer, from, payload->bytes.count, ZSTD_e_end);
}

static bool make_block(struct tape_writer *writer, enum block_type type)
{
    struct block_header header = {
        .type = type,
        .sequence = writer->sequence,
        .decoded_bytes = (uint32_t)writer->payload.bytes.count,
        .time_ns = writer->segment_time_ns,
    };
    writer->block.count = 0;
    buffer_append(&writer->block, &header, sizeof header);
    bool compressed = compress_payload(writer);
    header.stored_bytes = (uint32_t)(writer->block.count - sizeof header);
    header.tape_id = tape_writer_id(writer);
    block_header_seal(&header);
    memcpy(writer->block.items, &header, sizeof header);
    return compressed;
}

static bool write_payload(struct tape_writer *writer, enum block_type type)
{
    bool written = make_block(writer, type) &&
                   writer->sink->write(writer->sink, writer->block.items, writer->block.count);
    writer->sequence++;
    writer->segment_bytes += writer->block.count;
    writer->segment_broken |= !written;
    return written;
}

static void make_identity(struct tape_writer *writer)
{
    writer->payload.bytes.count = writer->payload.boundaries.count = 0;
    buffer_append(&writer->payload.bytes, writer->uuid, sizeof writer->uuid);
    varint_append(&writer->payload.bytes, (uint64_t)writer->origin_unix_ns);
    schema_append_ours(&writer->payload.bytes);
}

void tape_writer_flush(struct tape_writer *writer)
{
    const struct column_encoder *encoder = &writer->encoder;
    if (!encoder->order.count)
        return;
    size_t record_count = encoder->order.count - encoder->kinds[RECORD_on_thread].count;
    column_encoder_finish(&writer->encoder, &writer->payload);
    /* After a lost block, the rest of its segment may lack definitions. */
    if (writer->segment_broken || !write_payload(writer, writer->filling))
        writer->lost_records += writer->filling == BLOCK_RECORDS ? record_count : 0;
    writer->thread = 0;
}

static const struct references *references_of(struct tape_writer *writer, unsigned kind)
{
    struct references *references = &writer->references[kind];
    if (UNLIKELY(!references->known)) {
        const struct record_layout *layout = record_layout(kind);
        for (unsigned i = 0; i < layout->field_count; i++)
            if (field_is_reference(layout->fields[i].type))
                references->offsets[references->count++] = (uint8_t)layout->fields[i].offset;
        references->known = true;
    }
    return references;
}

/* A definition that the record refers to and the segment lacks, or 0. */
static inline uint32_t find_missing(struct tape_writer *writer, const struct record *record)
{
    const struct references *references = references_of(writer, record->kind);
    for (unsigned i = 0; i < references->count; i++) {
        uint32_t id;
        memcpy(&id, (const char *)record + references->offsets[i], sizeof id);
        if (id && id < writer->definitions->by_id.count &&
            *VECTOR_AT(&writer->segment_of, id) != writer->segment &&
            definitions_get(writer->definitions, id))
            return id;
    }
    return 0;
}

static void encode_definition(struct tape_writer *writer, uint32_t id)
{
    const struct record *stored = definitions_get(writer->definitions, id);
    if (column_encoder_bound(&writer->encoder) > BLOCK_FULL_BYTES)
        tape_writer_flush(writer);
    writer->block.count = 0;
    buffer_append(&writer->block, stored, record_size(stored));
    writer->segment_names += stored->kind == RECORD_name;
    struct definition_record *copy = (void *)writer->block.items;
    copy->id = id;
    column_encoder_add(&writer->encoder, &copy->header);
}

/* Writes a definition after those that it refers to. Chains may be too long for recursion. */
static void write_definition(struct tape_writer *writer, uint32_t id)
{
    for (;;) {
        if (id) {
            writer->segment_of.items[id] = writer->segment;
            VECTOR_PUSH(&writer->wanted, id);
        } else {
            encode_definition(writer, writer->wanted.items[--writer->wanted.count]);
            if (!writer->wanted.count)
                return;
        }
        uint32_t top = writer->wanted.items[writer->wanted.count - 1];
        id = find_missing(writer, definitions_get(writer->definitions, top));
    }
}

void tape_writer_append(struct tape_writer *writer, uint32_t thread, const struct record *record)
{
    if (UNLIKELY(column_encoder_bound(&writer->encoder) > BLOCK_FULL_BYTES))
        tape_writer_flush(writer);
    for (uint32_t id; UNLIKELY((id = find_missing(writer, record)));)
        write_definition(writer, id);
    if (UNLIKELY(thread != writer->thread)) {
        const struct record *change = RECORD(on_thread, .thread = thread);
        if (find_missing(writer, change))
            write_definition(writer, thread);
        column_encoder_add(&writer->encoder, change);
        writer->thread = thread;
    }
    writer->segment_operations += record->kind == RECORD_operation;
    column_encoder_add(&writer->encoder, record);
}

uint32_t tape_writer_id(const struct tape_writer *writer)
{
    uint32_t id;
    memcpy(&id, writer->uuid, sizeof id);
    return id;
}

bool tape_writer_is_broken(const struct tape_writer *writer)
{
    return writer->segment_broken;
}

bool tape_writer_segment_is_due(const struct tape_writer *writer, size_t wanted_bytes)
{
    /* Damage to a definition spoils the rest of its segment, so a short tape has short ones. */
    size_t usual = (size_t)SEGMENT_MIN_BYTES >>
                   2 * (SHORT_SEGMENTS - LESSER(writer->segment - 1, SHORT_SEGMENTS));
    size_t least = wanted_bytes ? wanted_bytes : usual;
    size_t ratio = wanted_bytes ? 2 : SEGMENT_TO_RESTATEMENT;
    return writer->segment_broken ||
           writer->segment_bytes > GREATER(least, writer->restatement_bytes * ratio);
}

void tape_writer_make_end(struct tape_writer *writer, struct buffer *block)
{
    tape_writer_flush(writer);
    make_identity(writer);
    make_block(writer, BLOCK_END);
    buffer_append(block, writer->block.items, writer->block.count);
}

size_t tape_writer_segment_bytes(const struct tape_writer *writer)
{
    return writer->segment_bytes;
}

void tape_writer_end_segment(struct tape_writer *writer, const void *levels, size_t size)
{
    tape_writer_flush(writer);
    if (writer->segment_broken)
        return;
    struct buffer *bytes = &writer->payload.bytes;
    bytes->count = writer->payload.boundaries.count = 0;
    varint_append(bytes, writer->segment_bytes);
    varint_append(bytes, writer->segment_operations);
    if (size && bytes->count + size <= LIMIT_BLOCK_BYTES)
        buffer_append(bytes, levels, size);
    write_payload(writer, BLOCK_INDEX);
}

void tape_writer_begin_segment(struct tape_writer *writer, int64_t time_ns)
{
    tape_writer_flush(writer);
    writer->segment_operations = 0;
    writer->segment++;
    writer->segment_time_ns = time_ns;
    writer->segment_bytes = 0;
    writer->segment_broken = false;
    make_identity(writer);
    write_payload(writer, BLOCK_SEGMENT);
    writer->filling = BLOCK_RESTATEMENT;
}

void tape_writer_end_restatement(struct tape_writer *writer)
{
    tape_writer_flush(writer);
    writer->restatement_bytes = writer->segment_bytes;
    writer->segment_names = 0;
    writer->filling = BLOCK_RECORDS;
}

void tape_writer_mark(const struct tape_writer *writer, struct definitions *definitions)
{
    for (uint32_t id = 1; id < writer->segment_of.count; id++)
        if (writer->segment_of.items[id] == writer->segment)
            definitions_mark(definitions, id);
}

bool tape_writer_has_many_names(const struct tape_writer *writer)
{
    return writer->segment_names > SEGMENT_MOST_NAMES;
}

uint64_t tape_writer_take_losses(struct tape_writer *writer)
{
    uint64_t lost = writer->lost_records;
    writer->lost_records = 0;
    return lost;
}

static void make_uuid(uint8_t uuid[TAPE_UUID_BYTES])
{
    if (getrandom(uuid, TAPE_UUID_BYTES, GRND_NONBLOCK) == TAPE_UUID_BYTES)
        return;
    uint64_t halves[2] = {hash_mix((uint64_t)getpid(), (uint64_t)clock_monotonic_ns()),
                          (uint64_t)clock_read_ns(CLOCK_REALTIME)};
    memcpy(uuid, halves, sizeof halves);
}

struct tape_writer *tape_writer_open(struct tape_sink *sink, const struct definitions *definitions,
                                     int64_t origin_unix_ns)
{
    struct tape_writer *writer = NEW(struct tape_writer);
    writer->sink = sink;
    writer->definitions = definitions;
    writer->origin_unix_ns = origin_unix_ns;
    writer->compressor = memory_or_exit(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
    make_uuid(writer->uuid);
    tape_writer_begin_segment(writer, INT64_MIN);
    tape_writer_end_restatement(writer);
    return writer;
}

void tape_writer_close(struct tape_writer *writer)
{
    tape_writer_flush(writer);
    make_identity(writer);
    if (!writer->segment_broken)
        write_payload(writer, BLOCK_END);
    ZSTD_freeCCtx(writer->compressor);
    column_encoder_free(&writer->encoder);
    VECTOR_FREE(&writer->payload.bytes);
    VECTOR_FREE(&writer->payload.boundaries);
    VECTOR_FREE(&writer->block);
    VECTOR_FREE(&writer->segment_of);
    VECTOR_FREE(&writer->wanted);
    free(writer);
}
