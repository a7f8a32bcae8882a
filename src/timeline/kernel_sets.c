#include "timeline/kernel_sets.h"

struct kernel_set *kernel_sets_enter(struct kernel_sets *sets, size_t stack_index)
{
    struct kernel_set **set = VECTOR_AT(&sets->by_stack, stack_index);
    if (!*set)
        *set = ARENA_NEW(&sets->arena, struct kernel_set);
    return *set;
}

void kernel_sets_merge(struct kernel_sets *sets, const struct kernel_sets *others)
{
    for (size_t i = 0; i < others->by_stack.count; i++)
        if (others->by_stack.items[i])
            kernel_set_unite(kernel_sets_enter(sets, i), others->by_stack.items[i]);
}

void kernel_sets_free(struct kernel_sets *sets)
{
    VECTOR_FREE(&sets->by_stack);
    arena_free(&sets->arena);
}

void kernel_set_unite(struct kernel_set *set, const struct kernel_set *other)
{
    for (size_t i = 0; i < KERNEL_SET_WORDS; i++)
        set->words[i] |= other->words[i];
}

void kernel_set_intersect(struct kernel_set *set, const struct kernel_set *other)
{
    for (size_t i = 0; i < KERNEL_SET_WORDS; i++)
        set->words[i] &= other->words[i];
}

unsigned kernel_set_count(const struct kernel_set *set)
{
    unsigned count = 0;
    for (size_t i = 0; i < KERNEL_SET_WORDS; i++)
        count += (unsigned)__builtin_popcountll(set->words[i]);
    return count;
}
