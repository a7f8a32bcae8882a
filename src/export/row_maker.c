#include "export/row_maker.h"

#include "analysis/doubts.h"
#include "base/buffer_stream.h"

#include <assert.h>
#include <math.h>

struct row_maker *row_maker_open(struct analysis *analysis)
{
    struct row_maker *maker = NEW(struct row_maker);
    maker->timeline = analysis->timeline;
    maker->analysis = analysis;
    doubts_watch(analysis);
    maker->json.stream = buffer_stream_open(&maker->json_text);
    return maker;
}

void row_maker_close(struct row_maker *maker)
{
    if (!maker)
        return;
    buffer_stream_close(maker->json.stream);
    VECTOR_FREE(&maker->json_text);
    texts_free(&maker->texts);
    free(maker);
}

const struct cell *row_of_event(struct row_maker *maker, const struct relation *relation,
                                const struct event *event)
{
    maker->count = 0;
    if (!relation->of_event || !relation->of_event(maker, event))
        return NULL;
    assert(maker->count == relation->column_count);
    return maker->cells;
}

const struct cell *row_at_end(struct row_maker *maker, const struct relation *relation,
                              uint32_t position)
{
    maker->count = 0;
    if (!relation->at_end || !relation->at_end(maker, position))
        return NULL;
    assert(maker->count == relation->column_count);
    return maker->cells;
}

void put_real(struct row_maker *maker, double value)
{
    maker->cells[maker->count++] = (struct cell){.set = isfinite(value), .real = value};
}

void put_device(struct row_maker *maker, const struct device *device)
{
    put_integer_if(maker, device != NULL, device ? device->index - 1 : 0);
}

void put_interval(struct row_maker *maker, int64_t start_ns, int64_t end_ns)
{
    bool known = start_ns != TIME_UNKNOWN && end_ns != TIME_UNKNOWN;
    put_time(maker, start_ns);
    put_time(maker, end_ns);
    put_integer_if(maker, known, known ? end_ns - start_ns : 0);
}

void put_process(struct row_maker *maker, const struct process *process)
{
    put_name(maker, process ? process->host : NULL);
    put_integer_if(maker, process && process->rank >= 0, process ? process->rank : 0);
    put_integer_if(maker, process != NULL, process ? process->pid : 0);
}

struct json_writer *row_maker_json(struct row_maker *maker)
{
    maker->json_text.count = 0;
    maker->json = (struct json_writer){.stream = maker->json.stream};
    return &maker->json;
}

void put_json(struct row_maker *maker)
{
    buffer_stream_flush(maker->json.stream);
    maker->json_text.count--; /* the line's end */
    put_text(maker, text_of_buffer(&maker->json_text));
}

void put_attributes(struct row_maker *maker, const struct attribute *attributes)
{
    if (!attributes) {
        put_integer_if(maker, false, 0);
        return;
    }
    struct json_writer *json = row_maker_json(maker);
    json_begin_object(json);
    for (const struct attribute *attribute = attributes; attribute; attribute = attribute->next) {
        json_key(json, attribute->key->text);
        if (attribute->text)
            json_bytes(json, attribute->text->text, attribute->text->length);
        else
            json_real(json, attribute->number);
    }
    json_end_object(json);
    put_json(maker);
}

void put_properties(struct row_maker *maker, const struct property *properties)
{
    if (!properties) {
        put_integer_if(maker, false, 0);
        return;
    }
    struct json_writer *json = row_maker_json(maker);
    json_begin_object(json);
    for (const struct property *property = properties; property; property = property->next)
        json_bytes(json_key(json, property->key->text), property->value->text,
                   property->value->length);
    json_end_object(json);
    put_json(maker);
}
