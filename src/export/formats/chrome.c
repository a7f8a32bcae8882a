/* Chrome's trace event JSON, an event a line. Times are microseconds with three decimals. */
#include "base/json_writer.h"
#include "base/macros.h"
#include "export/scene/canvas.h"

struct chrome {
    struct canvas canvas;
    struct json_writer json;
};

static struct json_writer *begin_event(struct canvas *canvas, const char *phase,
                                       const struct track *track, int64_t time_ns)
{
    struct json_writer *json = &CONTAINER_OF(canvas, struct chrome, canvas)->json;
    json_begin_object(json);
    json_text(json_key(json, "ph"), phase);
    json_integer(json_key(json, "pid"), track->group->number);
    json_integer(json_key(json, "tid"), track->number);
    json_decimal(json_key(json, "ts"), time_ns, 3);
    return json;
}

static void end_event(struct json_writer *json, const struct argument *arguments, size_t count)
{
    if (count)
        json_begin_object(json_key(json, "args"));
    for (size_t i = 0; i < count; i++) {
        json_key(json, arguments[i].key);
        if (arguments[i].type == ARGUMENT_TEXT)
            json_bytes(json, arguments[i].text.bytes, arguments[i].text.size);
        else if (arguments[i].type == ARGUMENT_INTEGER)
            json_integer(json, arguments[i].integer);
        else
            json_real(json, arguments[i].real);
    }
    if (count)
        json_end_object(json);
    json_end_object(json);
}

static void describe(struct canvas *canvas, const struct track *track)
{
    if (track->kind == TRACK_COUNTER)
        return;
    struct json_writer *json = begin_event(canvas, "M", track, 0);
    json_text(json_key(json, "name"), track->kind == TRACK_GROUP ? "process_name" : "thread_name");
    end_event(json, &(struct argument){"name", ARGUMENT_TEXT, text_of(track->name)}, 1);
}

static void write_arrow(struct canvas *canvas, const struct slice *slice, uint64_t id, bool ends)
{
    struct json_writer *json = begin_event(canvas, ends ? "f" : "s", slice->track, slice->start_ns);
    json_text(json_key(json, "cat"), "arrow");
    json_text(json_key(json, "name"), "launch");
    json_unsigned(json_key(json, "id"), id);
    if (ends)
        json_text(json_key(json, "bp"), "e");
    json_end_object(json);
}

static struct json_writer *begin_named(struct canvas *canvas, const char *phase,
                                       const struct slice *slice)
{
    struct json_writer *json = begin_event(canvas, phase, slice->track, slice->start_ns);
    json_text(json_key(json, "cat"), slice->category);
    json_bytes(json_key(json, "name"), slice->name.bytes, slice->name.size);
    return json;
}

static void begin(struct canvas *canvas, const struct slice *slice)
{
    struct json_writer *json = begin_named(canvas, slice->open_ended ? "B" : "X", slice);
    if (!slice->open_ended)
        json_decimal(json_key(json, "dur"), slice->end_ns - slice->start_ns, 3);
    end_event(json, slice->arguments, slice->argument_count);
    for (uint32_t i = 0; i < slice->arrows_out; i++)
        write_arrow(canvas, slice, slice->first_arrow_out + i, false);
    if (slice->arrow_in)
        write_arrow(canvas, slice, slice->arrow_in, true);
}

static void end(struct canvas *canvas, const struct slice *slice)
{
    if (slice->open_ended)
        end_event(begin_event(canvas, "E", slice->track, slice->end_ns), slice->arguments,
                  slice->argument_count);
}

static void instant(struct canvas *canvas, const struct slice *slice)
{
    struct json_writer *json = begin_named(canvas, "i", slice);
    json_text(json_key(json, "s"), "t");
    end_event(json, slice->arguments, slice->argument_count);
}

static void count(struct canvas *canvas, const struct track *track, int64_t time_ns, double value)
{
    struct json_writer *json = begin_event(canvas, "C", track->group, time_ns);
    json_text(json_key(json, "name"), track->name);
    end_event(json, &(struct argument){"value", ARGUMENT_REAL, .real = value}, 1);
}

static bool write_chrome(struct export_job *job, struct error *error)
{
    (void)error;
    struct chrome chrome = {{describe, begin, end, instant, count},
                            {.stream = job->stream, .line_depth = 2}};
    struct json_writer *json = &chrome.json;
    json_begin_object(json);
    json_text(json_key(json, "displayTimeUnit"), "ns");
    json_begin_array(json_key(json, "traceEvents"));
    scene_draw(job, &chrome.canvas);
    json_end_array(json);
    json_text(json_key(json, "gputape"), GPUTAPE_VERSION);
    json_integer(json_key(json, "baseTimeNanoseconds"), timeline_origin_unix_ns(job->timeline));
    json_end_object(json);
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
