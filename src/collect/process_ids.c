#include "collect/process_ids.h"

#include "writing/open_ids.h"

enum {
    /* Evictions make a process define the same thing again, under a new id. */
    MAX_IDS = 4 * LIMIT_DEFINITIONS,
    /* A chunk that was taken during one drain is left for the next. */
    GRACE_DRAINS = 2,
    MOST_IN_GRACE = LIMIT_NAMES / 4,
};

#define GRACE_NS SECOND_NS

bool process_ids_allow(const struct process_ids *ids, uint32_t id)
{
    if (id & ID_PASSING)
        return ids->passing.count < MAX_IDS;
    uint32_t position = id - ids->first_id;
    return position <= ids->lasting.count && position < MAX_IDS;
}

void process_ids_set(struct process_ids *ids, uint32_t id, uint32_t tape_id)
{
    if (id & ID_PASSING)
        map_put(&ids->passing, id, (void *)((uintptr_t)tape_id + 1));
    else
        *VECTOR_AT(&ids->lasting, id - ids->first_id) = tape_id;
}

static bool is_thread(struct splitter *splitter, uint32_t tape_id)
{
    const struct record *definition = definitions_get(splitter_definitions(splitter), tape_id);
    return definition && definition->kind == RECORD_thread;
}

void process_ids_release(struct process_ids *ids, struct splitter *splitter,
                         const struct id_released_record *record)
{
    if (!map_get(&ids->passing, record->id) || ids->released.count >= MAX_IDS)
        return;
    VECTOR_PUSH(&ids->released, (struct released_id){record->id, ids->drains, record->time});
    uint32_t tape_id = process_ids_get(ids, record->id);
    if (is_thread(splitter, tape_id))
        splitter_forget_thread_name(splitter, tape_id);
}

static bool is_in_grace(const struct process_ids *ids, const struct released_id *released,
                        int64_t now_ns)
{
    size_t later = ids->released.count - (size_t)(released - ids->released.items);
    return ids->drains - released->drain < GRACE_DRAINS ||
           (released->time_ns > now_ns - GRACE_NS && later < MOST_IN_GRACE);
}

/* A thread keeps the ids of its open scopes, and says them again when another adopts them. */
static bool may_name_open_scope(const struct released_id *released, uint32_t name,
                                const struct map *oldest_scopes)
{
    const struct scope *scope = map_get(oldest_scopes, name);
    return scope && scope->begin_ns - GRACE_NS <= released->time_ns;
}

/* Its own last records may have been dropped. */
static void forget_thread(struct splitter *splitter, uint32_t thread, int64_t ended_ns)
{
    if (map_get(&splitter_tracker(splitter)->threads_by_id, thread))
        splitter_append(splitter, thread, RECORD(thread_end, .time = ended_ns));
    splitter_forget_thread_name(splitter, thread);
}

static void forget_released(struct process_ids *ids, struct splitter *splitter, int64_t now_ns)
{
    struct map oldest_scopes = {0};
    VECTOR(struct released_id) threads = {0};
    open_ids_find_oldest_scopes(splitter_tracker(splitter), &oldest_scopes);
    size_t kept = 0;
    VECTOR_EACH (released, &ids->released) {
        uint32_t tape_id = (uint32_t)((uintptr_t)map_get(&ids->passing, released->id) - 1);
        if (is_in_grace(ids, released, now_ns) ||
            may_name_open_scope(released, tape_id, &oldest_scopes)) {
            ids->released.items[kept++] = *released;
            continue;
        }
        map_remove(&ids->passing, released->id);
        if (is_thread(splitter, tape_id))
            VECTOR_PUSH(&threads, (struct released_id){tape_id, .time_ns = released->time_ns});
    }
    ids->released.count = kept;
    map_free(&oldest_scopes);
    VECTOR_EACH (thread, &threads)
        forget_thread(splitter, thread->id, thread->time_ns);
    VECTOR_FREE(&threads);
}

void process_ids_mark(struct process_ids *ids, struct splitter *splitter, int64_t now_ns)
{
    if (ids->released.count)
        forget_released(ids, splitter, now_ns);
    struct definitions *definitions = splitter_definitions(splitter);
    VECTOR_EACH (tape_id, &ids->lasting)
        definitions_mark(definitions, *tape_id);
    MAP_EACH (slot, &ids->passing)
        definitions_mark(definitions, (uint32_t)((uintptr_t)slot->value - 1));
}

void process_ids_free(struct process_ids *ids)
{
    VECTOR_FREE(&ids->lasting);
    map_free(&ids->passing);
    VECTOR_FREE(&ids->released);
}
