/* Perfetto's own format: track events on one sequence, with each text written once. */
#include "base/hash.h"
#include "base/macros.h"
#include "base/map.h"
#include "export/protobuf.h"
#include "export/scene/canvas.h"

/* Field numbers, by message. */
enum { TRACE_PACKET = 1 };
enum {
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_TRACK_DESCRIPTOR = 60,
};
enum {
    TRACK_EVENT_CATEGORY = 3,
    TRACK_EVENT_ANNOTATION = 4,
    TRACK_EVENT_TYPE = 9,
    TRACK_EVENT_NAME = 10,
    TRACK_EVENT_TRACK = 11,
    TRACK_EVENT_COUNTER_VALUE = 44,
    TRACK_EVENT_FLOW = 47,
    TRACK_EVENT_TERMINATING_FLOW = 48,
};
enum { ANNOTATION_NAME = 1, ANNOTATION_INTEGER = 4, ANNOTATION_DOUBLE = 5, ANNOTATION_TEXT = 17 };
enum { INTERNED_CATEGORY = 1, INTERNED_NAME = 2, INTERNED_KEY = 3, INTERNED_VALUE = 29 };
enum { INTERNED_ID = 1, INTERNED_TEXT = 2 };
enum {
    DESCRIPTOR_UUID = 1,
    DESCRIPTOR_NAME = 2,
    DESCRIPTOR_PROCESS = 3,
    DESCRIPTOR_THREAD = 4,
    DESCRIPTOR_PARENT = 5,
    DESCRIPTOR_COUNTER = 8,
};
enum { TASK_PID = 1, TASK_TID = 2, TASK_THREAD_NAME = 5, TASK_PROCESS_NAME = 6 };

enum event_type { TYPE_BEGIN = 1, TYPE_END, TYPE_INSTANT, TYPE_COUNTER };
enum { STATE_CLEARED = 1, STATE_NEEDED };

enum { REMEMBERED_TEXTS = 1 << 18, FLUSH_BYTES = 64 << 10 };

struct perfetto {
    struct canvas canvas;
    FILE *stream;
    struct buffer packets, interned;
    struct map ids; /* of texts, by hash. One that is forgotten is written again */
    uintptr_t last_id;
};

static struct perfetto *perfetto_of(struct canvas *canvas)
{
    return CONTAINER_OF(canvas, struct perfetto, canvas);
}

static uint64_t intern(struct perfetto *perfetto, unsigned table, struct text text,
                       uint64_t identity)
{
    uint64_t key =
        identity ? hash_mix(~(uint64_t)table, identity) : hash_bytes(table, text.bytes, text.size);
    uintptr_t id = (uintptr_t)map_get(&perfetto->ids, key);
    if (id)
        return id;
    if (perfetto->ids.count == REMEMBERED_TEXTS)
        map_free(&perfetto->ids);
    map_put(&perfetto->ids, key, (void *)++perfetto->last_id);
    size_t entry = proto_begin(&perfetto->interned, table);
    proto_number(&perfetto->interned, INTERNED_ID, perfetto->last_id);
    proto_string(&perfetto->interned, INTERNED_TEXT, text);
    proto_end(&perfetto->interned, entry);
    return perfetto->last_id;
}

static void flush_packets(struct perfetto *perfetto)
{
    fwrite(perfetto->packets.items, 1, perfetto->packets.count, perfetto->stream);
    perfetto->packets.count = 0;
}

static void end_packet(struct perfetto *perfetto, size_t packet)
{
    struct buffer *out = &perfetto->packets;
    proto_number(out, PACKET_SEQUENCE, 1);
    if (perfetto->interned.count)
        proto_bytes(out, PACKET_INTERNED_DATA, text_of_buffer(&perfetto->interned));
    perfetto->interned.count = 0;
    proto_end(out, packet);
    if (out->count >= FLUSH_BYTES)
        flush_packets(perfetto);
}

static void describe(struct canvas *canvas, const struct track *track)
{
    struct buffer *out = &perfetto_of(canvas)->packets;
    size_t packet = proto_begin(out, TRACE_PACKET);
    size_t descriptor = proto_begin(out, PACKET_TRACK_DESCRIPTOR);
    proto_number(out, DESCRIPTOR_UUID, track->id);
    if (track->kind == TRACK_GROUP || track->kind == TRACK_THREAD) {
        bool is_thread = track->kind == TRACK_THREAD;
        size_t task = proto_begin(out, is_thread ? DESCRIPTOR_THREAD : DESCRIPTOR_PROCESS);
        proto_number(out, TASK_PID, (uint64_t)track->group->number);
        if (is_thread)
            proto_number(out, TASK_TID, (uint64_t)track->number);
        proto_string(out, is_thread ? TASK_THREAD_NAME : TASK_PROCESS_NAME, text_of(track->name));
        proto_end(out, task);
    } else {
        proto_number(out, DESCRIPTOR_PARENT, track->group->id);
        proto_string(out, DESCRIPTOR_NAME, text_of(track->name));
    }
    if (track->kind == TRACK_COUNTER)
        proto_bytes(out, DESCRIPTOR_COUNTER, text_of(""));
    proto_end(out, descriptor);
    end_packet(perfetto_of(canvas), packet);
}

