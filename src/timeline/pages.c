#include "timeline/pages.h"

#include "base/prefetch.h"

#include <string.h>

/* Rows begin on a line of their own, since other threads read them while the head changes. */
enum { HEAD_BYTES = 2 * CACHE_LINE_BYTES, PAGES_AT_A_TIME = 16 };
_Static_assert(sizeof(struct page) <= HEAD_BYTES, "rows must not overlap the head");

static void add_spares(struct pages *pages)
{
    char *memory = memory_aligned(PAGE_BYTES, (size_t)PAGES_AT_A_TIME * PAGE_BYTES);
    for (size_t i = PAGES_AT_A_TIME; i-- > 0;) {
        struct page *page = memset(memory + i * PAGE_BYTES, 0, sizeof *page);
        ASAN_POISON_MEMORY_REGION((char *)page + HEAD_BYTES, PAGE_BYTES - HEAD_BYTES);
        VECTOR_PUSH(&pages->spare, page);
        VECTOR_PUSH(&pages->all, page);
    }
}

struct page *pages_turn(struct pages *pages, struct page *full)
{
    if (full)
        VECTOR_PUSH(&pages->closed, full);
    if (!pages->spare.count)
        add_spares(pages);
    struct page *page = pages->spare.items[--pages->spare.count];
    page->next = (char *)page + HEAD_BYTES;
    page->end = (char *)page + PAGE_BYTES;
    page->latest_ns = INT64_MIN;
    page->serial = ++pages->serials;
    page->last_scope = NULL;
    page->holders = 1;
    prefetch_to_write((void *)((uintptr_t)page->next - PREFETCH_BYTES_AHEAD), PREFETCH_BYTES_AHEAD);
    return page;
}

void page_list_move(struct page_list *to, struct page_list *from)
{
    VECTOR_EACH (page, from)
        VECTOR_PUSH(to, *page);
    from->count = 0;
}

void pages_release_spent(struct pages *pages, struct instances *instances, struct page_list *spent)
{
    VECTOR_EACH (page, spent) {
        VECTOR_EACH (other, &(*page)->held)
            pages_release(pages, instances, *other);
        (*page)->held.count = 0;
        pages_release(pages, instances, *page);
    }
    spent->count = 0;
}

static void free_extras(struct page *page)
{
    VECTOR_EACH (extra, &page->extras)
        free(*extra);
    VECTOR_FREE(&page->extras);
}

void pages_release(struct pages *pages, struct instances *instances, struct page *page)
{
    assert(page->holders && page->serial);
    if (--page->holders)
        return;
    assert(!page->held.count);
    VECTOR_EACH (scope, &page->scopes)
        scope_release(instances, *scope);
    page->scopes.count = page->serial = 0;
    free_extras(page);
    ASAN_POISON_MEMORY_REGION((char *)page + HEAD_BYTES, PAGE_BYTES - HEAD_BYTES);
    VECTOR_PUSH(&pages->spare, page);
}

void pages_free(struct pages *pages)
{
    for (size_t i = 0; i < pages->all.count; i++) {
        struct page *page = pages->all.items[i];
        free_extras(page);
        VECTOR_FREE(&page->scopes);
        VECTOR_FREE(&page->held);
        if ((i + 1) % PAGES_AT_A_TIME == 0)
            free(page);
    }
    VECTOR_FREE(&pages->all);
    VECTOR_FREE(&pages->spare);
    VECTOR_FREE(&pages->closed);
}

void *page_copy(struct page *page, const void *bytes, size_t size)
{
    if (page_has_room(page, size))
        return memcpy(page_take(page, size), bytes, size);
    VECTOR_PUSH(&page->extras, memory_resize(NULL, 1, size));
    return memcpy(page->extras.items[page->extras.count - 1], bytes, size);
}

struct attribute *page_copy_attributes(struct page *page, const struct attribute *attributes)
{
    struct attribute *first = NULL;
    for (struct attribute **end = &first; attributes; attributes = attributes->next) {
        *end = page_copy(page, attributes, sizeof *attributes);
        end = &(*end)->next;
    }
    return first;
}
