/* What a trace holds, gathered in whatever order its file has it.
 *
 * An importer adds spans and fills in the things that they name. trace_finish() then joins calls to
 * their operations and puts all in order, and trace_replay() gives the records of a tape. */
#ifndef GPUTAPE_TIMELINE_IMPORT_TRACE_H
#define GPUTAPE_TIMELINE_IMPORT_TRACE_H

#include "format/definitions.h"
#include "format/dependency.h"
#include "format/source.h"
#include "timeline/import/sorter.h"
#include "timeline/job/label.h"

#include <string.h>

/* Texts are the ids of names. */
struct trace_property {
    uint32_t key, value;
    struct trace_property *next;
};

struct trace_attribute {
    uint32_t key, text;
    double number;
};

struct trace_process {
    uint32_t pid, rank_plus_one, host, command;
    enum api api;
    struct trace_property *properties;
    uint32_t serial;
    bool has_dependencies;
};

/* A thread, a device or a queue. */
struct trace_thing {
    enum field_type type;
    uint32_t index;
    struct trace_process *process;
    uint32_t device, context; /* of a queue */
    int64_t number;           /* the tid, the ordinal or the queue's number */
    uint32_t name;
    struct trace_property *properties;
};

struct trace {
    struct definitions definitions;
    struct arena arena;
    struct trace_process *process; /* the one being read */
    struct dictionary things_by_key, attributes_by_content;
    VECTOR(struct trace_thing *) things;
    VECTOR(const struct dictionary_entry *) attributes; /* each an array of trace_attribute */
    VECTOR(uint32_t) warnings;
    struct sorter by_link, by_time;

    const char *profiler;
    int64_t base_ns;   /* the wall clock when the file's times were 0 */
    uint64_t unusable; /* host events left out for their times */
    uint32_t span_count;
    uint64_t hash;
    int64_t first_ns; /* of the times other than 0 */
    int64_t last_ns;
    struct input_label label;
    bool starts_at_zero;   /* something does */
    int64_t most_early_ns; /* by which an operation starts before its launch */
};

struct trace *trace_new(void);
void trace_free(struct trace *trace);

void trace_begin_process(struct trace *trace);

/* Each finds a thing of the present process, or adds it. */
struct trace_thing *trace_thread(struct trace *trace, int64_t tid);
struct trace_thing *trace_device(struct trace *trace, int64_t ordinal);
struct trace_thing *trace_queue(struct trace *trace, int64_t ordinal, uint32_t context,
                                int64_t number);

uint32_t trace_name(struct trace *trace, const char *text, size_t length);
uint32_t trace_attributes(struct trace *trace, const struct trace_attribute *attributes,
                          size_t count);

/* The value is a name, and 0 sets nothing. */
void trace_set(struct trace *trace, struct trace_property **properties, const char *key,
               uint32_t value);
void trace_warn(struct trace *trace, const char *sentence);

/* Gives a span its times, or marks them as unusable if either is missing or out of range. */
void span_set_times(struct span *span, bool known, int64_t start_ns, int64_t end_ns);

/* Makes a span a call of CUDA, HIP or HSA, of the kind that its name tells. */
void span_set_call(struct span *span, const char *name);

void trace_add(struct trace *trace, struct span span);
void trace_add_wait(struct trace *trace, struct span wait); /* it takes its call's times */

bool trace_check_limits(const struct trace *trace, struct error *error);
bool trace_finish(struct trace *trace, struct error *error);

struct input_label trace_label(const struct trace *trace);

/* Takes over a finished trace. */
struct record_source *trace_replay(struct trace *trace);

#endif
