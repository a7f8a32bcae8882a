#include "timeline/joiner.h"

#include "timeline/clocks.h"
#include "timeline/redaction.h"

#include <string.h>

/* A thread can be put aside between reading the clock and appending its record. */
#define SLACK_NS (20 * MILLISECOND_NS)
#define PATIENCE_NS (30 * SECOND_NS)

enum { MAX_NOTES = 256 };

static void *as_value(uint32_t id)
{
    return (void *)((uintptr_t)id + 1);
}

void joiner_init(struct joiner *joiner, struct instances *instances)
{
    *joiner = (struct joiner){
        .instances = instances,
        .patience_ns = PATIENCE_NS,
        .drained_ns = LONG_AGO_NS,
        .latest_ns = LONG_AGO_NS,
    };
}

static struct process_state *process_of(struct joiner *joiner, uint32_t id)
{
    struct process_state *process = map_get(&joiner->processes_by_id, id);
    if (!process) {
        process = NEW(struct process_state);
        process->id = id;
        for (size_t api = 0; api < API_COUNT; api++)
            process->watermark_ns[api] = LONG_AGO_NS;
        map_put(&joiner->processes_by_id, id, process);
        list_append(&joiner->processes, &process->link);
    }
    return process;
}

struct thread_state *joiner_thread(struct joiner *joiner, uint32_t id)
{
    if (LIKELY(joiner->last_thread && joiner->last_thread->id == id))
        return joiner->last_thread;
    struct thread_state *thread = map_get(&joiner->threads_by_id, id);
    if (!thread) {
        uintptr_t owner = (uintptr_t)map_get(&joiner->owners, id);
        struct thread_entry *entry = bindings_get(joiner->bindings, FIELD_THREAD, id);
        if (!owner || (joiner->stage && !entry))
            return NULL;
        thread = NEW(struct thread_state);
        thread->id = id;
        thread->process = process_of(joiner, (uint32_t)(owner - 1));
        thread->entry = entry;
        thread->last_ns = entry && entry->has_ended ? entry->ended_ns : LONG_AGO_NS;
        thread->due_ns = INT64_MAX;
        map_put(&joiner->threads_by_id, id, thread);
        list_append(&thread->process->threads, &thread->link);
    }
    return joiner->last_thread = thread;
}

uint32_t joiner_process_of(const struct joiner *joiner, uint32_t thread)
{
    return (uint32_t)((uintptr_t)map_get(&joiner->owners, thread) - 1);
}

static void define_clock(struct joiner *joiner, const struct clock_record *record)
{
    if (map_get(&joiner->clocks, record->id))
        return;
    struct device_clock *clock = NEW(struct device_clock);
    device_clock_init(clock, record);
    map_put(&joiner->clocks, record->id, clock);
    struct process_state *process = process_of(joiner, record->process);
    VECTOR_PUSH(&process->clocks, record->id);
}

void joiner_define(struct joiner *joiner, const struct record *definition)
{
    uint32_t id = RECORD_AS(definition, definition)->id;
    if (!id || id > LIMIT_DEFINITIONS)
        return;
    if (joiner->bindings)
        bindings_define(joiner->bindings, definition);
    if (definition->kind == RECORD_thread) {
        map_put(&joiner->owners, id, as_value(RECORD_AS(thread, definition)->process));
    } else if (definition->kind == RECORD_clock) {
        define_clock(joiner, RECORD_AS(clock, definition));
    } else if (definition->kind == RECORD_device) {
        uint32_t api = RECORD_AS(device, definition)->api;
        *VECTOR_AT(&joiner->apis, id) = api < API_COUNT ? api : API_NONE;
    } else if (definition->kind == RECORD_queue) {
        uint32_t device = RECORD_AS(queue, definition)->device;
        uint8_t api = device < joiner->apis.count ? joiner->apis.items[device] : API_NONE;
        *VECTOR_AT(&joiner->apis, id) = api;
    }
}