struct open_event {
    size_t packet, event;
};

static struct open_event begin_event(struct buffer *out, enum event_type type,
                                     const struct track *track, int64_t time_ns)
{
    struct open_event open = {proto_begin(out, TRACE_PACKET)};
    proto_number(out, PACKET_TIMESTAMP, (uint64_t)time_ns);
    proto_number(out, PACKET_SEQUENCE_FLAGS, STATE_NEEDED);
    open.event = proto_begin(out, PACKET_TRACK_EVENT);
    proto_number(out, TRACK_EVENT_TYPE, type);
    proto_number(out, TRACK_EVENT_TRACK, track->id);
    return open;
}

static void end_event(struct perfetto *perfetto, struct open_event open)
{
    proto_end(&perfetto->packets, open.event);
    end_packet(perfetto, open.packet);
}

static void write_arguments(struct perfetto *perfetto, const struct slice *slice)
{
    struct buffer *out = &perfetto->packets;
    for (size_t i = 0; i < slice->argument_count; i++) {
        const struct argument *argument = &slice->arguments[i];
        size_t annotation = proto_begin(out, TRACK_EVENT_ANNOTATION);
        proto_number(out, ANNOTATION_NAME,
                     intern(perfetto, INTERNED_KEY, text_of(argument->key), 0));
        if (argument->type == ARGUMENT_TEXT)
            proto_number(out, ANNOTATION_TEXT,
                         intern(perfetto, INTERNED_VALUE, argument->text, argument->identity));
        else if (argument->type == ARGUMENT_INTEGER)
            proto_number(out, ANNOTATION_INTEGER, (uint64_t)argument->integer);
        else
            proto_double(out, ANNOTATION_DOUBLE, argument->real);
        proto_end(out, annotation);
    }
}

static void write_start(struct perfetto *perfetto, const struct slice *slice, enum event_type type)
{
    struct buffer *out = &perfetto->packets;
    struct open_event open = begin_event(out, type, slice->track, slice->start_ns);
    proto_number(out, TRACK_EVENT_CATEGORY,
                 intern(perfetto, INTERNED_CATEGORY, text_of(slice->category), 0));
    proto_number(out, TRACK_EVENT_NAME,
                 intern(perfetto, INTERNED_NAME, slice->name, slice->name_identity));
    write_arguments(perfetto, slice);
    for (uint32_t i = 0; i < slice->arrows_out; i++)
        proto_fixed64(out, TRACK_EVENT_FLOW, slice->first_arrow_out + i);
    if (slice->arrow_in)
        proto_fixed64(out, TRACK_EVENT_TERMINATING_FLOW, slice->arrow_in);
    end_event(perfetto, open);
}

static void begin(struct canvas *canvas, const struct slice *slice)
{
    write_start(perfetto_of(canvas), slice, TYPE_BEGIN);
}

static void instant(struct canvas *canvas, const struct slice *slice)
{
    write_start(perfetto_of(canvas), slice, TYPE_INSTANT);
}

static void end(struct canvas *canvas, const struct slice *slice)
{
    struct perfetto *perfetto = perfetto_of(canvas);
    struct open_event open = begin_event(&perfetto->packets, TYPE_END, slice->track, slice->end_ns);
    if (slice->open_ended)
        write_arguments(perfetto, slice);
    end_event(perfetto, open);
}

static void count(struct canvas *canvas, const struct track *track, int64_t time_ns, double value)
{
    struct perfetto *perfetto = perfetto_of(canvas);
    struct open_event open = begin_event(&perfetto->packets, TYPE_COUNTER, track, time_ns);
    proto_double(&perfetto->packets, TRACK_EVENT_COUNTER_VALUE, value);
    end_event(perfetto, open);
}

static bool write_perfetto(struct export_job *job, struct error *error)
{
    (void)error;
    struct perfetto perfetto = {{describe, begin, end, instant, count}, job->stream};
    size_t packet = proto_begin(&perfetto.packets, TRACE_PACKET);
    proto_number(&perfetto.packets, PACKET_SEQUENCE_FLAGS, STATE_CLEARED);
    end_packet(&perfetto, packet);
    scene_draw(job, &perfetto.canvas);
    flush_packets(&perfetto);
    VECTOR_FREE(&perfetto.packets);
    VECTOR_FREE(&perfetto.interned);
    map_free(&perfetto.ids);
    return true;
}

const struct exporter exporter_perfetto = {
    .name = "perfetto",
    .summary = "the timeline, for Perfetto's UI and trace processor",
    .endings = {".pftrace", ".perfetto", ".perfetto-trace"},
    .beginning = BEGINNING("\n\4h\1P\1"), /* the packet that clears the state */
    .write = write_perfetto,
};
