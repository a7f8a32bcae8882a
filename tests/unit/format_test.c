/* Seeded records of every kind go through the writer and the reader, whole and damaged. */
#include "base/macros.h"
#include "format/block.h"
#include "format/columns.h"
#include "format/tape_reader.h"
#include "format/tape_writer.h"
#include "tapes.h"

enum { ORIGIN_NS = 1234567 };

struct written {
    struct tape_sink sink;
    struct buffer bytes;
    size_t lost_block, block_count;
    VECTOR(uint64_t) hashes; /* of each event, by its contents */
};

static bool take_block(struct tape_sink *sink, const void *block, size_t size)
{
    struct written *written = CONTAINER_OF(sink, struct written, sink);
    if (++written->block_count == written->lost_block)
        return false;
    buffer_append(&written->bytes, block, size);
    return true;
}

static uint64_t hash_of(uint32_t thread, const struct record *record)
{
    const struct record_layout *layout = record_layout(record->kind);
    uint64_t hash = hash_mix(thread, record->kind);
    for (unsigned i = 0; i < layout->field_count; i++) {
        uint64_t value = field_get(record, &layout->fields[i]);
        hash = layout->fields[i].type == FIELD_BYTES
                   ? hash_bytes(hash, (const char *)record + layout->size, value)
                   : hash_mix(hash, value);
    }
    return hash;
}

static uint64_t awkward_number(uint64_t *seed)
{
    uint64_t choice = next_random(seed) % 4, value = next_random(seed) >> next_random(seed) % 64;
    return choice == 0 ? 0 : choice == 1 ? ~value : value;
}

static void fill_record(struct record *record, unsigned kind, uint64_t *seed, uint32_t last_id)
{
    const struct record_layout *layout = record_layout(kind);
    size_t size = layout->size;
    for (const struct field_layout *field = layout->fields;
         field < layout->fields + layout->field_count; field++) {
        uint64_t value = awkward_number(seed);
        if (field_is_reference(field->type))
            value %= last_id + 1;
        if (field->type == FIELD_BYTES)
            memset((char *)record + size, (int)value, value % 40), size += value %= 40;
        field_set(record, field, value);
    }
    *record = (struct record){kind, record_padded(size) / RECORD_ALIGNMENT};
}

static void make_event(struct record *record, uint64_t *seed, uint32_t name_count)
{
    unsigned kind;
    do
        kind = next_random(seed) % RECORD_KINDS;
    while (!record_layout(kind) || record_is_definition(kind) || kind == RECORD_on_thread);
    fill_record(record, kind, seed, name_count);
}

static void write_tape(struct written *written, int blocks, int records_a_block)
{
    enum { NAMES = 20 };
    struct definitions definitions = {0};
    uint64_t seed = 0, storage[64];
    for (size_t i = 1; i <= NAMES; i++)
        definitions_name(&definitions, "a\0\xff\"name of any bytes at all", i);
    written->sink.write = take_block;
    struct tape_writer *writer = tape_writer_open(&written->sink, &definitions, ORIGIN_NS);
    for (int block = 0; block < blocks; block++) {
        for (int i = 0; i < records_a_block; i++) {
            uint32_t thread = next_random(&seed) % 3;
            make_event((void *)storage, &seed, NAMES);
            tape_writer_append(writer, thread, (void *)storage);
            VECTOR_PUSH(&written->hashes, hash_of(thread, (void *)storage));
        }
        tape_writer_flush(writer);
        if (block % 2) {
            tape_writer_begin_segment(writer, block);
            tape_writer_end_restatement(writer);
        }
    }
    assert_int_equal(tape_writer_take_losses(writer) >= (uint64_t)records_a_block,
                     written->lost_block != 0);
    tape_writer_close(writer);
    definitions_free(&definitions);
}

static void forget(struct written *written)
{
    VECTOR_FREE(&written->bytes);
    VECTOR_FREE(&written->hashes);
}

struct reading {
    size_t count;
    bool is_prefix, is_whole;
};

/* Whatever is read must have been written, and in that order. */
static struct reading read_tape(const struct written *written, const void *bytes, size_t size)
{
    struct error error;
    struct record_source *source =
        tape_reader_open(memory_file_of(bytes, size).descriptor, "tape", false, &error);
    assert_non_null(source);
    struct reading reading = {.is_prefix = true};
    struct source_record next;
    for (size_t at = 0; source->next(source, &next) != SOURCE_END;) {
        assert_true(record_is_sound(next.record, RECORD_MAX_SIZE));
        if (record_is_definition(next.record->kind))
            continue;
        uint64_t hash = hash_of(next.thread, next.record);
        for (; at < written->hashes.count && written->hashes.items[at] != hash; at++)
            reading.is_prefix = false;
        assert_true(at++ < written->hashes.count);
        assert_int_equal(source->origin_unix_ns, ORIGIN_NS);
        reading.count++;
    }
    reading.is_whole =
        source->closed && !source->damaged_bytes && !source->torn_bytes && !source->breaks;
    source->close(source);
    return reading;
}

