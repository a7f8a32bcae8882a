/* Allocation outside a traced process. None of it returns NULL: with no memory left, the command
 * says so and ends, and a library leaves the work that is under its ledger (base/ledger.h). */
#ifndef GPUTAPE_BASE_MEMORY_H
#define GPUTAPE_BASE_MEMORY_H

#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>

/* AddressSanitizer is told which parts of arenas and pools are in use. */
#ifdef __has_feature
#define MEMORY_IS_WATCHED __has_feature(address_sanitizer)
#elif defined(__SANITIZE_ADDRESS__)
#define MEMORY_IS_WATCHED 1
#else
#define MEMORY_IS_WATCHED 0
#endif
#if MEMORY_IS_WATCHED
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

void *memory_or_exit(void *memory); /* for what a library has allocated */
void *memory_zeroed(size_t count, size_t size);
void *memory_resize(void *memory, size_t count, size_t size);
void *memory_aligned(size_t alignment, size_t size); /* not cleared */
char *text_copy(const char *text);
char *text_format(const char *format, ...) PRINTF_LIKE(1);
char *text_format_list(const char *format, va_list arguments);
char *path_join(const char *folder, const char *path); /* an absolute path, or no folder, wins */

#define NEW(type) ((type *)memory_zeroed(1, sizeof(type)))

/* Many small things that are freed together. A zeroed arena is empty. */
struct arena {
    struct arena_slab *slabs;
    char *next;
    size_t left, refills;
};

void *arena_zeroed(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *bytes, size_t size); /* adds a 0 byte */
void arena_free(struct arena *arena);

#define ARENA_NEW(arena, type) ((type *)arena_zeroed(arena, sizeof(type)))

/* Things of one size that come and go. They return to the system with their arena. */
struct pool {
    void *spare;
#if MEMORY_IS_WATCHED
    size_t item_bytes;
#endif
};

/* The memory is not cleared. */
static inline void *pool_take(struct pool *pool, struct arena *arena, size_t size)
{
    void *item = pool->spare;
#if MEMORY_IS_WATCHED
    pool->item_bytes = size;
#endif
    if (!item)
        return arena_zeroed(arena, size);
    ASAN_UNPOISON_MEMORY_REGION(item, size);
    __builtin_memcpy(&pool->spare, item, sizeof item);
    return item;
}

static inline void pool_give(struct pool *pool, void *item)
{
    __builtin_memcpy(item, &pool->spare, sizeof item);
    pool->spare = item;
    ASAN_POISON_MEMORY_REGION(item, pool->item_bytes);
}

#endif