static inline void reach(struct joiner *joiner, struct thread_state *thread, int64_t time)
{
    int64_t time_ns = joiner_time(joiner, time);
    if (UNLIKELY(thread->due_ns <= time_ns))
        scopes_end_due(joiner, thread, time_ns);
    thread->last_ns = GREATER(thread->last_ns, time_ns);
    joiner->latest_ns = GREATER(joiner->latest_ns, time_ns);
}

static void end_thread(struct joiner *joiner, struct thread_state *thread)
{
    calls_abandon(joiner, thread, 1);
    scopes_abandon(joiner, thread);
    attributes_release(joiner->instances, thread->operation_attributes);
    if (thread->entry) {
        thread->entry->has_ended = true;
        thread->entry->ended_ns = thread->last_ns;
    }
    map_remove(&joiner->threads_by_id, thread->id);
    list_remove(&thread->process->threads, &thread->link);
    joiner->last_thread = NULL;
    free(thread);
}

static void end_process(struct joiner *joiner, struct process_state *process, int64_t time_ns,
                        bool cut)
{
    LIST_EACH (struct thread_state, thread, &process->threads) {
        scopes_end_due(joiner, thread, time_ns);
        thread->last_ns = GREATER(thread->last_ns, time_ns);
        end_thread(joiner, thread);
    }
    launches_retire(joiner, process, cut);
    graphs_forget(joiner, process);
    scopes_forget_early_ends(joiner, process, true);
    VECTOR_EACH (id, &process->clocks) {
        struct device_clock *clock = map_remove(&joiner->clocks, *id);
        VECTOR_FREE(&clock->pairs);
        free(clock);
    }
    for (size_t api = 0; api < API_COUNT; api++)
        map_free(&process->launches[api]);
    map_free(&process->ranges);
    map_free(&process->properties);
    VECTOR_FREE(&process->clocks);
    map_remove(&joiner->processes_by_id, process->id);
    list_remove(&joiner->processes, &process->link);
    free(process);
}

static void take_drained(struct joiner *joiner, int64_t time_ns)
{
    joiner->drained_ns = GREATER(joiner->drained_ns, time_ns);
    joiner->latest_ns = GREATER(joiner->latest_ns, time_ns);
    launches_age(joiner);
    graphs_age(joiner);
    if (!joiner->due_ranges)
        return;
    LIST_EACH (struct process_state, process, &joiner->processes) {
        scopes_forget_early_ends(joiner, process, false);
        LIST_EACH (struct thread_state, thread, &process->threads)
            scopes_end_due(joiner, thread, time_ns);
    }
}

static void take_property(struct joiner *joiner, struct thread_state *thread,
                          const struct property_record *record)
{
    if (!joiner->stage) {
        struct map *kept = thread ? &thread->process->properties : &joiner->tape_values;
        map_put(kept, (uint64_t)record->subject << 32 | record->key, as_value(record->value));
        return;
    }
    struct property **properties = record->subject
                                       ? bindings_properties(joiner->bindings, record->subject)
                                       : joiner->tape_properties;
    /* One with no key only has its subject defined at that point. */
    if (properties && record->key)
        catalog_set_property(&joiner->stage->catalog, properties,
                             bindings_name(joiner->bindings, record->key),
                             bindings_name(joiner->bindings, record->value));
}

static struct call_instance *take_attribute(struct joiner *joiner, struct thread_state *thread,
                                            const struct attribute_record *record)
{
    struct call_instance *call = NULL;
    struct attribute **attributes = NULL;
    if (record->target == ATTRIBUTE_OF_SCOPE && thread_scope(thread))
        attributes = &thread_scope(thread)->attributes;
    else if (record->target == ATTRIBUTE_OF_CALL && (call = calls_innermost(thread)))
        attributes = &call->call.attributes;
    else if (record->target == ATTRIBUTE_OF_OPERATION)
        attributes = &thread->operation_attributes;

    if (!record->key && record->target == ATTRIBUTE_OF_OPERATION) {
        attributes_release(joiner->instances, *attributes);
        *attributes = NULL;
        return NULL;
    }
    struct attribute_instance attribute = {
        {.key = bindings_name(joiner->bindings, record->key),
         .text = record->text ? bindings_name(joiner->bindings, record->text) : NULL,
         .number = record->number},
        record->key,
        record->text,
    };
    if (attributes && !attributes_set(joiner->instances, attributes, &attribute))
        joiner_count(joiner, "attributes past the limit", true);
    return call;
}

