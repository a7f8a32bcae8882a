/* Chrome's trace event JSON, an event a line. Times are microseconds with three decimals.
 *
 * An operation takes about a kilobyte, nearly all of it fixed or repeated. So lines are put
 * together from pieces, and only a value that may need escapes goes through the JSON writer. */
#include "base/buffer_stream.h"
#include "base/digits.h"
#include "base/hash.h"
#include "base/json_writer.h"
#include "base/macros.h"
#include "export/scene/canvas.h"

enum { WRITE_BYTES = 256 << 10, KNOWN_STRINGS = 4096, KNOWN_TRACKS = 256 };

#define OPENING "{\n  \"displayTimeUnit\": \"ns\",\n  \"traceEvents\": ["
#define PUT(chrome, literal) put(chrome, literal, sizeof(literal) - 1)

struct chrome {
    struct canvas canvas;
    FILE *stream;
    struct buffer out; /* not yet written */
    bool has_event;
    struct json_writer json; /* onto `out` */
    struct known_string {
        uint64_t identity;
        struct buffer json;
    } known[KNOWN_STRINGS];
    struct known_track {
        uint32_t id; /* from 1 */
        uint32_t size;
        char json[48];
    } tracks[KNOWN_TRACKS];
};

static inline char *room_for(struct chrome *chrome, size_t size)
{
    VECTOR_RESERVE(&chrome->out, chrome->out.count + size);
    return chrome->out.items + chrome->out.count;
}

static inline void put(struct chrome *chrome, const char *bytes, size_t size)
{
    memcpy(room_for(chrome, size), bytes, size);
    chrome->out.count += size;
}

static inline void put_up_to(struct chrome *chrome, const char *end)
{
    chrome->out.count = (size_t)(end - chrome->out.items);
}

static inline void put_decimal(struct chrome *chrome, int64_t value, unsigned decimals)
{
    put_up_to(chrome, digits_put_decimal(room_for(chrome, DIGITS_ROOM), value, decimals));
}

static void take_from_writer(struct chrome *chrome)
{
    buffer_stream_flush(chrome->json.stream);
    chrome->out.count--; /* the line's end */
}

static void put_string(struct chrome *chrome, struct text text)
{
    char *at = room_for(chrome, text.size + 2);
    if (json_copy_plain(at + 1, text.bytes, text.size)) {
        at[0] = at[text.size + 1] = '"';
        chrome->out.count += text.size + 2;
        return;
    }
    json_bytes(&chrome->json, text.bytes, text.size);
    take_from_writer(chrome);
}

static void put_known_string(struct chrome *chrome, struct text text, uint64_t identity)
{
    if (!identity) {
        put_string(chrome, text);
        return;
    }
    struct known_string *known = &chrome->known[hash_mix(0, identity) % KNOWN_STRINGS];
    if (known->identity == identity) {
        put(chrome, known->json.items, known->json.count);
        return;
    }
    size_t start = chrome->out.count;
    put_string(chrome, text);
    known->identity = identity;
    known->json.count = 0;
    buffer_append(&known->json, chrome->out.items + start, chrome->out.count - start);
}

/* All between an event's phase and its time. */
static void put_track(struct chrome *chrome, const struct track *track)
{
    struct known_track *known = &chrome->tracks[track->id % KNOWN_TRACKS];
    if (known->id != track->id) {
        known->id = track->id;
        known->size = (uint32_t)snprintf(known->json, sizeof known->json,
                                         "\",\"pid\":%d,\"tid\":%d,\"ts\":", track->group->number,
                                         track->number);
    }
    memcpy(room_for(chrome, sizeof known->json), known->json, sizeof known->json);
    chrome->out.count += known->size;
}

static void write_out(struct chrome *chrome)
{
    fwrite_unlocked(chrome->out.items, 1, chrome->out.count, chrome->stream);
    chrome->out.count = 0;
}

static struct chrome *begin_event(struct canvas *canvas, char phase, const struct track *track,
                                  int64_t time_ns)
{
    struct chrome *chrome = CONTAINER_OF(canvas, struct chrome, canvas);
    if (chrome->out.count >= WRITE_BYTES)
        write_out(chrome);
    if (chrome->has_event)
        PUT(chrome, ",");
    chrome->has_event = true;
    PUT(chrome, "\n    {\"ph\":\"");
    put(chrome, &phase, 1);
    put_track(chrome, track);
    put_decimal(chrome, time_ns, 3);
    return chrome;
}

static void put_argument(struct chrome *chrome, const struct argument *argument)
{
    put_string(chrome, text_of(argument->key));
    PUT(chrome, ":");
    if (argument->type == ARGUMENT_TEXT) {
        put_known_string(chrome, argument->text, argument->identity);
    } else if (argument->type == ARGUMENT_INTEGER) {
        put_decimal(chrome, argument->integer, 0);
    } else {
        json_real(&chrome->json, argument->real);
        take_from_writer(chrome);
    }
}

