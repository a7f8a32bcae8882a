/* Numbers one process's stacks, and tells of each when it is new. */
#ifndef GPUTAPE_COLLECT_SAMPLING_STACK_TREE_H
#define GPUTAPE_COLLECT_SAMPLING_STACK_TREE_H

#include "base/map.h"
#include "collect/sampling/news.h"
#include "format/raw_frame.h"

struct stack_tree {
    pid_t pid;
    struct buffer *news;
    struct map codes, nodes; /* by hash */
    size_t cost_bytes;       /* about what all that it has told takes in a tape */
};

/* The code with this key, or 0 if it is still to be added. */
static inline uint32_t stack_tree_code(const struct stack_tree *tree, uint64_t key)
{
    return (uint32_t)(uintptr_t)map_get(&tree->codes, key);
}

struct code_facts {
    const char *function, *file;
    uint32_t python_minor, line;
    const void *line_table;
    size_t line_table_size;
    const struct instruction *instruction;
};

uint32_t stack_tree_add_code(struct stack_tree *tree, uint64_t key, const struct code_facts *facts);

/* The node for frames, innermost first, that were called from `base`. */
uint32_t stack_tree_node(struct stack_tree *tree, uint32_t base, const struct raw_frame *frames,
                         size_t count);

/* Starts afresh if it has grown large, or `anyway`. All its numbers are then void. */
bool stack_tree_forget(struct stack_tree *tree, bool anyway);

void stack_tree_free(struct stack_tree *tree);

#endif
