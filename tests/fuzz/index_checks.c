#include "index_checks.h"

#include "format/tape_index.h"
#include "format/tape_reader.h"
#include "levels/level_reader.h"

#include <fcntl.h>

/* Few, so that small inputs make the levels move up. */
enum { MOST_ENTRIES = 16 };

static size_t check_segments(struct block_file *file)
{
    struct tape_segments segments = tape_index_list(file);
    uint64_t end = 0;
    size_t without_index = 0;
    VECTOR_EACH (segment, &segments) {
        REQUIRE(segment->offset == end && segment->bytes && segment->bytes <= file->size);
        end += segment->bytes;
        REQUIRE(!segment->index_offset ||
                (segment->index_offset > segment->offset && segment->index_offset < end));
        without_index += !segment->index_offset;
    }
    REQUIRE(end == file->size);
    VECTOR_FREE(&segments);
    return without_index;
}

static void check_levels(struct levels *levels)
{
    size_t entries = 0;
    levels_sort(levels);
    VECTOR_EACH (each, &levels->tracks) {
        const struct level_track *track = *each;
        REQUIRE(track->facts[TRACK_FACT_TYPE] < TRACK_TYPE_COUNT);
        for (size_t i = 1; i < track->bins.count; i++)
            REQUIRE(track->bins.items[i - 1].number < track->bins.items[i].number);
        VECTOR_EACH (span, &track->spans)
            REQUIRE((span->end_ns - span->start_ns) >> levels->shift > 0);
        entries += track->bins.count + track->spans.count;
    }
    REQUIRE(entries == levels->entry_count && entries <= MOST_ENTRIES + 2 * levels->tracks.count);
}

size_t check_index(const char *path, unsigned shift)
{
    struct record_source *source =
        tape_reader_open(open(path, O_RDONLY | O_CLOEXEC), path, false, &(struct error){0});
    if (!source)
        return 0;
    size_t without_index = check_segments(tape_reader_file(source));
    struct tape_levels sum = {{shift, MOST_ENTRIES}};
    tape_levels_read(&sum, source);
    check_levels(&sum.levels);
    tape_levels_free(&sum);
    source->close(source);
    return without_index;
}