static void what_is_written_is_read(void **state)
{
    struct written written = {0};
    (void)state;
    write_tape(&written, 6, 20000);
    struct reading reading = read_tape(&written, written.bytes.items, written.bytes.count);
    assert_true(reading.is_whole && reading.is_prefix && reading.count == 120000);
    forget(&written);
}

static void a_cut_at_any_byte_gives_a_prefix(void **state)
{
    struct written written = {0};
    size_t last_count = 0;
    (void)state;
    write_tape(&written, 3, 8);
    for (size_t size = 1; size < written.bytes.count; size++) {
        struct reading reading = read_tape(&written, written.bytes.items, size);
        assert_true(reading.is_prefix && !reading.is_whole && reading.count >= last_count);
        last_count = reading.count;
    }
    assert_int_equal(last_count, 24);
    forget(&written);
}

static void a_flipped_bit_costs_one_block_at_most_and_is_told(void **state)
{
    struct written written = {0};
    (void)state;
    write_tape(&written, 3, 8);
    for (size_t at = 0; at < written.bytes.count; at++) {
        written.bytes.items[at] ^= (char)(1 << at % 8);
        struct reading reading = read_tape(&written, written.bytes.items, written.bytes.count);
        written.bytes.items[at] ^= (char)(1 << at % 8);
        assert_true(reading.count == 24 || (reading.count == 16 && !reading.is_whole));
    }
    forget(&written);
}

static void a_lost_block_is_counted_and_the_next_segment_is_whole(void **state)
{
    struct written written = {.lost_block = 2};
    (void)state;
    write_tape(&written, 4, 8);
    struct reading reading = read_tape(&written, written.bytes.items, written.bytes.count);
    assert_true(reading.count == 16 && !reading.is_whole);
    forget(&written);
}

static void a_later_format_is_refused_with_the_remedy(void **state)
{
    /* Version 2, and the CRC-32C of the 36 bytes before it, worked out independently. */
    struct block_header header = {BLOCK_MAGIC, .version = 2, .check = 0x824f3521};
    struct error error;
    (void)state;
    assert_null(
        tape_reader_open(memory_file_of(&header, sizeof header).descriptor, "t", false, &error));
    assert_non_null(strstr(error.text, "upgrade gputape"));
}

static struct cursor cursor_of(const char *bytes, size_t size)
{
    return (struct cursor){(const uint8_t *)bytes, (const uint8_t *)bytes + size, false};
}

static void unknown_kinds_and_fields_are_skipped_and_missing_ones_are_zero(void **state)
{
    /* Kind 9 is new and has a time. Kind 200 is `mark`, with a new field and without its name. */
    static const char stored[] = "\x09\x03new\x01\x05\x01t"
                                 "\xc8\x01\x04mark\x02\x07\x04"
                                 "blob\x05\x04time";
    /* Records 9 and 200. The time goes up by 5 and then by 2, and the blob is "xyz". */
    static const char payload[] = "\x02\x03"
                                  "\x09\x01\x01"
                                  "\xc8\x01\x01\x01\x01"
                                  "\x00"
                                  "\x09\xc8"
                                  "xyz"
                                  "\x0a"
                                  "\x03\x04";
    struct schema schema = {0};
    struct column_decoder decoder = {0};
    struct cursor cursor = cursor_of(stored, sizeof stored);
    (void)state;
    assert_true(schema_read(&schema, &cursor));
    assert_true(column_decoder_begin(&decoder, &schema, cursor_of(payload, sizeof payload - 1)));
    struct buffer run = {0};
    assert_true(column_decoder_next_run(&decoder, &run));
    const struct record *record = (const void *)run.items;
    assert_int_equal(run.count, record_size(record));
    assert_int_equal(record->kind, RECORD_mark);
    assert_true(RECORD_AS(mark, record)->time == 7 && RECORD_AS(mark, record)->name == 0);
    assert_true(!column_decoder_next_run(&decoder, &run) && !decoder.malformed);
    VECTOR_FREE(&run);
    column_decoder_free(&decoder);
    schema_free(&schema);
}

