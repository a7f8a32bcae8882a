/* Columns are public: add to them, and never rename or remove one. docs/export.md lists them. */
#include "export/relations.h"

#include "analysis/counters/meanings.h"
#include "analysis/doubts.h"
#include "export/row_maker.h"

#define RELATION(name, source)                                                                     \
    (&(const struct relation){#name, name##_columns, COUNT_OF(name##_columns),                     \
                              .source = name##_row})

static void put_thread(struct row_maker *maker, const struct process *process,
                       const struct thread *thread)
{
    put_process(maker, process);
    put_integer_if(maker, thread != NULL, thread ? (int64_t)thread->tid : 0);
}

/* The innermost that has a row in `scopes`: copies and borrowed scopes have none. */
static void put_scope_id(struct row_maker *maker, const struct scope *scope)
{
    while (scope && !scope->thread)
        scope = scope->parent;
    put_integer_if(maker, scope != NULL, scope ? (int64_t)scope->id : 0);
}

static void put_place(struct row_maker *maker, const struct scope *scope, const struct stack *stack)
{
    put_text(maker, texts_scope(&maker->texts, scope));
    put_text(maker, texts_stack(&maker->texts, stack));
}

static void put_memory_kind(struct row_maker *maker, enum memory_kind kind)
{
    put_word(maker, kind == MEMORY_UNKNOWN ? "" : memory_kind_name(kind));
}

/* clang-format off */
static const struct column operations_columns[] = {
    INTEGER_COLUMN(id), INTEGER_COLUMN(parent_id), INTEGER_COLUMN(launch_id),
    TEXT_COLUMN(kind), TEXT_COLUMN(name), TEXT_COLUMN(api), PROCESS_COLUMNS, INTEGER_COLUMN(tid),
    INTEGER_COLUMN(device), INTEGER_COLUMN(queue),
    INTEGER_COLUMN(launch_ns), INTEGER_COLUMN(start_ns), INTEGER_COLUMN(end_ns),
    INTEGER_COLUMN(bytes), TEXT_COLUMN(scope), TEXT_COLUMN(stack),
    INTEGER_COLUMN(duration_ns), TEXT_COLUMN(flags),
    INTEGER_COLUMN(queue_id), INTEGER_COLUMN(scope_id),
    INTEGER_COLUMN(grid_x), INTEGER_COLUMN(grid_y), INTEGER_COLUMN(grid_z),
    INTEGER_COLUMN(block_x), INTEGER_COLUMN(block_y), INTEGER_COLUMN(block_z),
    INTEGER_COLUMN(registers), INTEGER_COLUMN(shared_bytes), INTEGER_COLUMN(local_bytes),
    TEXT_COLUMN(source), TEXT_COLUMN(destination), TEXT_COLUMN(attributes),
    INTEGER_COLUMN(error_ns),
};
/* clang-format on */

static void put_work_details(struct row_maker *maker, const struct work *work)
{
    for (size_t axis = 0; axis < COUNT_OF(work->grid); axis++)
        put_unless_zero(maker, work->grid[axis]);
    for (size_t axis = 0; axis < COUNT_OF(work->block); axis++)
        put_unless_zero(maker, work->block[axis]);
    put_unless_zero(maker, work->registers);
    put_integer_if(maker, work->kind == OPERATION_KERNEL, work->shared_bytes);
    put_integer_if(maker, work->kind == OPERATION_KERNEL, work->local_bytes);
    put_memory_kind(maker, work->source);
    put_memory_kind(maker, work->destination);
}

static bool operations_row(struct row_maker *maker, const struct event *event)
{
    if (event->kind != EVENT_OPERATION)
        return false;
    const struct operation *operation = event->operation;
    const struct call *launch = operation->launch;
    const struct queue *queue = operation->queue;
    enum operation_kind kind = operation->work->kind;
    put_integer(maker, (int64_t)operation->id);
    put_unless_zero(maker, operation->parent ? operation->parent->id : 0);
    put_unless_zero(maker, launch ? launch->launch_id : 0);
    put_word(maker, operation_kind_name(kind));
    put_name(maker, operation->work->name);
    put_word(maker, api_name(queue->api));
    put_thread(maker, queue->process, launch ? launch->thread : NULL);
    put_device(maker, queue->device);
    put_integer(maker, (int64_t)queue->number);
    put_time(maker, launch ? launch->start_ns : TIME_UNKNOWN);
    put_time(maker, operation->start_ns);
    put_time(maker, operation->end_ns);
    put_integer_if(maker, operation->bytes || kind == OPERATION_COPY || kind == OPERATION_FILL,
                   (int64_t)operation->bytes);
    put_place(maker, operation->scope, operation->stack);
    put_integer_if(maker, !(operation->flags & OPERATION_INVALID),
                   operation_duration_ns(operation));
    put_text(maker, texts_operation_flags(&maker->texts, operation->flags));
    put_integer(maker, queue->index);
    put_scope_id(maker, operation->scope);
    put_work_details(maker, operation->work);
    put_attributes(maker, operation->attributes);
    put_unless_zero(maker, operation->error_ns);
    return true;
}

static const struct column calls_columns[] = {
    INTEGER_COLUMN(launch_id), TEXT_COLUMN(kind),       TEXT_COLUMN(name),
    TEXT_COLUMN(api),          PROCESS_COLUMNS,         INTEGER_COLUMN(tid),
    INTEGER_COLUMN(queue_id),  INTERVAL_COLUMNS,        INTEGER_COLUMN(depth),
    TEXT_COLUMN(flags),        TEXT_COLUMN(scope),      TEXT_COLUMN(stack),
    INTEGER_COLUMN(scope_id),  TEXT_COLUMN(attributes),
};

static bool calls_row(struct row_maker *maker, const struct event *event)
{
    if (event->kind != EVENT_CALL)
        return false;
    const struct call *call = event->call;
    put_unless_zero(maker, call->launch_id);
    put_word(maker, call_kind_name(call->kind));
    put_name(maker, call->name);
    put_word(maker, api_name(call->api));
    put_thread(maker, event->process, call->thread);
    put_unless_zero(maker, call->queue ? call->queue->index : 0);
    put_interval(maker, call->start_ns, call->end_ns);
    put_integer(maker, call->depth);
    put_text(maker, texts_call_flags(&maker->texts, call->flags));
    put_place(maker, call->scope, call->stack);
    put_scope_id(maker, call->scope);
    put_attributes(maker, call->attributes);
    return true;
}

static const struct column scopes_columns[] = {
    INTEGER_COLUMN(id), INTEGER_COLUMN(parent_id), TEXT_COLUMN(kind),
    TEXT_COLUMN(name),  PROCESS_COLUMNS,           INTEGER_COLUMN(tid),
    INTERVAL_COLUMNS,   INTEGER_COLUMN(depth),     BOOLEAN_COLUMN(left_open),
    TEXT_COLUMN(path),  TEXT_COLUMN(attributes),
};

static bool scopes_row(struct row_maker *maker, const struct event *event)
{
    if (event->kind != EVENT_SCOPE_END)
        return false;
    const struct scope *scope = event->scope;
    put_integer(maker, (int64_t)scope->id);
    put_scope_id(maker, scope->parent);
    put_word(maker, scope_kind_name(scope->kind));
    put_name(maker, scope->name);
    put_thread(maker, event->process, scope->thread);
    put_interval(maker, scope->begin_ns, scope->end_ns);
    put_integer(maker, scope->depth);
    put_integer(maker, scope->left_open);
    put_text(maker, texts_scope(&maker->texts, scope));
    put_attributes(maker, scope->attributes);
    return true;
}

#define MOMENT_COLUMNS INTEGER_COLUMN(time_ns), PROCESS_COLUMNS, INTEGER_COLUMN(tid)

/* Begins the row, if the event is a moment of this kind. */
static bool put_moment(struct row_maker *maker, const struct event *event, enum record_kind kind)
{
    if (event->kind != EVENT_MOMENT || event->record->kind != kind)
        return false;
    put_time(maker, (int64_t)field_get(event->record, record_field_of_type(kind, FIELD_TIME)));
    put_thread(maker, event->process, event->thread);
    return true;
}

static const struct column memory_columns[] = {
    MOMENT_COLUMNS,          INTEGER_COLUMN(device), TEXT_COLUMN(action), TEXT_COLUMN(kind),
    INTEGER_COLUMN(address), INTEGER_COLUMN(bytes),  TEXT_COLUMN(scope),  TEXT_COLUMN(stack),
};

static bool memory_row(struct row_maker *maker, const struct event *event)
{
    static const char *const actions[] = {"allocate", "free", "failed"};
    if (!put_moment(maker, event, RECORD_memory))
        return false;
    const struct memory_record *memory = RECORD_AS(memory, event->record);
    put_device(maker, timeline_device(maker->timeline, memory->device));
    put_word(maker, memory->action < COUNT_OF(actions) ? actions[memory->action] : "unknown");
    put_memory_kind(maker, memory->kind);
    put_unless_zero(maker, memory->address);
    put_unless_zero(maker, memory->bytes);
    put_place(maker, event->scope, timeline_stack(maker->timeline, memory->stack));
    return true;
}

static const struct column marks_columns[] = {MOMENT_COLUMNS, TEXT_COLUMN(kind), TEXT_COLUMN(name),
                                              TEXT_COLUMN(scope)};

static bool marks_row(struct row_maker *maker, const struct event *event)
{
    if (put_moment(maker, event, RECORD_mark))
        put_word(maker, "mark");
    else if (put_moment(maker, event, RECORD_present))
        put_word(maker, "present");
    else if (put_moment(maker, event, RECORD_gap))
        put_word(maker, RECORD_AS(gap, event->record)->closes ? "gap_end" : "gap_begin");
    else
        return false;
    uint64_t name = field_get(event->record, record_field_of_type(event->record->kind, FIELD_NAME));
    put_name(maker, timeline_name(maker->timeline, (uint32_t)name));
    put_text(maker, texts_scope(&maker->texts, event->scope));
    return true;
}

static const struct column plots_columns[] = {
    MOMENT_COLUMNS,     INTEGER_COLUMN(device), TEXT_COLUMN(name),
    REAL_COLUMN(value), TEXT_COLUMN(unit),
};

static bool plots_row(struct row_maker *maker, const struct event *event)
{
    if (!put_moment(maker, event, RECORD_plot))
        return false;
    const struct plot_record *plot = RECORD_AS(plot, event->record);
    put_device(maker, timeline_device(maker->timeline, plot->device));
    put_name(maker, timeline_name(maker->timeline, plot->name));
    put_real(maker, plot->value);
    put_name(maker, timeline_name(maker->timeline, plot->unit));
    return true;
}

static const struct column counter_samples_columns[] = {
    INTEGER_COLUMN(device),
    INTERVAL_COLUMNS,
    TEXT_COLUMN(counters),
};

static bool counter_samples_row(struct row_maker *maker, const struct event *event)
{
    if (event->kind != EVENT_MOMENT || event->record->kind != RECORD_counter_sample)
        return false;
    const struct counter_sample_record *sample = RECORD_AS(counter_sample, event->record);
    struct counter_names *names =
        counter_names_split(timeline_name(maker->timeline, sample->names));
    double values[COUNTER_SAMPLE_VALUES];
    int64_t end_ns = GREATER(sample->time, INT64_MIN / 2);
    counter_sample_get(sample, values);
    put_device(maker, timeline_device(maker->timeline, sample->device));
    put_interval(maker, end_ns - sample->duration_ns, end_ns);
    struct json_writer *json = row_maker_json(maker);
    json_begin_object(json);
    for (size_t i = 0; i < names->count; i++)
        json_real(json_key(json, names->names[i]), values[i]);
    json_end_object(json);
    put_json(maker);
    free(names);
    return true;
}

static const struct column pc_samples_columns[] = {
    MOMENT_COLUMNS,       INTEGER_COLUMN(device),  TEXT_COLUMN(symbol),
    TEXT_COLUMN(code),    INTEGER_COLUMN(address), TEXT_COLUMN(file),
    INTEGER_COLUMN(line), TEXT_COLUMN(stall),      INTEGER_COLUMN(count),
};

static bool pc_samples_row(struct row_maker *maker, const struct event *event)
{
    if (!put_moment(maker, event, RECORD_pc_sample))
        return false;
    const struct pc_sample_record *sample = RECORD_AS(pc_sample, event->record);
    const struct frame *line = timeline_frame(maker->timeline, sample->line);
    put_device(maker, timeline_device(maker->timeline, sample->device));
    put_name(maker, timeline_name(maker->timeline, sample->function));
    put_name(maker, timeline_name(maker->timeline, sample->code));
    put_integer(maker, (int64_t)sample->offset);
    put_name(maker, line ? line->file : NULL);
    put_unless_zero(maker, line ? line->line : 0);
    put_name(maker, timeline_name(maker->timeline, sample->stall));
    put_integer(maker, sample->count);
    return true;
}

static const struct column devices_columns[] = {
    INTEGER_COLUMN(id), TEXT_COLUMN(host), INTEGER_COLUMN(ordinal),
    TEXT_COLUMN(name),  TEXT_COLUMN(uuid), TEXT_COLUMN(properties),
};

static bool devices_row(struct row_maker *maker, uint32_t position)
{
    if (position >= timeline_count(maker->timeline, FIELD_DEVICE))
        return false;
    const struct device *device = timeline_device(maker->timeline, position + 1);
    put_device(maker, device);
    put_name(maker, device->host);
    put_integer(maker, device->ordinal);
    put_name(maker, device->name);
    put_name(maker, device->uuid);
    put_properties(maker, device->properties);
    return true;
}

static const struct column queues_columns[] = {
    INTEGER_COLUMN(id),      PROCESS_COLUMNS,        INTEGER_COLUMN(device), TEXT_COLUMN(api),
    INTEGER_COLUMN(context), INTEGER_COLUMN(number), TEXT_COLUMN(name),
};

static bool queues_row(struct row_maker *maker, uint32_t position)
{
    if (position >= timeline_count(maker->timeline, FIELD_QUEUE))
        return false;
    const struct queue *queue = timeline_queue(maker->timeline, position + 1);
    put_integer(maker, queue->index);
    put_process(maker, queue->process);
    put_device(maker, queue->device);
    put_word(maker, api_name(queue->api));
    put_integer(maker, queue->context);
    put_integer(maker, (int64_t)queue->number);
    put_name(maker, property_find(queue->properties, "name"));
    return true;
}

static const struct column threads_columns[] = {PROCESS_COLUMNS, INTEGER_COLUMN(tid),
                                                TEXT_COLUMN(name)};

static bool threads_row(struct row_maker *maker, uint32_t position)
{
    if (position >= timeline_count(maker->timeline, FIELD_THREAD))
        return false;
    const struct thread *thread = timeline_thread(maker->timeline, position + 1);
    put_thread(maker, thread->process, thread);
    put_name(maker, property_find(thread->properties, "name"));
    return true;
}

static const struct column processes_columns[] = {
    PROCESS_COLUMNS,      INTEGER_COLUMN(parent_pid), INTEGER_COLUMN(input),
    TEXT_COLUMN(command), TEXT_COLUMN(properties),
};

static bool processes_row(struct row_maker *maker, uint32_t position)
{
    if (position >= timeline_count(maker->timeline, FIELD_PROCESS))
        return false;
    const struct process *process = timeline_process(maker->timeline, position + 1);
    put_process(maker, process);
    put_unless_zero(maker, process->parent_pid);
    put_integer(maker, process->tape);
    put_name(maker, process->command);
    put_properties(maker, process->properties);
    return true;
}

static const struct column inputs_columns[] = {
    INTEGER_COLUMN(id), TEXT_COLUMN(path), INTEGER_COLUMN(origin_unix_ns), TEXT_COLUMN(properties)};

static bool inputs_row(struct row_maker *maker, uint32_t position)
{
    if (position >= timeline_input_count(maker->timeline))
        return false;
    const struct timeline_input *input = timeline_input(maker->timeline, position);
    put_integer(maker, position);
    put_word(maker, input->shown_path);
    put_integer(maker, input->origin_unix_ns);
    put_properties(maker, input->properties);
    return true;
}

static const struct column health_columns[] = {
    INTEGER_COLUMN(origin_unix_ns), INTEGER_COLUMN(launches), INTEGER_COLUMN(operations),
    INTEGER_COLUMN(unfinished),     INTEGER_COLUMN(dropped),  INTEGER_COLUMN(invalid),
    BOOLEAN_COLUMN(clean),          TEXT_COLUMN(notes),
};

static bool health_row(struct row_maker *maker, uint32_t position)
{
    if (position)
        return false;
    const struct health *health = timeline_health(maker->timeline);
    put_integer(maker, timeline_origin_unix_ns(maker->timeline));
    put_integer(maker, (int64_t)health->launches);
    put_integer(maker, (int64_t)health->operations);
    put_integer(maker, (int64_t)health->unfinished);
    put_integer(maker, (int64_t)health->dropped);
    put_integer(maker, (int64_t)health->invalid);
    put_integer(maker, health->clean);
    struct json_writer *json = row_maker_json(maker);
    json_begin_array(json);
    struct table *doubts = doubts_of(maker->analysis);
    VECTOR_EACH (note, &doubts->notes)
        json_text(json, note->text);
    table_free(doubts);
    json_end_array(json);
    put_json(maker);
    return true;
}

const struct relation *const relations[RELATION_COUNT] = {
    RELATION(operations, of_event),      RELATION(calls, of_event),      RELATION(scopes, of_event),
    RELATION(memory, of_event),          RELATION(marks, of_event),      RELATION(plots, of_event),
    RELATION(devices, at_end),           RELATION(queues, at_end),       RELATION(threads, at_end),
    RELATION(processes, at_end),         RELATION(inputs, at_end),       RELATION(health, at_end),
    RELATION(counter_samples, of_event), RELATION(pc_samples, of_event),
};

const struct relation *relation_named(const char *name, struct error *error)
{
    for (size_t i = 0; i < RELATION_COUNT; i++)
        if (strcmp(relations[i]->name, name) == 0)
            return relations[i];
    struct buffer names = {0};
    for (size_t i = 0; i < RELATION_COUNT; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", relations[i]->name);
    error_set(error, "unknown table '%s'; the tables are %s", name, buffer_text(&names));
    VECTOR_FREE(&names);
    return NULL;
}