static void take_pair(struct joiner *joiner, const struct clock_pair_record *record)
{
    struct device_clock *clock = map_get(&joiner->clocks, record->clock);
    struct clock_pair_record shifted = *record;
    shifted.time = joiner_time(joiner, record->time);
    joiner->latest_ns = GREATER(joiner->latest_ns, shifted.time);
    if (clock)
        device_clock_add_pair(clock, &shifted);
}

static void stage_moment(struct joiner *joiner, struct thread_state *thread,
                         const struct record *record)
{
    const struct field_layout *time = record_field_of_type(record->kind, FIELD_TIME);
    if (!joiner->stage || !time)
        return;
    struct moment *moment = memory_zeroed(1, sizeof *moment + record_size(record));
    struct record *copy = memcpy(moment->record, record, record_size(record));
    const struct record_layout *layout = record_layout(record->kind);
    for (const struct field_layout *field = layout->fields;
         field < layout->fields + layout->field_count; field++) {
        uint64_t value = field_get(record, field);
        if (field->type == FIELD_TIME)
            field_set(copy, field, (uint64_t)joiner_time(joiner, (int64_t)value));
        else if (field_is_reference(field->type))
            field_set(copy, field, bindings_index(joiner->bindings, field->type, (uint32_t)value));
    }
    if (!redact_moment(&joiner->stage->catalog, copy)) {
        free(moment);
        return;
    }
    int64_t time_ns = (int64_t)field_get(copy, time);
    joiner->latest_ns = GREATER(joiner->latest_ns, time_ns);
    moment->input = joiner->bindings->input;
    if (thread) {
        moment->thread = &thread->entry->thread;
        moment->scope = scope_hold(thread_scope(thread));
    }
    stage_add(joiner->stage, thread ? &thread->entry->lane : &joiner->stage->stray, EVENT_MOMENT,
              time_ns, moment);
}

/* Records that need no thread. */
static void take_general(struct joiner *joiner, struct thread_state *thread,
                         const struct record *record)
{
    if (record->kind == RECORD_drained) {
        take_drained(joiner, joiner_time(joiner, RECORD_AS(drained, record)->time));
    } else if (record->kind == RECORD_property) {
        take_property(joiner, thread, RECORD_AS(property, record));
    } else if (record->kind == RECORD_clock_pair) {
        take_pair(joiner, RECORD_AS(clock_pair, record));
    } else if (record->kind == RECORD_note) {
        const struct note_record *note = RECORD_AS(note, record);
        if (joiner->stage)
            stage_note(joiner->stage, note->level, bindings_name(joiner->bindings, note->text));
        else if (joiner->notes.count < MAX_NOTES)
            map_put(&joiner->notes, note->text, as_value(note->level));
    } else if (record->kind == RECORD_tally) {
        const struct tally_record *tally = RECORD_AS(tally, record);
        if (joiner->stage)
            stage_tally(joiner->stage, bindings_name(joiner->bindings, tally->name), tally->count,
                        tally->lost);
    } else if (record->kind == RECORD_process_end) {
        /* One that never recorded anything. */
        if (joiner->stage)
            joiner->stage->health.outlived += RECORD_AS(process_end, record)->outlived != 0;
    } else if (!thread && record->kind > RECORD_drained && record->kind < RECORD_memory) {
        joiner_count(joiner, "records whose thread was lost", true);
    } else {
        stage_moment(joiner, thread, record);
    }
}

static void take_watermark(struct joiner *joiner, struct process_state *process,
                           const struct watermark_record *record)
{
    if (record->api < API_COUNT)
        process->watermark_ns[record->api] = joiner_time(joiner, record->time);
}

static void take_process_end(struct joiner *joiner, struct process_state *process,
                             const struct process_end_record *record)
{
    int64_t time_ns = joiner_time(joiner, record->time);
    joiner->latest_ns = GREATER(joiner->latest_ns, time_ns);
    if (joiner->stage)
        joiner->stage->health.outlived += record->outlived != 0;
    struct process *ended = bindings_get(joiner->bindings, FIELD_PROCESS, process->id);
    if (ended && !record->outlived)
        ended->ended_ns = time_ns;
    end_process(joiner, process, time_ns, false);
}

