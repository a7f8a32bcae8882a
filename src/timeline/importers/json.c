/* Reads the JSON traces of torch.profiler and rocprofv3, plain or compressed.
 *
 * Their events are in no useful order, so opening reads and sorts the whole file. */
#include "timeline/importer.h"

#include "timeline/importers/json/dialects.h"
#include "timeline/importers/json/document.h"

#include <string.h>

static bool recognises(const unsigned char *head, size_t size)
{
    static const char marks_and_spaces[] = "\xef\xbb\xbf\xff\xfe \t\r\n";
    size_t at = 0;
    while (at < size && memchr(marks_and_spaces, head[at], sizeof marks_and_spaces))
        at++;
    return at < size && strchr("[{", head[at]);
}

enum { LIMIT_FOREIGN_EVENTS = 200000 };

struct import {
    struct trace *trace;
    struct rocprof rocprof;
    bool is_torch, is_rocprof;
    uint64_t foreign_events;
};

static bool take_document(struct import *import, const struct value *document, struct error *error)
{
    if (value_get(document, KEY_GPUTAPE))
        return error_set(error, NOT_A_TRACE ": it is our own export, so read its tape instead");
    if (import->trace->profiler)
        return true;
    bool has_no_events =
        value_get(document, KEY_TRACE_EVENTS) && value_get(document, KEY_SCHEMA_VERSION);
    if (!import->is_torch && !has_no_events)
        return error_set(error, NOT_A_TRACE);
    torch_take_document(import->trace, document);
    return true;
}

static bool take(void *context, enum key list, const struct value *item, struct error *error)
{
    struct import *import = context;
    if (list == KEY_NONE)
        return take_document(import, item, error);
    if (!trace_check_limits(import->trace, error))
        return false;
    import->is_rocprof |= list != KEY_TRACE_EVENTS;
    if (list == KEY_ROCPROFILER_SDK_TOOL)
        return rocprof_take_process(&import->rocprof, import->trace, item, error);
    if (list != KEY_TRACE_EVENTS) {
        rocprof_take_record(&import->rocprof, import->trace, list, item);
        return true;
    }
    import->is_torch |= torch_take_event(import->trace, item);
    return import->is_torch || ++import->foreign_events < LIMIT_FOREIGN_EVENTS ||
           error_set(error, NOT_A_TRACE);
}

static enum refusal refusal_of(const struct import *import, const struct error *cause)
{
    if (strncmp(cause->text, NOT_A_TRACE, strlen(NOT_A_TRACE)) == 0)
        return REFUSAL_FOREIGN;
    return import->is_torch || import->is_rocprof ? REFUSAL_FAILED : REFUSAL_UNCLEAR;
}

static struct record_source *open_trace(struct unpacker *file, const char *path,
                                        struct import_outcome *outcome, struct error *error)
{
    struct import import = {.trace = trace_new()};
    struct document_reader reader = {.take = take, .context = &import};
    struct error cause = {""};
    bool read = document_read(&reader, file, &cause) && trace_finish(import.trace, &cause);
    rocprof_free(&import.rocprof);
    if (!read) {
        outcome->refusal = refusal_of(&import, &cause);
        trace_free(import.trace);
        error_set(error, "cannot read %s: %s", path, cause.text);
        return NULL;
    }
    if (reader.cut) {
        error_set(&cause,
                  "%s is cut off after %llu bytes of JSON; the events before that are read.", path,
                  (unsigned long long)reader.size);
        trace_warn(import.trace, cause.text);
    }
    outcome->label = trace_label(import.trace);
    struct record_source *source = trace_replay(import.trace);
    source->total_bytes = reader.size;
    source->closed = !reader.cut;
    return source;
}

const struct importer importer_json = {.recognises = recognises, .open = open_trace};
