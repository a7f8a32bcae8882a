#include "timeline/import/trace.h"

#include "base/hash.h"
#include "base/macros.h"

#define LIMIT_TIME_NS (INT64_C(1) << 62)
#define TIMES_UNUSABLE INT64_MIN

struct trace *trace_new(void)
{
    struct trace *trace = NEW(struct trace);
    trace->label = (struct input_label)LABEL_UNKNOWN;
    trace->first_ns = INT64_MAX;
    VECTOR_PUSH(&trace->things, NULL);
    VECTOR_PUSH(&trace->attributes, NULL);
    trace_begin_process(trace);
    return trace;
}

void trace_free(struct trace *trace)
{
    sorter_free(&trace->by_link);
    sorter_free(&trace->by_time);
    VECTOR_FREE(&trace->things);
    VECTOR_FREE(&trace->attributes);
    VECTOR_FREE(&trace->warnings);
    dictionary_free(&trace->things_by_key);
    dictionary_free(&trace->attributes_by_content);
    definitions_free(&trace->definitions);
    arena_free(&trace->arena);
    free(trace);
}

void trace_begin_process(struct trace *trace)
{
    uint32_t serial = trace->process ? trace->process->serial + 1 : 1;
    trace->process = ARENA_NEW(&trace->arena, struct trace_process);
    trace->process->serial = serial;
}

static struct trace_thing *find_thing(struct trace *trace, struct trace_thing wanted)
{
    int64_t key[] = {trace->process->serial, wanted.type, wanted.device, wanted.context,
                     wanted.number};
    struct dictionary_entry *entry = dictionary_enter(&trace->things_by_key, key, sizeof key);
    if (!entry->value) {
        wanted.process = trace->process;
        wanted.index = (uint32_t)trace->things.count;
        entry->value = arena_copy(&trace->arena, &wanted, sizeof wanted);
        VECTOR_PUSH(&trace->things, entry->value);
    }
    return entry->value;
}

struct trace_thing *trace_thread(struct trace *trace, int64_t tid)
{
    return find_thing(trace, (struct trace_thing){.type = FIELD_THREAD, .number = tid});
}

struct trace_thing *trace_device(struct trace *trace, int64_t ordinal)
{
    return find_thing(trace, (struct trace_thing){.type = FIELD_DEVICE, .number = ordinal});
}

struct trace_thing *trace_queue(struct trace *trace, int64_t ordinal, uint32_t context,
                                int64_t number)
{
    return find_thing(trace, (struct trace_thing){.type = FIELD_QUEUE,
                                                  .device = trace_device(trace, ordinal)->index,
                                                  .context = context,
                                                  .number = number});
}

uint32_t trace_name(struct trace *trace, const char *text, size_t length)
{
    return definitions_name(&trace->definitions, text, length);
}

uint32_t trace_attributes(struct trace *trace, const struct trace_attribute *attributes,
                          size_t count)
{
    if (!count)
        return 0;
    if (trace->attributes.count == LIMIT_DEFINITIONS) {
        trace_warn(trace, "The trace has too many distinct shapes; later events have none.");
        return 0;
    }
    struct dictionary_entry *entry =
        dictionary_enter(&trace->attributes_by_content, attributes, count * sizeof *attributes);
    if (!entry->value) {
        entry->value = (void *)trace->attributes.count;
        VECTOR_PUSH(&trace->attributes, entry);
    }
    return (uint32_t)(uintptr_t)entry->value;
}

void trace_set(struct trace *trace, struct trace_property **properties, const char *key,
               uint32_t value)
{
    struct trace_property property = {.value = value, .next = *properties};
    if (property.value) {
        property.key = definitions_text(&trace->definitions, key);
        *properties = arena_copy(&trace->arena, &property, sizeof property);
    }
}

void trace_warn(struct trace *trace, const char *sentence)
{
    uint32_t text = definitions_text(&trace->definitions, sentence);
    VECTOR_EACH (warning, &trace->warnings)
        if (*warning == text)
            return;
    VECTOR_PUSH(&trace->warnings, text);
}

