#include "cli/index_dump.h"

#include "base/json_writer.h"
#include "format/segment_files.h"
#include "format/tape_index.h"
#include "format/tape_reader.h"
#include "levels/level_reader.h"

enum { MOST_ENTRIES = 1 << 20 };

struct index_dump {
    struct json_writer json;
    struct tape_levels sum;
};

static void print_segments(struct json_writer *json, struct record_source *source)
{
    struct block_file *file = tape_reader_file(source);
    struct tape_segments segments = file ? tape_index_list(file) : (struct tape_segments){0};
    VECTOR_EACH (segment, &segments) {
        json_begin_object(json);
        json_unsigned(json_key(json, "offset"), segment->offset);
        json_unsigned(json_key(json, "bytes"), segment->bytes);
        if (segment->start_ns != INT64_MIN)
            json_integer(json_key(json, "start_ns"), segment->start_ns);
        if (segment->index_offset) {
            json_unsigned(json_key(json, "index_bytes"),
                          segment->index_end - segment->index_offset);
            json_unsigned(json_key(json, "operations"), segment->operation_count);
        }
        json_end_object(json);
    }
    VECTOR_FREE(&segments);
}

void index_dump_segments(struct record_source *source)
{
    struct record_source *part;
    for (size_t i = 0; (part = segment_files_part(source, i)); i++)
        print_segments(&(struct json_writer){.stream = stdout}, part);
}

static void print_name(struct index_dump *dump, uint64_t id)
{
    const struct name_record *name =
        RECORD_AS(name, definitions_get(&dump->sum.names, (uint32_t)id));
    if (name)
        json_bytes(json_key(&dump->json, "name"), RECORD_BYTES(name), name->length);
}

static void print_facts(struct index_dump *dump, const uint64_t *facts)
{
    static const char *const types[TRACK_TYPE_COUNT] = {"queue", "calls",  "scopes",
                                                        "marks", "frames", "plot"};
    static const char *const keys[TRACK_FACT_COUNT] = {
        [TRACK_FACT_DEPTH] = "depth",     [TRACK_FACT_RECORDING] = "recording",
        [TRACK_FACT_PROCESS] = "process", [TRACK_FACT_PID] = "pid",
        [TRACK_FACT_THREAD] = "thread",   [TRACK_FACT_TID] = "tid",
        [TRACK_FACT_API] = "api",         [TRACK_FACT_DEVICE] = "device",
        [TRACK_FACT_CONTEXT] = "context", [TRACK_FACT_QUEUE] = "queue",
    };
    json_text(json_key(&dump->json, "track"), types[facts[TRACK_FACT_TYPE]]);
    print_name(dump, facts[TRACK_FACT_NAME]);
    for (unsigned fact = 0; fact < TRACK_FACT_COUNT; fact++)
        if (keys[fact])
            json_unsigned(json_key(&dump->json, keys[fact]), facts[fact]);
}

static void print_track(struct index_dump *dump, const struct level_track *track)
{
    struct json_writer *json = &dump->json;
    json_begin_object(json);
    print_facts(dump, track->facts);
    json_begin_array(json_key(json, "spans"));
    VECTOR_EACH (span, &track->spans) {
        json_begin_object(json);
        json_integer(json_key(json, "start_ns"), span->start_ns);
        json_integer(json_key(json, "end_ns"), span->end_ns);
        print_name(dump, span->name);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json_key(json, "bins"));
    VECTOR_EACH (bin, &track->bins) {
        json_begin_object(json);
        json_integer(json_key(json, "start_ns"),
                     bin->number * (INT64_C(1) << dump->sum.levels.shift));
        json_unsigned(json_key(json, "busy_ns"), bin->busy_ns);
        json_unsigned(json_key(json, "count"), bin->count);
        if (bin->count)
            json_real(json_key(json, "greatest"), bin->greatest);
        print_name(dump, bin->name);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

void index_dump_levels(struct record_source *source, int64_t bin_ns)
{
    unsigned shift = 63 - (unsigned)__builtin_clzll((uint64_t)bin_ns);
    struct index_dump dump = {.json = {.stream = stdout}, .sum.levels = {shift, MOST_ENTRIES}};
    struct level_origins origins = tape_levels_read(&dump.sum, source);
    struct json_writer *json = &dump.json;
    json_begin_object(json);
    json_integer(json_key(json, "bin_ns"), INT64_C(1) << dump.sum.levels.shift);
    json_unsigned(json_key(json, "segments_from_index"), origins.indexed);
    json_unsigned(json_key(json, "segments_scanned"), origins.scanned);
    json_end_object(json);
    levels_sort(&dump.sum.levels);
    VECTOR_EACH (track, &dump.sum.levels.tracks)
        print_track(&dump, *track);
    tape_levels_free(&dump.sum);
}