static void garbled_columns_give_only_sound_records(void **state)
{
    struct buffer stored = {0};
    struct schema schema = {0};
    struct column_encoder encoder = {0};
    struct column_decoder decoder = {0};
    struct payload payload = {0};
    uint64_t seed = 0, storage[64];
    (void)state;
    schema_append_ours(&stored);
    assert_true(schema_read(&schema, &(struct cursor){(uint8_t *)stored.items,
                                                      (uint8_t *)stored.items + stored.count}));
    for (int round = 0; round < 20000; round++) {
        for (int i = 0; i < 10; i++) {
            make_event((void *)storage, &seed, 5);
            column_encoder_add(&encoder, (void *)storage);
        }
        column_encoder_finish(&encoder, &payload);
        payload.bytes.items[next_random(&seed) % payload.bytes.count] = (char)next_random(&seed);
        column_decoder_begin(&decoder, &schema,
                             cursor_of(payload.bytes.items, payload.bytes.count));
        struct buffer run = {0};
        while (column_decoder_next_run(&decoder, &run))
            continue;
        for (size_t at = 0; at < run.count; at += record_size((const void *)(run.items + at)))
            assert_true(record_is_sound((const void *)(run.items + at), run.count - at));
        VECTOR_FREE(&run);
    }
    column_encoder_free(&encoder);
    column_decoder_free(&decoder);
    schema_free(&schema);
    VECTOR_FREE(&stored);
    VECTOR_FREE(&payload.bytes);
    VECTOR_FREE(&payload.boundaries);
}

static void definitions_past_eight_million_are_refused_and_known_ones_are_not(void **state)
{
    struct definitions definitions = {0};
    (void)state;
    uint32_t known = definitions_text(&definitions, "known");
    /* Stands for the definitions between, which would take seconds to make. */
    (void)VECTOR_AT(&definitions.by_id, 8000000 - 1);
    assert_int_equal(definitions_add(&definitions, RECORD(work, .grid_x = 1)), 8000000);
    assert_int_equal(definitions_add(&definitions, RECORD(work, .grid_x = 2)), 0);
    assert_int_equal(definitions_text(&definitions, "new"), 0);
    assert_int_equal(definitions_text(&definitions, "known"), known);
    assert_int_equal(definitions_add(&definitions, RECORD(work, .grid_x = 1)), 8000000);
    assert_int_equal(definitions.refused, 2);
    definitions_free(&definitions);
}

/* Fills the fields of a definition, whose references are to those before it. */
static uint32_t define_any(struct definitions *definitions, unsigned kind, uint64_t *seed)
{
    uint64_t storage[64] = {0};
    fill_record((void *)storage, kind, seed, GREATER(definitions->by_id.count, 1) - 1);
    return definitions_add(definitions, (void *)storage);
}

static void every_kind_of_definition_is_read_as_written_in_each_segment_that_uses_it(void **state)
{
    enum { ROUNDS = 50, SEGMENTS = 3 };
    struct definitions definitions = {0};
    struct written written = {.sink.write = take_block};
    uint64_t seed = 0;
    (void)state;
    for (unsigned kind = 0; kind < ROUNDS * RECORD_KINDS; kind++)
        if (record_is_definition(kind % RECORD_KINDS) &&
            record_layout(kind % RECORD_KINDS)->defines != FIELD_LOCAL)
            define_any(&definitions, kind % RECORD_KINDS, &seed);
    uint32_t count = definitions.by_id.count - 1;
    struct tape_writer *writer = tape_writer_open(&written.sink, &definitions, ORIGIN_NS);
    for (int segment = 0; segment < SEGMENTS; segment++) {
        for (uint32_t id = count; id; id--)
            tape_writer_append(writer, 0, RECORD(property, .subject = id));
        tape_writer_begin_segment(writer, segment);
        tape_writer_end_restatement(writer);
    }
    tape_writer_close(writer);

    struct record_source *source =
        tape_reader_open(memory_file_of(written.bytes.items, written.bytes.count).descriptor,
                         "tape", false, &(struct error){0});
    size_t read = 0;
    for (struct source_record next; source->next(source, &next) != SOURCE_END;) {
        if (!record_is_definition(next.record->kind))
            continue;
        /* Only equal contents get the same id. */
        assert_int_equal(definitions_add(&definitions, next.record),
                         RECORD_AS(definition, next.record)->id);
        read++;
    }
    assert_true(count > ROUNDS * 8 && read == SEGMENTS * count);
    source->close(source);
    definitions_free(&definitions);
    forget(&written);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read),
        cmocka_unit_test(a_cut_at_any_byte_gives_a_prefix),
        cmocka_unit_test(a_flipped_bit_costs_one_block_at_most_and_is_told),
        cmocka_unit_test(a_lost_block_is_counted_and_the_next_segment_is_whole),
        cmocka_unit_test(a_later_format_is_refused_with_the_remedy),
        cmocka_unit_test(unknown_kinds_and_fields_are_skipped_and_missing_ones_are_zero),
        cmocka_unit_test(garbled_columns_give_only_sound_records),
        cmocka_unit_test(definitions_past_eight_million_are_refused_and_known_ones_are_not),
        cmocka_unit_test(every_kind_of_definition_is_read_as_written_in_each_segment_that_uses_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
