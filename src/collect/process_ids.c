#include "collect/process_ids.h"

#include "writing/open_ids.h"

#include <string.h>

enum {
    /* Evictions make a process define the same thing again, under a new id. */
    MAX_IDS = 4 * LIMIT_DEFINITIONS,
    /* A chunk that was taken during one drain is left for the next. */
    GRACE_DRAINS = 2,
    MAX_PAGES = 1 << 20,
    FLOOD_IDS = 4096,
    MOST_IN_GRACE = LIMIT_NAMES / 4,
};

#define GRACE_NS SECOND_NS

bool process_ids_allow(const struct process_ids *ids, uint32_t id)
{
    if (id & ID_PASSING)
        return ids->passing_count < MAX_IDS && ids->pages.count < MAX_PAGES;
    uint32_t position = id - ids->first_id;
    return position <= ids->lasting.count && position < MAX_IDS;
}

static void set_passing(struct process_ids *ids, uint32_t id, uint32_t known)
{
    struct id_page *page = map_get(&ids->pages, id / PAGE_IDS);
    if (!page)
        map_put(&ids->pages, id / PAGE_IDS, page = NEW(struct id_page));
    int change = (known != 0) - (page->known[id % PAGE_IDS] != 0);
    page->known[id % PAGE_IDS] = known;
    page->count += change;
    ids->passing_count += change;
    if (!page->count)
        free(map_remove(&ids->pages, id / PAGE_IDS));
}

void process_ids_set(struct process_ids *ids, uint32_t id, uint32_t tape_id)
{
    if (id & ID_PASSING)
        set_passing(ids, id, tape_id + 1);
    else
        *VECTOR_AT(&ids->lasting, id - ids->first_id) = tape_id;
}

static bool is_thread(struct splitter *splitter, uint32_t tape_id)
{
    const struct definitions *definitions = splitter_definitions(splitter);
    const struct record *definition = definitions_get(definitions, tape_id);
    return definition && !definitions->is_name.items[tape_id] && definition->kind == RECORD_thread;
}

void process_ids_release(struct process_ids *ids, struct splitter *splitter,
                         const struct id_released_record *record)
{
    if (!process_ids_known(ids, record->id) || ids->released.count >= MAX_IDS)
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

static void forget(struct process_ids *ids, struct splitter *splitter,
                   const struct released_id *first, size_t count)
{
    if (!count)
        return;
    struct map oldest_scopes = {0};
    struct released_ids threads = {0};
    open_ids_find_oldest_scopes(splitter_tracker(splitter), &oldest_scopes);
    for (const struct released_id *released = first; released < first + count; released++) {
        uint32_t tape_id = process_ids_known(ids, released->id) - 1;
        if (may_name_open_scope(released, tape_id, &oldest_scopes)) {
            VECTOR_PUSH(&ids->pinned, *released);
            continue;
        }
        set_passing(ids, released->id, 0);
        if (is_thread(splitter, tape_id))
            VECTOR_PUSH(&threads, (struct released_id){tape_id, .time_ns = released->time_ns});
    }
    map_free(&oldest_scopes);
    VECTOR_EACH (thread, &threads)
        forget_thread(splitter, thread->id, thread->time_ns);
    VECTOR_FREE(&threads);
}

/* It leaves the latest `spared` in any case. */
static void forget_due(struct process_ids *ids, struct splitter *splitter, int64_t now_ns,
                       size_t spared)
{
    struct released_ids *released = &ids->released;
    size_t from = ids->examined;
    while (ids->examined + spared < released->count &&
           !is_in_grace(ids, &released->items[ids->examined], now_ns))
        ids->examined++;
    if (ids->examined == from)
        return;
    forget(ids, splitter, released->items + from, ids->examined - from);
    if (ids->examined > released->count / 4) {
        released->count -= ids->examined;
        memmove(released->items, released->items + ids->examined,
                released->count * sizeof *released->items);
        ids->examined = 0;
    }
}

void process_ids_advance(struct process_ids *ids, struct splitter *splitter, int64_t now_ns)
{
    forget_due(ids, splitter, now_ns, FLOOD_IDS);
    ids->drains++;
}

void process_ids_mark(struct process_ids *ids, struct splitter *splitter, int64_t now_ns)
{
    struct released_ids pinned = ids->pinned;
    ids->pinned = (struct released_ids){0};
    forget(ids, splitter, pinned.items, pinned.count);
    VECTOR_FREE(&pinned);
    forget_due(ids, splitter, now_ns, 0);
    struct definitions *definitions = splitter_definitions(splitter);
    VECTOR_EACH (tape_id, &ids->lasting)
        definitions_mark(definitions, *tape_id);
    MAP_EACH (slot, &ids->pages)
        for (size_t i = 0; i < PAGE_IDS; i++)
            definitions_mark(definitions, ((const struct id_page *)slot->value)->known[i] - 1);
}

void process_ids_free(struct process_ids *ids)
{
    VECTOR_FREE(&ids->lasting);
    MAP_EACH (slot, &ids->pages)
        free(slot->value);
    map_free(&ids->pages);
    VECTOR_FREE(&ids->released);
    VECTOR_FREE(&ids->pinned);
}