void span_set_times(struct span *span, bool known, int64_t start_ns, int64_t end_ns)
{
    bool usable =
        known && start_ns > -LIMIT_TIME_NS / 2 && start_ns <= end_ns && end_ns < LIMIT_TIME_NS;
    span->start_ns = usable ? start_ns : TIMES_UNUSABLE;
    span->end_ns = usable ? end_ns : TIMES_UNUSABLE;
}

void span_set_call(struct span *span, const char *name)
{
    /* The first that is part of the name holds. */
    static const struct {
        const char *part;
        enum call_kind kind;
        unsigned flags;
    } rules[] = {
        {"GraphLaunch", CALL_LAUNCH, CALL_GRAPH},
        {"LaunchKernel", CALL_LAUNCH, 0},
        {"LaunchCooperativeKernel", CALL_LAUNCH, 0},
        {"Synchronize", CALL_WAIT, 0},
        {"StreamWaitEvent", CALL_QUEUE_WAIT, 0},
        {"EventRecord", CALL_LAUNCH, SPAN_ONLY_IF_LAUNCH | SPAN_SETS_EVENT},
        {"BeginCapture", CALL_COMPILE, SPAN_BEGINS_CAPTURE},
        {"EndCapture", CALL_COMPILE, SPAN_ENDS_CAPTURE},
        {"GraphInstantiate", CALL_COMPILE, 0},
        {"ModuleLoad", CALL_COMPILE, 0},
        {"LibraryLoad", CALL_COMPILE, 0},
        {"Malloc", CALL_ALLOCATE, 0},
        {"HostAlloc", CALL_ALLOCATE, 0},
        {"MemAlloc", CALL_ALLOCATE, 0},
        {"MemCreate", CALL_ALLOCATE, 0},
        {"Free", CALL_FREE, 0},
        {"MemRelease", CALL_FREE, 0},
        {"Async", CALL_LAUNCH, SPAN_ONLY_IF_LAUNCH},
        {"Memcpy", CALL_LAUNCH, SPAN_ONLY_IF_LAUNCH | CALL_BLOCKING},
        {"", CALL_LAUNCH, SPAN_ONLY_IF_LAUNCH},
    };
    size_t rule = 0;
    while (!strstr(name, rules[rule].part))
        rule++;
    span->type = SPAN_CALL;
    span->kind = rules[rule].kind;
    span->flags = rules[rule].flags;
}

static void add_by_time(struct trace *trace, struct span span, int64_t order)
{
    span.order = order;
    if (span.type != SPAN_CALL || span.amount || !(span.flags & SPAN_ONLY_IF_LAUNCH) ||
        span.flags & SPAN_SETS_EVENT)
        sorter_add(&trace->by_time, &span);
}

/* Correlation ids count up in each process, and never get this far. */
static void add_by_link(struct trace *trace, struct span span)
{
    span.order = (int64_t)(span.link ^ (uint64_t)trace->process->serial << 48);
    sorter_add(&trace->by_link, &span);
}

void trace_add_wait(struct trace *trace, struct span wait)
{
    wait.type = SPAN_WAIT;
    wait.position = trace->span_count++;
    if (wait.link)
        add_by_link(trace, wait);
}

void trace_add(struct trace *trace, struct span span)
{
    span.position = trace->span_count++;
    trace->hash += hash_mix(hash_mix(span.link, (uint64_t)span.start_ns), (uint64_t)span.end_ns);
    if (span.start_ns == TIMES_UNUSABLE && span.type != SPAN_OPERATION) {
        trace->unusable++;
        return;
    }
    trace->last_ns = GREATER(trace->last_ns, span.end_ns);
    if (span.start_ns == 0)
        trace->starts_at_zero = true;
    else if (span.start_ns != TIMES_UNUSABLE)
        trace->first_ns = LESSER(trace->first_ns, span.start_ns);
    /* In a tape, an operation that begins and ends at 0 has no times. */
    if (span.type == SPAN_OPERATION && span.end_ns == trace->first_ns)
        trace->first_ns--;

    if (span.type == SPAN_OPERATION || (span.type == SPAN_CALL && span.link))
        add_by_link(trace, span);
    else
        add_by_time(trace, span, span.start_ns);
}

