/* The profilers whose JSON we read. Each takes the items of its own lists in keys.def. */
#ifndef GPUTAPE_TIMELINE_IMPORTERS_JSON_DIALECTS_H
#define GPUTAPE_TIMELINE_IMPORTERS_JSON_DIALECTS_H

#include "timeline/import/trace.h"
#include "timeline/importers/json/value.h"

/* 0 for a value that is missing, an array or an object. */
static inline uint32_t name_of_value(struct trace *trace, const struct value *value)
{
    return value && value->type < VALUE_ARRAY ? trace_name(trace, value->text, value->size) : 0;
}

static inline void set_to_value(struct trace *trace, struct trace_property **properties,
                                const char *key, const struct value *value)
{
    trace_set(trace, properties, key, name_of_value(trace, value));
}

/* torch.profiler. Returns whether the event is one that this profiler writes. */
bool torch_take_event(struct trace *trace, const struct value *event);
void torch_take_document(struct trace *trace, const struct value *document);

/* rocprofv3. Its records name things by numbers that may be explained only later, so they wait
 * here until their process ends. A zeroed one is empty. */
struct rocprof {
    struct sorter waiting;
    struct dictionary details_by_content;
    VECTOR(const struct rocprof_details *) details;
    struct map symbols, messages;
    struct arena arena;
};

void rocprof_take_record(struct rocprof *rocprof, struct trace *trace, enum key list,
                         const struct value *record);
bool rocprof_take_process(struct rocprof *rocprof, struct trace *trace, const struct value *process,
                          struct error *error);
void rocprof_free(struct rocprof *rocprof);

#endif