struct call_instance *joiner_take(struct joiner *joiner, uint32_t thread_id,
                                  const struct record *record)
{
    struct thread_state *thread = thread_id ? joiner_thread(joiner, thread_id) : NULL;
    switch (thread ? record->kind : 0) {
    case RECORD_scope_begin: {
        const struct scope_begin_record *begin = RECORD_AS(scope_begin, record);
        reach(joiner, thread, begin->time);
        scopes_begin(joiner, thread, GREATER(begin->depth, 1), 0, begin->name, begin->kind);
        return NULL;
    }
    case RECORD_scope_end:
        reach(joiner, thread, RECORD_AS(scope_end, record)->time);
        scopes_end(joiner, thread, GREATER(RECORD_AS(scope_end, record)->depth, 1));
        return NULL;
    case RECORD_call_begin:
        if (LIKELY(!joiner->restating))
            reach(joiner, thread, RECORD_AS(call_begin, record)->time);
        return calls_begin(joiner, thread, RECORD_AS(call_begin, record));
    case RECORD_call_end:
        if (LIKELY(!joiner->restating))
            reach(joiner, thread, RECORD_AS(call_end, record)->time);
        return calls_end(joiner, thread, RECORD_AS(call_end, record));
    case RECORD_operation:
        return operations_join(joiner, thread, RECORD_AS(operation, record));
    case RECORD_pending:
        return operations_pending(joiner, thread, RECORD_AS(pending, record));
    case RECORD_attribute:
        return take_attribute(joiner, thread, RECORD_AS(attribute, record));
    case RECORD_range_begin: {
        const struct range_begin_record *begin = RECORD_AS(range_begin, record);
        reach(joiner, thread, begin->time);
        scopes_begin(joiner, thread, 0, begin->range, begin->name, begin->kind);
        return NULL;
    }
    case RECORD_range_end:
        scopes_end_range(joiner, thread, RECORD_AS(range_end, record)->range,
                         joiner_time(joiner, RECORD_AS(range_end, record)->time));
        return NULL;
    case RECORD_adopt:
        scopes_adopt(joiner, thread, RECORD_AS(adopt, record));
        return NULL;
    case RECORD_graph_node:
    case RECORD_graph_link:
    case RECORD_graph_end:
    case RECORD_planned_node:
        if (record->kind == RECORD_graph_node && thread->due_ns != INT64_MAX)
            reach(joiner, thread, RECORD_AS(graph_node, record)->time);
        graphs_take(joiner, thread, record);
        return NULL;
    case RECORD_watermark:
        take_watermark(joiner, thread->process, RECORD_AS(watermark, record));
        return NULL;
    case RECORD_thread_end:
        reach(joiner, thread, RECORD_AS(thread_end, record)->time);
        end_thread(joiner, thread);
        return NULL;
    case RECORD_process_end:
        take_process_end(joiner, thread->process, RECORD_AS(process_end, record));
        return NULL;
    default:
        take_general(joiner, thread, record);
        return NULL;
    }
}

int64_t joiner_horizon_ns(const struct joiner *joiner)
{
    const struct link *oldest = joiner->awaited.first;
    int64_t floor_ns =
        oldest ? CONTAINER_OF(oldest, struct call_instance, link)->floor_ns : joiner->drained_ns;
    return floor_ns - SLACK_NS;
}

void joiner_finish(struct joiner *joiner, bool cut)
{
    LIST_EACH (struct process_state, process, &joiner->processes)
        end_process(joiner, process, joiner->latest_ns, cut);
    call_release(joiner->instances, (const struct call *)joiner->last_call);
    joiner->last_call = NULL;
    struct map *maps[] = {&joiner->processes_by_id, &joiner->threads_by_id, &joiner->owners,
                          &joiner->clocks,          &joiner->notes,         &joiner->tape_values};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    VECTOR_FREE(&joiner->apis);
}
