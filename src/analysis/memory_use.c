#include "analysis/memory_use.h"

#include "analysis/histogram.h"
#include "analysis/own_code.h"

struct block {
    struct memory_holder *holder;
    int64_t bytes;
};

struct memory {
    struct memory_use use;
    const struct timeline *timeline;
    struct own_code *own_code;
    VECTOR(struct map) blocks_by_process;
    VECTOR(const struct process *) allocating; /* that have not ended */
    struct dictionary holders;
    struct pool spare_blocks;
    struct arena arena;
    int64_t last_ns, changed_ns;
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
    bool on_host = record->kind == MEMORY_PINNED || record->kind == MEMORY_HOST;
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

/* The driver takes back what a process had when it ends. */
static void release_ended(struct memory *memory, int64_t now_ns)
{
    for (size_t i = memory->allocating.count; i-- > 0;) {
        const struct process *process = memory->allocating.items[i];
        if (process->ended_ns >= now_ns)
            continue;
        struct map *blocks = &memory->blocks_by_process.items[process->index];
        MAP_EACH (slot, blocks) {
            struct block *block = slot->value;
            block->holder->left_bytes += block->bytes;
            block->holder->left_blocks++;
            block->holder->space->left_bytes += block->bytes;
            change(block->holder, -block->bytes, -1,
                   GREATER(process->ended_ns, memory->changed_ns));
            pool_give(&memory->spare_blocks, block);
        }
        map_free(blocks);
        memory->allocating.items[i] = memory->allocating.items[--memory->allocating.count];
    }
}

static void note_allocating(struct memory *memory, const struct process *process)
{
    VECTOR_EACH (known, &memory->allocating)
        if (*known == process)
            return;
    VECTOR_PUSH(&memory->allocating, process);
}

static void add_record(struct memory *memory, const struct event *event)
{
    /* Far above any real size, and low enough that sums of them cannot overflow. */
    const uint64_t most_bytes = UINT64_C(1) << 44;
    const struct memory_record *record = RECORD_AS(memory, event->record);
    struct map *blocks =
        VECTOR_AT(&memory->blocks_by_process, event->process ? event->process->index : 0);
    release_ended(memory, event->time_ns);
    memory->changed_ns = event->time_ns;
    if (event->process && !blocks->count)
        note_allocating(memory, event->process);
    if (record->action == MEMORY_FAILED) {
        space_of(memory, record, event->time_ns)->failures++;
        return;
    }
    /* An address that is allocated again was freed, though we did not hear of it. */
    struct block *block = map_remove(blocks, record->address);
    if (block) {
        change(block->holder, -block->bytes, -1, event->time_ns);
        pool_give(&memory->spare_blocks, block);
    } else if (record->action == MEMORY_FREE) {
        memory->use.unknown_frees++;
    }
    if (record->action != MEMORY_ALLOCATE)
        return;
    struct memory_space *space = space_of(memory, record, event->time_ns);
    struct memory_holder *holder = holder_of(memory, space, record->stack, event->scope);
    block = pool_take(&memory->spare_blocks, &memory->arena, sizeof *block);
    *block = (struct block){holder, (int64_t)LESSER(record->bytes, most_bytes)};
    map_put(blocks, record->address, block);
    space->allocations++;
    holder->allocations++;
    holder->allocated_bytes = sum_bounded(holder->allocated_bytes, block->bytes);
    change(holder, block->bytes, 1, event->time_ns);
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
    release_ended(memory, memory->last_ns);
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
    memory->own_code = analysis_require(analysis, &own_code_fold);
    analysis_require(analysis, &scope_paths_fold);
}

static void close_memory(void *state)
{
    struct memory *memory = state;
    VECTOR_EACH (space, &memory->use.spaces)
        if (*space)
            VECTOR_FREE(&(*space)->holders);
    VECTOR_EACH (blocks, &memory->blocks_by_process)
        map_free(blocks);
    VECTOR_FREE(&memory->allocating);
    VECTOR_FREE(&memory->use.spaces);
    VECTOR_FREE(&memory->blocks_by_process);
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
