#include "reader/arrow_tree.h"

#include <assert.h>
#include <stdlib.h>

struct arrow_tree {
    _Atomic size_t holders;
    struct arena arena;
    char *data;
    size_t data_bytes, used_bytes;
};

struct arrow_tree *arrow_tree_new(size_t data_bytes)
{
    struct arrow_tree *tree = NEW(struct arrow_tree);
    tree->data = memory_resize(NULL, data_bytes, 1);
    tree->data_bytes = data_bytes;
    return tree;
}

static void let_go(struct arrow_tree *tree)
{
    if (--tree->holders)
        return;
    arena_free(&tree->arena);
    free(tree->data);
    free(tree);
}

void *arrow_tree_buffer(struct arrow_tree *tree, size_t size)
{
    size_t start = tree->used_bytes + -(uintptr_t)(tree->data + tree->used_bytes) % ARROW_ALIGNMENT;
    tree->used_bytes = start + size;
    assert(tree->used_bytes <= tree->data_bytes);
    return tree->data + start;
}

const char *arrow_tree_copy(struct arrow_tree *tree, const char *bytes, size_t size)
{
    return arena_copy(&tree->arena, bytes, size);
}

/* The struct may lie in the tree's own memory, so that is let go of last. */
#define DEFINE_RELEASE(function, type)                                                             \
    static void function(type *node)                                                               \
    {                                                                                              \
        for (int64_t i = 0; i < node->n_children; i++)                                             \
            if (node->children[i]->release)                                                        \
                node->children[i]->release(node->children[i]);                                     \
        if (node->dictionary && node->dictionary->release)                                         \
            node->dictionary->release(node->dictionary);                                           \
        node->release = NULL;                                                                      \
        let_go(node->private_data);                                                                \
    }

DEFINE_RELEASE(release_schema, struct ArrowSchema)
DEFINE_RELEASE(release_array, struct ArrowArray)

struct ArrowSchema *arrow_tree_schema(struct arrow_tree *tree, struct ArrowSchema *out,
                                      const char *format, const char *name, size_t child_count)
{
    int64_t flags = out ? 0 : ARROW_FLAG_NULLABLE;
    out = out ? out : ARENA_NEW(&tree->arena, struct ArrowSchema);
    *out = (struct ArrowSchema){
        .format = format,
        .name = name,
        .flags = flags,
        .n_children = (int64_t)child_count,
        .children = arena_zeroed(&tree->arena, child_count * sizeof *out->children),
        .release = release_schema,
        .private_data = tree,
    };
    tree->holders++;
    return out;
}

struct ArrowArray *arrow_tree_array(struct arrow_tree *tree, struct ArrowArray *out, size_t length,
                                    size_t buffer_count, size_t child_count)
{
    out = out ? out : ARENA_NEW(&tree->arena, struct ArrowArray);
    *out = (struct ArrowArray){
        .length = (int64_t)length,
        .n_buffers = (int64_t)buffer_count,
        .n_children = (int64_t)child_count,
        .buffers = arena_zeroed(&tree->arena, buffer_count * sizeof *out->buffers),
        .children = arena_zeroed(&tree->arena, child_count * sizeof *out->children),
        .release = release_array,
        .private_data = tree,
    };
    tree->holders++;
    return out;
}
