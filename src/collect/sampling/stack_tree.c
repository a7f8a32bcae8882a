#include "collect/sampling/stack_tree.h"

#include "base/hash.h"

enum { MOST_NODES = 1 << 15, MOST_CODES = 1 << 15, CODE_BYTES = 60, NODE_BYTES = 6 };

uint32_t stack_tree_add_code(struct stack_tree *tree, uint64_t key, const struct code_facts *facts)
{
    struct buffer bytes = {0};
    buffer_append(&bytes, facts->function, strlen(facts->function) + 1);
    buffer_append(&bytes, facts->file, strlen(facts->file) + 1);
    if (facts->line_table_size)
        buffer_append(&bytes, facts->line_table, facts->line_table_size);
    news_append(tree->news,
                &(struct news){NEWS_CODE, (uint32_t)bytes.count, tree->pid,
                               .code = {facts->python_minor, facts->line, facts->instruction}},
                bytes.items);
    VECTOR_FREE(&bytes);
    map_put(&tree->codes, key, (void *)(tree->codes.count + 1));
    tree->cost_bytes += CODE_BYTES;
    return (uint32_t)tree->codes.count;
}

uint32_t stack_tree_node(struct stack_tree *tree, uint32_t base, const struct raw_frame *frames,
                         size_t count)
{
    for (const struct raw_frame *frame = frames + count; frame-- > frames;) {
        uint64_t key = hash_mix((uint64_t)base << 32 | frame->code, frame->offset);
        uint32_t node = (uint32_t)(uintptr_t)map_get(&tree->nodes, key);
        if (!node) {
            node = (uint32_t)tree->nodes.count + 1;
            map_put(&tree->nodes, key, (void *)(uintptr_t)node);
            news_append(tree->news,
                        &(struct news){NEWS_NODE, .pid = tree->pid,
                                       .node = {base, frame->code, frame->offset}},
                        NULL);
            tree->cost_bytes += NODE_BYTES;
        }
        base = node;
    }
    return base;
}

bool stack_tree_forget(struct stack_tree *tree, bool anyway)
{
    bool codes_too = anyway || tree->codes.count > MOST_CODES;
    if (!codes_too && tree->nodes.count < MOST_NODES)
        return false;
    map_free(&tree->nodes);
    if (codes_too)
        map_free(&tree->codes);
    news_append(tree->news, &(struct news){NEWS_FORGET, .pid = tree->pid, .codes_too = codes_too},
                NULL);
    return true;
}

void stack_tree_free(struct stack_tree *tree)
{
    map_free(&tree->codes);
    map_free(&tree->nodes);
}
