/* The memory of joined calls, operations and moments.
 *
 * Counting the holders of each row would cost more than making it. So rows lie side by side in
 * pages, and a page holds, once each, the scopes and other pages that its rows point to.
 *
 *     open --full--> closed --its events have been taken--> spent --their batches are over--> free
 *
 * A spent page gives up the pages that it holds, since only its events needed them. So no chain of
 * pages reaches back further than the events that wait. A page that is itself held outlasts its
 * batches, and then only its calls may be read, or operations whose own needs the holder holds. */
#ifndef GPUTAPE_TIMELINE_PAGES_H
#define GPUTAPE_TIMELINE_PAGES_H

#include "base/macros.h"
#include "base/room.h"
#include "base/vector.h"
#include "tracker/instances.h"

enum { PAGE_BYTES = ROOM(32 << 10, 1 << 10), PAGE_MOST_SCOPES = 512 };

/* Its rows follow, and it is aligned to its size. */
struct page {
    char *next, *end;
    int64_t latest_ns; /* of its events */
    uint64_t serial;   /* 0 while it is free */
    const struct scope *last_scope;
    uint64_t last_holder; /* a page's serial */
    size_t holders;
    VECTOR(const struct scope *) scopes;
    VECTOR(struct page *) held;
    VECTOR(void *) extras; /* rows that did not fit */
};

struct page_list {
    struct page **items;
    size_t count, capacity;
};

/* A zeroed one is empty. */
struct pages {
    struct page_list all, spare, closed;
    uint64_t serials;
};

/* Closes a page, unless it is NULL, and opens another. */
struct page *pages_turn(struct pages *pages, struct page *full);

/* Appends one list to another, and empties it. */
void page_list_move(struct page_list *to, struct page_list *from);

void pages_release_spent(struct pages *pages, struct instances *instances, struct page_list *spent);

void pages_release(struct pages *pages, struct instances *instances, struct page *page);
void pages_free(struct pages *pages); /* whatever still holds them */

/* The row must have come from page_take(). */
static inline struct page *page_of(const void *row)
{
    return (struct page *)((uintptr_t)row & ~(uintptr_t)(PAGE_BYTES - 1));
}

static inline bool page_has_room(const struct page *page, size_t size)
{
    return (size_t)(page->end - page->next) >= size;
}

static inline void *page_take(struct page *page, size_t size)
{
    assert(page_has_room(page, size) && size % sizeof(uint64_t) == 0);
    void *row = page->next;
    page->next += size;
    ASAN_UNPOISON_MEMORY_REGION(row, size);
    return row;
}

/* A copy that lasts as long as the page, whether or not it has room. */
void *page_copy(struct page *page, const void *bytes, size_t size);
struct attribute *page_copy_attributes(struct page *page, const struct attribute *attributes);

static inline void page_hold_scope(struct page *page, const struct scope *scope)
{
    if (scope == page->last_scope || !scope)
        return;
    VECTOR_PUSH(&page->scopes, page->last_scope = scope_hold(scope));
    if (UNLIKELY(page->scopes.count >= PAGE_MOST_SCOPES))
        page->end = page->next;
}

static inline void page_hold_page(struct page *page, struct page *other)
{
    if (other->last_holder == page->serial || other == page)
        return;
    other->last_holder = page->serial;
    other->holders++;
    VECTOR_PUSH(&page->held, other);
}

#endif
