#include "analysis/memory_use.h"

#include "analysis/allocations.h"
#include "analysis/histogram.h"
#include "analysis/own_code.h"

struct memory {
    struct memory_use use;
    const struct timeline *timeline;
    struct own_code *own_code;
    struct allocations allocations;
    struct dictionary holders;
    struct arena arena;
    int64_t last_ns;
};

static void advance_series(struct memory_space *space, int64_t time_ns)
{
    while ((time_ns - space->from_ns) / space->interval_ns >= SERIES_POINTS) {
        for (size_t i = space->point_count; i < SERIES_POINTS; i++)
            space->most_bytes[i] = space->bytes;
        for (size_t i = 0; i < SERIES_POINTS / 2; i++)
            space->most_bytes[i] = GREATER(space->most_bytes[2 * i], space->most_bytes[2 * i + 1]);
        space->point_count = SERIES_POINTS / 2;
        space->interval_ns *= 2;
    }
    while ((int64_t)space->point_count <= (time_ns - space->from_ns) / space->interval_ns)
        space->most_bytes[space->point_count++] = space->bytes;
}

/* A holder that has not changed since the latest peak still has what it had then. */
static void catch_up(struct memory_holder *holder)
{
    if (holder->peak_number != holder->space->peak_number)
        holder->bytes_at_peak = holder->bytes;
    holder->peak_number = holder->space->peak_number;
}

static void change(struct memory_holder *holder, int64_t bytes, int64_t blocks, int64_t time_ns)
{
    struct memory_space *space = holder->space;
    advance_series(space, time_ns);
    catch_up(holder);
    holder->bytes += bytes;
    holder->blocks += blocks;
    space->bytes += bytes;
    int64_t *most = &space->most_bytes[space->point_count - 1];
    *most = GREATER(*most, space->bytes);
    if (space->bytes > space->peak_bytes) {
        space->peak_bytes = space->bytes;
        space->peak_ns = time_ns;
        space->peak_number++;
    }
}

static struct memory_space *space_of(struct memory *memory, const struct memory_record *record,
                                     int64_t time_ns)
{
    bool on_host = memory_is_on_host(record);
    const struct device *device = timeline_device(memory->timeline, record->device);
    struct memory_space **space = VECTOR_AT(&memory->use.spaces, on_host  ? 0
                                                                 : device ? device->index + 1
                                                                          : 1);
    if (!*space) {
        *space = ARENA_NEW(&memory->arena, struct memory_space);
        **space = (struct memory_space){on_host ? NULL : device, .on_host = on_host,
                                        .from_ns = time_ns, .interval_ns = MICROSECOND_NS};
    }
    return *space;
}

static struct memory_holder *holder_of(struct memory *memory, struct memory_space *space,
                                       uint32_t stack, const struct scope *scope)
{
    const struct frame *frame =
        own_code_frame(memory->own_code, timeline_stack(memory->timeline, stack));
    const struct scope_path *path = frame ? NULL : scope_path_of(scope);
    const void *key[] = {space, frame, path};
    struct dictionary_entry *entry = dictionary_enter(&memory->holders, key, sizeof key);
    if (!entry->value) {
        struct memory_holder *holder = entry->value =
            ARENA_NEW(&memory->arena, struct memory_holder);
        *holder = (struct memory_holder){space, frame, path};
        VECTOR_PUSH(&space->holders, holder);
    }
    return entry->value;
}

static void end_allocation(void *context, const struct allocation *allocation, int64_t time_ns)
{
    (void)context;
    struct memory_holder *holder = allocation->holder;
    if (allocation->is_left) {
        holder->left_bytes += allocation->bytes;
        holder->left_blocks++;
        holder->space->left_bytes += allocation->bytes;
    }
    change(holder, -allocation->bytes, -1, time_ns);
}

static void add_record(struct memory *memory, const struct event *event)
{
    const struct memory_record *record = RECORD_AS(memory, event->record);
    struct allocation *allocation = allocations_take(&memory->allocations, memory->timeline, event);
    memory->use.unknown_frees = memory->allocations.unknown_frees;
    if (record->action == MEMORY_FAILED)
        space_of(memory, record, event->time_ns)->failures++;
    if (!allocation)
        return;
    struct memory_space *space = space_of(memory, record, event->time_ns);
    struct memory_holder *holder = holder_of(memory, space, record->stack, event->scope);
    allocation->holder = holder;
    space->allocations++;
    holder->allocations++;
    holder->allocated_bytes = sum_bounded(holder->allocated_bytes, allocation->bytes);
    change(holder, allocation->bytes, 1, event->time_ns);
}

static void add_memory(void *state, const struct annotated_batch *annotated)
{
    struct memory *memory = state;
    const struct batch *batch = annotated->batch;
    for (size_t i = 0; i < batch->aside_count; i++) {
        if (moment_record_of(&batch->asides[i], RECORD_memory)) {
            struct event event = event_of(&batch->asides[i]);
            add_record(memory, &event);
        }
    }
    for (size_t i = batch->event_count; i-- > 0;) {
        if (batch->events[i].kind == EVENT_OPERATION || batch->events[i].kind == EVENT_MOMENT) {
            memory->last_ns = batch->events[i].time_ns;
            break;
        }
    }
}

static void finish(void *state)
{
    struct memory *memory = state;
    allocations_release_ended(&memory->allocations, memory->last_ns);
    VECTOR_EACH (space, &memory->use.spaces) {
        if (!*space)
            continue;
        advance_series(*space, memory->last_ns);
        VECTOR_EACH (holder, &(*space)->holders)
            catch_up(*holder);
    }
}

static void open_memory(void *state, struct analysis *analysis)
{
    struct memory *memory = state;
    memory->timeline = analysis->timeline;
    memory->allocations.ended = end_allocation;
    memory->own_code = analysis_require(analysis, &own_code_fold);
    analysis_require(analysis, &scope_paths_fold);
}

static void close_memory(void *state)
{
    struct memory *memory = state;
    VECTOR_EACH (space, &memory->use.spaces)
        if (*space)
            VECTOR_FREE(&(*space)->holders);
    VECTOR_FREE(&memory->use.spaces);
    allocations_free(&memory->allocations);
    dictionary_free(&memory->holders);
    arena_free(&memory->arena);
}

const struct fold memory_use_fold = {
    .size = sizeof(struct memory),
    .open = open_memory,
    .add = add_memory,
    .finish = finish,
    .close = close_memory,
};
