/* What one process's ids stand for in the tape. A zeroed table, given its `first_id`, is empty.
 *
 * A passing id (format/channel.h) is still understood for a while after its release: a thread may
 * have looked it up just before, and chunks are read later than the ring. */
#ifndef GPUTAPE_COLLECT_PROCESS_IDS_H
#define GPUTAPE_COLLECT_PROCESS_IDS_H

#include "base/macros.h"
#include "format/channel.h"
#include "writing/splitter.h"

struct released_id {
    uint32_t id, drain;
    int64_t time_ns;
};

struct released_ids {
    struct released_id *items;
    size_t count, capacity;
};

/* Passing ids come in order, so neighbours share a page, and a flood seldom misses the cache. */
enum { PAGE_IDS = 32 };

struct id_page {
    uint32_t count;
    uint32_t known[PAGE_IDS]; /* the tape's id plus one, or 0 */
};

struct process_ids {
    uint32_t first_id;
    VECTOR(uint32_t) lasting;
    struct map pages;
    size_t passing_count;
    struct released_ids released; /* the oldest first */
    size_t examined;              /* those of them that are dealt with, */
    struct released_ids pinned;   /* of which these may name a scope that is open */
    uint32_t drains;
    uint64_t forgotten; /* uses of a passing id that came too late */
};

static inline uint32_t process_ids_known(const struct process_ids *ids, uint32_t id)
{
    const struct id_page *page = map_get(&ids->pages, id / PAGE_IDS);
    return page ? page->known[id % PAGE_IDS] : 0;
}

/* The tape's id, or 0. */
static inline uint32_t process_ids_get(struct process_ids *ids, uint32_t id)
{
    uint32_t position = id - ids->first_id;
    if (LIKELY(!(id & ID_PASSING)))
        return position < ids->lasting.count ? ids->lasting.items[position] : 0;
    uint32_t known = process_ids_known(ids, id);
    ids->forgotten += !known;
    return known ? known - 1 : 0;
}

/* Whether a process could have defined this id next. */
bool process_ids_allow(const struct process_ids *ids, uint32_t id);
void process_ids_set(struct process_ids *ids, uint32_t id, uint32_t tape_id);
void process_ids_release(struct process_ids *ids, struct splitter *splitter,
                         const struct id_released_record *record);

/* After each drain. In a flood it forgets ids as they fall due, so that no sweep has many to. */
void process_ids_advance(struct process_ids *ids, struct splitter *splitter, int64_t now_ns);

/* Forgets the released ids that can no longer be used, and marks what all others stand for. */
void process_ids_mark(struct process_ids *ids, struct splitter *splitter, int64_t now_ns);

void process_ids_free(struct process_ids *ids);

#endif
