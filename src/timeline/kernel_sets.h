/* Which kernels each stack has launched. A set has a bit for each hash of a name, so adding costs
 * next to nothing, and a count may be a little low. */
#ifndef GPUTAPE_TIMELINE_KERNEL_SETS_H
#define GPUTAPE_TIMELINE_KERNEL_SETS_H

#include "base/macros.h"
#include "base/vector.h"
#include "timeline/model.h"

enum { KERNEL_SET_WORDS = 8 };

struct kernel_set {
    uint64_t words[KERNEL_SET_WORDS];
};

/* A zeroed one is empty. */
struct kernel_sets {
    VECTOR(struct kernel_set *) by_stack; /* NULL for a stack that launched none */
    struct arena arena;
};

struct kernel_set *kernel_sets_enter(struct kernel_sets *sets, size_t stack_index);

static inline void kernel_sets_add(struct kernel_sets *sets, const struct operation *operation)
{
    if (!operation->stack || operation->work->kind != OPERATION_KERNEL)
        return;
    uint32_t index = operation->stack->index, hash = operation->work->name_hash;
    struct kernel_set *set = index < sets->by_stack.count ? sets->by_stack.items[index] : NULL;
    if (UNLIKELY(!set))
        set = kernel_sets_enter(sets, index);
    set->words[hash / 64 % KERNEL_SET_WORDS] |= UINT64_C(1) << hash % 64;
}

void kernel_sets_merge(struct kernel_sets *sets, const struct kernel_sets *others);
void kernel_sets_free(struct kernel_sets *sets);

void kernel_set_unite(struct kernel_set *set, const struct kernel_set *other);
void kernel_set_intersect(struct kernel_set *set, const struct kernel_set *other);
unsigned kernel_set_count(const struct kernel_set *set);

#endif