static void end_event(struct chrome *chrome, const struct argument *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i)
            PUT(chrome, ",");
        else
            PUT(chrome, ",\"args\":{");
        put_argument(chrome, &arguments[i]);
    }
    if (count)
        PUT(chrome, "}");
    PUT(chrome, "}");
}

static void put_name(struct chrome *chrome, struct text name, uint64_t identity)
{
    PUT(chrome, ",\"name\":");
    put_known_string(chrome, name, identity);
}

static void describe(struct canvas *canvas, const struct track *track)
{
    if (track->kind == TRACK_COUNTER)
        return;
    struct chrome *chrome = begin_event(canvas, 'M', track, 0);
    put_name(chrome, text_of(track->kind == TRACK_GROUP ? "process_name" : "thread_name"), 0);
    end_event(chrome, &(struct argument){"name", ARGUMENT_TEXT, text_of(track->name)}, 1);
}

static void write_arrow(struct canvas *canvas, const struct slice *slice, uint64_t id, bool ends)
{
    struct chrome *chrome = begin_event(canvas, ends ? 'f' : 's', slice->track, slice->start_ns);
    PUT(chrome, ",\"cat\":\"arrow\",\"name\":\"launch\",\"id\":");
    put_up_to(chrome, digits_put_unsigned(room_for(chrome, DIGITS_ROOM), id));
    if (ends)
        PUT(chrome, ",\"bp\":\"e\"");
    PUT(chrome, "}");
}

static struct chrome *begin_named(struct canvas *canvas, char phase, const struct slice *slice)
{
    struct chrome *chrome = begin_event(canvas, phase, slice->track, slice->start_ns);
    PUT(chrome, ",\"cat\":");
    put_string(chrome, text_of(slice->category));
    put_name(chrome, slice->name, slice->name_identity);
    return chrome;
}

static void begin(struct canvas *canvas, const struct slice *slice)
{
    struct chrome *chrome = begin_named(canvas, slice->open_ended ? 'B' : 'X', slice);
    if (!slice->open_ended) {
        PUT(chrome, ",\"dur\":");
        put_decimal(chrome, slice->end_ns - slice->start_ns, 3);
    }
    end_event(chrome, slice->arguments, slice->argument_count);
    for (uint32_t i = 0; i < slice->arrows_out; i++)
        write_arrow(canvas, slice, slice->first_arrow_out + i, false);
    if (slice->arrow_in)
        write_arrow(canvas, slice, slice->arrow_in, true);
}

static void end(struct canvas *canvas, const struct slice *slice)
{
    if (slice->open_ended)
        end_event(begin_event(canvas, 'E', slice->track, slice->end_ns), slice->arguments,
                  slice->argument_count);
}

static void instant(struct canvas *canvas, const struct slice *slice)
{
    struct chrome *chrome = begin_named(canvas, 'i', slice);
    PUT(chrome, ",\"s\":\"t\"");
    end_event(chrome, slice->arguments, slice->argument_count);
}

static void count(struct canvas *canvas, const struct track *track, int64_t time_ns, double value)
{
    struct chrome *chrome = begin_event(canvas, 'C', track->group, time_ns);
    put_name(chrome, text_of(track->name), 0);
    end_event(chrome, &(struct argument){"value", ARGUMENT_REAL, .real = value}, 1);
}

static bool write_chrome(struct export_job *job, struct error *error)
{
    (void)error;
    struct chrome *chrome = NEW(struct chrome);
    chrome->canvas = (struct canvas){describe, begin, end, instant, count};
    chrome->stream = job->stream;
    chrome->json.stream = buffer_stream_open(&chrome->out);
    PUT(chrome, OPENING);
    scene_draw(job, &chrome->canvas);
    PUT(chrome, "\n  ],\n  \"gputape\": \"" GPUTAPE_VERSION "\",\n  \"baseTimeNanoseconds\": ");
    put_decimal(chrome, timeline_origin_unix_ns(job->timeline), 0);
    PUT(chrome, "\n}\n");
    write_out(chrome);
    buffer_stream_close(chrome->json.stream);
    VECTOR_FREE(&chrome->out);
    for (size_t i = 0; i < KNOWN_STRINGS; i++)
        VECTOR_FREE(&chrome->known[i].json);
    free(chrome);
    return true;
}

const struct exporter exporter_chrome = {
    .name = "chrome",
    .summary = "the timeline as Chrome's trace JSON",
    .endings = {".json"},
    .beginning = BEGINNING(
        "{\n  \"displayTimeUnit\": \"ns\",\n  \"traceEvents\": [\n    {\"ph\":\"M\",\"pid\":"),
    .write = write_chrome,
};