/* An operation goes right after its launch's beginning, as a tape's reader needs. */
static void add_operation(struct trace *trace, struct span operation, struct span *launch)
{
    bool at_false_zero = operation.start_ns == 0 && !trace->starts_at_zero;
    if (operation.start_ns == TIMES_UNUSABLE || at_false_zero) {
        operation.flags |= OPERATION_INVALID;
        operation.start_ns = operation.end_ns = launch ? launch->start_ns : trace->first_ns;
    }
    if (!launch) {
        operation.link = 0;
        add_by_time(trace, operation, operation.start_ns);
        return;
    }
    launch->place = !launch->amount++ || launch->place == operation.place ? operation.place : 0;
    operation.thread = launch->thread;
    operation.flags |= launch->flags & CALL_GRAPH ? OPERATION_REPLAYED : 0;
    trace->most_early_ns = GREATER(trace->most_early_ns, launch->start_ns - operation.start_ns);
    add_by_time(trace, operation, launch->start_ns);
}

/* A query of an event has such a span too, but is no wait. A wait for a whole queue needs only that
 * queue. */
static void add_wait(struct trace *trace, struct span wait, struct span *call)
{
    if (call->kind != CALL_WAIT && call->kind != CALL_QUEUE_WAIT)
        return;
    call->place = wait.place;
    wait.thread = call->thread;
    wait.start_ns = call->start_ns;
    wait.end_ns = call->end_ns;
    if (call->kind == CALL_QUEUE_WAIT ? wait.place : !wait.place)
        add_by_time(trace, wait, call->start_ns);
}

/* Of the calls that share an id, the one that ends last comes first, and is the launch. */
static void join(struct trace *trace)
{
    sorter_sort(&trace->by_link);
    for (const struct span *span = sorter_next(&trace->by_link); span;) {
        struct span first = *span;
        bool has_call = first.type == SPAN_CALL;
        for (; span && span->order == first.order; span = sorter_next(&trace->by_link))
            if (span->type == SPAN_OPERATION)
                add_operation(trace, *span, has_call ? &first : NULL);
            else if (span->type == SPAN_WAIT && has_call)
                add_wait(trace, *span, &first);
        if (has_call)
            add_by_time(trace, first, first.start_ns);
    }
}

bool trace_check_limits(const struct trace *trace, struct error *error)
{
    return !trace->definitions.refused ||
           error_set(error, "it has more than the limit of a million distinct names, or of eight "
                            "million names, frames and kernel variants together");
}

bool trace_finish(struct trace *trace, struct error *error)
{
    /* Profilers write 0 for a time that they lack, but a trace may also count from 0. */
    if (trace->first_ns == INT64_MAX)
        trace->first_ns = 0;
    trace->starts_at_zero &= trace->first_ns < 60 * SECOND_NS;
    if (trace->starts_at_zero)
        trace->first_ns = LESSER(trace->first_ns, 0);
    if (trace->base_ns < 0 || trace->base_ns >= LIMIT_TIME_NS)
        return error_set(error, "its baseTimeNanoseconds is no time");
    join(trace);
    if (!sorter_check(&trace->by_link, error))
        return false;
    sorter_free(&trace->by_link);
    sorter_sort(&trace->by_time);
    return trace_check_limits(trace, error) && sorter_check(&trace->by_time, error);
}

struct input_label trace_label(const struct trace *trace)
{
    struct input_label label = trace->label;
    label.imported = true;
    label.pid = trace->process->pid;
    label.lowest_rank = label.highest_rank = (long)trace->process->rank_plus_one - 1;
    label.length_ns = GREATER(trace->last_ns - trace->first_ns, 0);
    return label;
}
