#include "analysis/call_tree.h"

#include "analysis/histogram.h"

struct call_node *call_tree_child(struct call_tree *tree, struct call_node *parent,
                                  const struct call_node *like)
{
    uint64_t key = (uint64_t)parent->index << 34 | (uint64_t)like->kind << 32 | like->key;
    struct call_node *child = map_get(&tree->by_parent_and_key, key);
    if (child)
        return child;
    child = ARENA_NEW(&tree->arena, struct call_node);
    VECTOR_PUSH(&tree->nodes, child);
    *child = (struct call_node){
        .index = (uint32_t)tree->nodes.count,
        .key = like->key,
        .kind = like->kind,
        .name = like->name,
        .name_length = like->name_length,
        .frame = like->frame,
        .scope_kind = like->scope_kind,
        .operation_kind = like->operation_kind,
        .is_part = like->is_part,
        .parent = parent,
    };
    VECTOR_PUSH(&parent->children, child);
    map_put(&tree->by_parent_and_key, key, child);
    return child;
}

static int compare_nodes(const void *left, const void *right)
{
    const struct call_node *a = *(struct call_node *const *)left;
    const struct call_node *b = *(struct call_node *const *)right;
    return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
                                      : COMPARE(a->index, b->index);
}

void call_tree_order(struct call_tree *tree)
{
    VECTOR_SORT(&tree->root.children, compare_nodes);
    VECTOR_EACH (node, &tree->nodes)
        VECTOR_SORT(&(*node)->children, compare_nodes);
}

void call_tree_sum_up(struct call_tree *tree)
{
    for (size_t i = tree->nodes.count; i-- > 0;) {
        struct call_node *node = tree->nodes.items[i], *parent = node->parent;
        parent->operations += node->operations;
        parent->variance += node->variance;
        parent->total_ns = sum_bounded(parent->total_ns, node->total_ns);
        if (node->kind == NODE_OPERATION) {
            node->self_ns = node->total_ns;
            parent->self_ns = sum_bounded(parent->self_ns, node->total_ns);
        }
        if (node->metrics && !parent->metrics)
            parent->metrics = arena_zeroed(&tree->arena, MOST_METRICS * sizeof(double));
        for (size_t metric = 0; node->metrics && metric < MOST_METRICS; metric++)
            parent->metrics[metric] += node->metrics[metric];
    }
    call_tree_order(tree);
}

void call_tree_invert(struct call_tree *inverted, const struct call_tree *tree)
{
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *leaf = tree->nodes.items[i];
        if (leaf->kind != NODE_OPERATION)
            continue;
        struct call_node *node = &inverted->root;
        for (const struct call_node *caller = leaf; caller->parent; caller = caller->parent) {
            node = call_tree_child(inverted, node, caller);
            node->operations += leaf->operations;
            node->total_ns = sum_bounded(node->total_ns, leaf->total_ns);
            if (caller == leaf || caller == leaf->parent)
                node->self_ns = node->total_ns;
        }
    }
    inverted->root.operations = tree->root.operations;
    inverted->root.total_ns = tree->root.total_ns;
    call_tree_order(inverted);
}

void call_tree_free(struct call_tree *tree)
{
    VECTOR_EACH (node, &tree->nodes)
        VECTOR_FREE(&(*node)->children);
    VECTOR_FREE(&tree->root.children);
    VECTOR_FREE(&tree->nodes);
    map_free(&tree->by_parent_and_key);
    arena_free(&tree->arena);
}
