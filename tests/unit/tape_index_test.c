/* The list of segments, against the places at which the sink was given each one's first block. */
#include "base/macros.h"
#include "format/tape_index.h"
#include "format/tape_reader.h"
#include "format/tape_writer.h"
#include "tapes.h"

enum { SEGMENTS = 7 };

struct written {
    struct tape_sink sink;
    struct buffer bytes;
    size_t count, starts[SEGMENTS], index_offsets[SEGMENTS], index_ends[SEGMENTS];
    uint64_t operations[SEGMENTS];
};

static bool take_block(struct tape_sink *sink, const void *block, size_t size)
{
    struct written *written = CONTAINER_OF(sink, struct written, sink);
    unsigned type = ((const struct block_header *)block)->type;
    if (type == BLOCK_SEGMENT)
        written->starts[written->count++] = written->bytes.count;
    if (type == BLOCK_INDEX) {
        written->index_offsets[written->count - 1] = written->bytes.count;
        written->index_ends[written->count - 1] = written->bytes.count + size;
    }
    buffer_append(&written->bytes, block, size);
    return true;
}

/* `indexed` is the set of segments that get an index block. */
static struct written write_tape(unsigned indexed, uint64_t seed)
{
    struct written written = {.sink.write = take_block};
    struct definitions definitions = {0};
    struct tape_writer *writer = tape_writer_open(&written.sink, &definitions, 0);
    for (unsigned segment = 0; segment < SEGMENTS; segment++) {
        if (segment) {
            tape_writer_begin_segment(writer, 1000 * segment);
            tape_writer_end_restatement(writer);
        }
        written.operations[segment] = next_random(&seed) % 3000;
        for (uint64_t i = 0; i < written.operations[segment]; i++) {
            tape_writer_append(writer, 0, RECORD(operation, .start = next_random(&seed)));
            if (i % 700 == 0)
                tape_writer_flush(writer);
        }
        if (indexed >> segment & 1)
            tape_writer_end_segment(writer, &segment, sizeof segment);
    }
    tape_writer_close(writer);
    return written;
}

static struct record_source *open_bytes(const void *bytes, size_t size)
{
    struct record_source *source =
        tape_reader_open(memory_file_of(bytes, size).descriptor, "tape", false, &(struct error){0});
    assert_non_null(source);
    return source;
}

static uint64_t count_records(struct record_source *source, const struct tape_segment *segment)
{
    uint64_t count = 0;
    if (segment)
        tape_reader_confine(source, segment->offset, segment->bytes);
    for (struct source_record next; source->next(source, &next) != SOURCE_END;)
        count++;
    return count;
}

static void any_mix_of_indexed_segments_is_listed(void **state)
{
    (void)state;
    for (unsigned indexed = 0; indexed < 1 << SEGMENTS; indexed++) {
        struct written written = write_tape(indexed, indexed);
        struct record_source *source = open_bytes(written.bytes.items, written.bytes.count);
        struct tape_segments list = tape_index_list(tape_reader_file(source));
        assert_int_equal(list.count, SEGMENTS);
        for (unsigned i = SEGMENTS; i--;) {
            const struct tape_segment *segment = &list.items[i];
            struct cursor levels;
            assert_int_equal(segment->offset, written.starts[i]);
            assert_int_equal(segment->start_ns, i ? 1000 * (int64_t)i : INT64_MIN);
            assert_int_equal(segment->index_offset, written.index_offsets[i]);
            assert_int_equal(count_records(source, segment), written.operations[i]);
            assert_int_equal(tape_index_levels(tape_reader_file(source), segment, &levels),
                             indexed >> i & 1);
            if (indexed >> i & 1) {
                assert_int_equal(segment->operation_count, written.operations[i]);
                assert_memory_equal(levels.at, &i, sizeof i);
            }
        }
        assert_int_equal(source->damaged_bytes + source->torn_bytes + source->breaks, 0);
        VECTOR_FREE(&list);
        source->close(source);
        VECTOR_FREE(&written.bytes);
    }
}

static void a_cut_keeps_the_index_of_every_finished_segment(void **state)
{
    (void)state;
    struct written written = write_tape(~0u, 1);
    uint64_t seed = 0;
    for (unsigned round = 0; round < 300; round++) {
        size_t size = round < 2 * SEGMENTS
                          ? written.index_ends[round / 2] - round % 2
                          : written.starts[1] +
                                next_random(&seed) % (written.bytes.count - written.starts[1]);
        struct record_source *source = open_bytes(written.bytes.items, size);
        struct tape_segments list = tape_index_list(tape_reader_file(source));
        for (size_t i = 0; i < SEGMENTS; i++)
            assert_int_equal(i < list.count ? list.items[i].index_offset : 0,
                             written.index_ends[i] <= size ? written.index_offsets[i] : 0);
        VECTOR_FREE(&list);
        source->close(source);
    }
    VECTOR_FREE(&written.bytes);
}

/* Bytes are overwritten or taken out. */
static void segments_of_a_damaged_tape_add_up_to_the_whole(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 400; round++) {
        struct written written = write_tape(round % 4 ? ~0u : 0, round);
        uint64_t seed = round << 32;
        size_t size = written.bytes.count, length = 1 + next_random(&seed) % 200;
        size_t at = round % 3 ? next_random(&seed) % (size - length)
                              : written.starts[next_random(&seed) % SEGMENTS];
        char *bytes = written.bytes.items;
        if (round % 5 < 2)
            memmove(bytes + at, bytes + at + length, (size -= length) - at);
        else
            memset(bytes + at, 0x89, length);

        struct record_source *whole = open_bytes(bytes, size), *parts = open_bytes(bytes, size);
        struct tape_segments list = tape_index_list(tape_reader_file(parts));
        uint64_t count = 0, end = 0, with_index = 0;
        VECTOR_EACH (segment, &list) {
            assert_int_equal(segment->offset, end);
            end += segment->bytes;
            count += count_records(parts, segment);
            with_index += segment->index_offset != 0;
        }
        assert_int_equal(end, size);
        assert_int_equal(count, count_records(whole, NULL));
        assert_int_equal(parts->damaged_bytes, whole->damaged_bytes);
        assert_true(with_index >= (round % 4 ? SEGMENTS - 2 : 0));
        VECTOR_FREE(&list);
        whole->close(whole);
        parts->close(parts);
        VECTOR_FREE(&written.bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_indexed_segments_is_listed),
        cmocka_unit_test(a_cut_keeps_the_index_of_every_finished_segment),
        cmocka_unit_test(segments_of_a_damaged_tape_add_up_to_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
