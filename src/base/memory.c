#include "base/memory.h"

#include "base/ledger.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SLAB_BYTES = 64 << 10, HUGE_PAGE_BYTES = 2 << 20, SMALL_SLABS = 128, ARENA_ALIGNMENT = 8 };

struct arena_slab {
    struct arena_slab *next;
    alignas(ARENA_ALIGNMENT) char bytes[];
};

void *memory_or_exit(void *memory)
{
    if (!memory) {
        ledger_fail();
        fputs("gputape: out of memory\n", stderr);
        _Exit(2);
    }
    return memory;
}

static void *own(void *memory)
{
    return ledger_enter_memory(memory_or_exit(memory));
}

void *memory_zeroed(size_t count, size_t size)
{
    return own(calloc(count ? count : 1, size ? size : 1));
}

void *memory_resize(void *memory, size_t count, size_t size)
{
    /* Struck first, since another thread may be given the address as soon as it is free. */
    ledger_strike_memory(memory);
    void *resized = reallocarray(memory, count ? count : 1, size ? size : 1);
    if (!resized)
        ledger_enter_memory(memory);
    return own(resized);
}

void *memory_aligned(size_t alignment, size_t size)
{
    return own(aligned_alloc(alignment, size));
}

char *text_copy(const char *text)
{
    return own(strdup(text));
}

char *text_format_list(const char *format, va_list arguments)
{
    char *text;
    return own(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    return text;
}

char *path_join(const char *folder, const char *path)
{
    if (!folder || !*folder || path[0] == '/')
        return text_copy(path);
    return text_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", path);
}

static char *add_slab(struct arena *arena, struct arena_slab *slab)
{
    slab->next = arena->slabs;
    arena->slabs = slab;
    return slab->bytes;
}

/* A large arena is visited all over, and huge pages spare that most of its TLB misses. */
static void refill(struct arena *arena)
{
    bool is_large = ++arena->refills > SMALL_SLABS;
    size_t size = is_large ? HUGE_PAGE_BYTES : SLAB_BYTES;
    void *slab = own(is_large ? aligned_alloc(size, size) : malloc(size));
    if (is_large)
        madvise(slab, size, MADV_HUGEPAGE);
    arena->next = add_slab(arena, memset(slab, 0, size));
    arena->left = size - sizeof(struct arena_slab);
}

void *arena_zeroed(struct arena *arena, size_t size)
{
    size = (size + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
    /* With a slab of its own, an item's overrun is seen. */
    if (size > SLAB_BYTES / 4 || MEMORY_IS_WATCHED)
        return add_slab(arena, memory_zeroed(1, sizeof(struct arena_slab) + size));
    if (size > arena->left || !arena->next)
        refill(arena);
    char *item = arena->next;
    arena->next += size;
    arena->left -= size;
    return item;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_zeroed(arena, size + 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

void arena_free(struct arena *arena)
{
    while (arena->slabs) {
        struct arena_slab *slab = arena->slabs;
        arena->slabs = slab->next;
        free(slab);
    }
    *arena = (struct arena){0};
}
