#include "analysis/equal_layers.h"

#include "analysis/histogram.h"
#include "base/hash.h"

#include <ctype.h>
#include <string.h>

/* A layer may differ from the median by this share of that, or by the second of the whole tree. */
#define MOST_SPREAD 0.3
#define NEGLIGIBLE_SHARE 0.001
/* fc1 and fc2 are more likely a block's parts than layers. */
enum { LEAST_LAYERS = 2, LEAST_LAYERS_WITH_NO_DIVIDER = 3 };

/* A node of the given tree. */
struct member {
    const struct call_node *node;
    uint64_t pattern; /* a hash of its name without numbers */
    size_t rank;      /* among its siblings of that pattern */
};

struct members {
    struct member *items;
    size_t count, capacity;
};

/* The members that become one node. */
struct group {
    struct members members;
    uint64_t sort; /* equal for those that may be equal layers, and else 0 */
    int64_t total_ns;
    size_t layers; /* 0 unless it is where they were folded */
};

struct groups {
    struct group *items;
    size_t count, capacity;
};

struct folder {
    struct call_tree *folded;
    int64_t negligible_ns;
    uint64_t *shapes; /* by a node's index: a hash of the set of what lies under it */
    struct dictionary names;
};

static size_t digits_at(const struct call_node *node, size_t at)
{
    return strspn(node->name + at, "0123456789");
}

static uint64_t pattern_of(const struct call_node *node)
{
    uint64_t hash = node->kind;
    for (size_t at = 0; at < node->name_length; at += GREATER(digits_at(node, at), 1))
        hash = hash_mix(hash + 1, digits_at(node, at) ? '0' : (unsigned char)node->name[at]);
    return hash;
}

static int compare_hashes(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Kernels vary with sizes and alignment, so they count only where there is nothing else to go by.
 */
static uint64_t shape_of(const struct folder *folder, const struct call_node *node)
{
    VECTOR(uint64_t) parts = {0};
    bool by_kernels = node->scope_kind != SCOPE_OPERATOR;
    VECTOR_EACH (child, &node->children)
        by_kernels &= (*child)->kind == NODE_OPERATION;
    VECTOR_EACH (child, &node->children)
        if (by_kernels || (*child)->kind == NODE_SCOPE)
            VECTOR_PUSH(&parts, hash_mix(pattern_of(*child), folder->shapes[(*child)->index]));
    VECTOR_SORT(&parts, compare_hashes);
    uint64_t shape = 1;
    for (size_t i = 0; i < parts.count; i++)
        if (!i || parts.items[i] != parts.items[i - 1])
            shape = hash_mix(shape, parts.items[i]);
    VECTOR_FREE(&parts);
    return shape;
}

/* ---- Matching the children of layers that are one node now ---- */

static int compare_by_name(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return a->pattern != b->pattern ? COMPARE(a->pattern, b->pattern)
                                    : strverscmp(a->node->name, b->node->name);
}

static int compare_by_rank(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order =
        a->pattern != b->pattern ? COMPARE(a->pattern, b->pattern) : COMPARE(a->rank, b->rank);
    return order ? order : COMPARE(a->node->index, b->node->index);
}

static void add_children(struct members *all, const struct call_node *parent)
{
    size_t first = all->count;
    VECTOR_EACH (child, &parent->children)
        VECTOR_PUSH(all, (struct member){*child, (*child)->kind == NODE_SCOPE ? pattern_of(*child)
                                                                              : (*child)->key});
    if (all->count > first)
        qsort(all->items + first, all->count - first, sizeof *all->items, compare_by_name);
    for (size_t i = first + 1; i < all->count; i++)
        if (all->items[i].pattern == all->items[i - 1].pattern)
            all->items[i].rank = all->items[i - 1].rank + 1;
}

static struct groups group_children(const struct folder *folder, const struct members *parents)
{
    struct members all = {0};
    struct groups groups = {0};
    VECTOR_EACH (parent, parents)
        add_children(&all, parent->node);
    VECTOR_SORT(&all, compare_by_rank);
    VECTOR_EACH (member, &all) {
        const struct call_node *node = member->node;
        if (member == all.items || member->pattern != member[-1].pattern ||
            member->rank != member[-1].rank)
            VECTOR_PUSH(&groups,
                        (struct group){.sort = node->is_part ? hash_mix(member->pattern,
                                                                        folder->shapes[node->index])
                                                             : 0});
        struct group *group = &groups.items[groups.count - 1];
        VECTOR_PUSH(&group->members, *member);
        group->total_ns = sum_bounded(group->total_ns, node->total_ns);
    }
    VECTOR_FREE(&all);
    return groups;
}

/* ---- Finding equal siblings ---- */

static const struct call_node *first_of(const struct group *group)
{
    return group->members.items[0].node;
}

static int compare_by_sort(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    int order = a->sort != b->sort ? COMPARE(a->sort, b->sort) : COMPARE(a->total_ns, b->total_ns);
    return order ? order : COMPARE(first_of(a)->index, first_of(b)->index);
}

/* By the last number in which the two names differ. */
static size_t least_layers(const struct call_node *a, const struct call_node *b)
{
    size_t least = LEAST_LAYERS;
    for (size_t i = 0, j = 0; i < a->name_length && j < b->name_length;) {
        size_t size = GREATER(digits_at(a, i), 1), other_size = GREATER(digits_at(b, j), 1);
        if (size != other_size || memcmp(a->name + i, b->name + j, size) != 0)
            least = i && isalpha((unsigned char)a->name[i - 1]) ? LEAST_LAYERS_WITH_NO_DIVIDER
                                                                : LEAST_LAYERS;
        i += size;
        j += other_size;
    }
    return least;
}

/* They are of one sort, and in order of time. Those that fold are left with no members. */
static void fold_sort(const struct folder *folder, struct group *first, struct group *end)
{
    int64_t median_ns = first[(end - first - 1) / 2].total_ns;
    int64_t spread_ns = GREATER((int64_t)(MOST_SPREAD * (double)median_ns), folder->negligible_ns);
    while (median_ns - first->total_ns > spread_ns)
        first++;
    while (end[-1].total_ns - median_ns > spread_ns)
        end--;
    if ((size_t)(end - first) < least_layers(first_of(first), first_of(end - 1)))
        return;
    first->layers = (size_t)(end - first);
    for (struct group *other = first + 1; other < end; other++) {
        VECTOR_EACH (member, &other->members)
            VECTOR_PUSH(&first->members, *member);
        other->members.count = 0;
    }
    VECTOR_SORT(&first->members, compare_by_name);
}

static void fold_equal_groups(const struct folder *folder, struct groups *groups)
{
    VECTOR_SORT(groups, compare_by_sort);
    for (size_t first = 0, end = 0; first < groups->count; first = end) {
        while (end < groups->count && groups->items[end].sort == groups->items[first].sort)
            end++;
        if (groups->items[first].sort)
            fold_sort(folder, &groups->items[first], &groups->items[end]);
    }
}

/* ---- Making the nodes ---- */

/* The members' name, with N for each number in which they differ. */
static void append_common_name(struct buffer *name, const struct members *members)
{
    const struct call_node *first = members->items[0].node;
    size_t *others_at = memory_zeroed(members->count, sizeof *others_at);
    for (size_t at = 0, size; at < first->name_length; at += size) {
        bool differs = false;
        size = GREATER(digits_at(first, at), 1);
        for (size_t i = 0; i < members->count; i++) {
            const struct call_node *other = members->items[i].node;
            size_t other_size = GREATER(digits_at(other, others_at[i]), 1);
            differs |= other_size != size ||
                       memcmp(first->name + at, other->name + others_at[i], size) != 0;
            others_at[i] = LESSER(others_at[i] + other_size, other->name_length);
        }
        buffer_append(name, differs ? "N" : first->name + at, differs ? 1 : size);
    }
    free(others_at);
}

static struct call_node *child_named(struct folder *folder, struct call_node *parent,
                                     struct call_node like, struct buffer *name)
{
    struct dictionary_entry *entry =
        dictionary_enter(&folder->names, buffer_text(name), name->count);
    if (!entry->value)
        entry->value = (void *)(uintptr_t)folder->names.count;
    like.key = (uint32_t)(uintptr_t)entry->value;
    like.name = arena_copy(&folder->folded->arena, buffer_text(name), name->count);
    like.name_length = name->count;
    return call_tree_child(folder->folded, parent, &like);
}

static struct call_node *node_for(struct folder *folder, struct call_node *parent,
                                  const struct group *group)
{
    const struct call_node *first = first_of(group);
    if (first->kind != NODE_SCOPE)
        return call_tree_child(folder->folded, parent, first);
    struct buffer name = {0};
    append_common_name(&name, &group->members);
    size_t siblings = parent->children.count;
    struct call_node *node = child_named(folder, parent, *first, &name);
    if (parent->children.count == siblings) { /* another sort of layer has that name */
        buffer_printf(&name, " (like %s)", first->name);
        node = child_named(folder, parent, *first, &name);
    }
    node->layers = group->layers;
    VECTOR_FREE(&name);
    return node;
}

static void add_figures(struct call_tree *tree, struct call_node *sum, const struct call_node *node)
{
    sum->calls += node->calls;
    sum->operations += node->operations;
    sum->variance += node->variance;
    sum->host_ns = sum_bounded(sum->host_ns, node->host_ns);
    sum->total_ns = sum_bounded(sum->total_ns, node->total_ns);
    sum->self_ns = sum_bounded(sum->self_ns, node->self_ns);
    if (node->metrics && !sum->metrics)
        sum->metrics = arena_zeroed(&tree->arena, MOST_METRICS * sizeof(double));
    for (size_t i = 0; node->metrics && i < MOST_METRICS; i++)
        sum->metrics[i] += node->metrics[i];
}

/* The commonest sort of layer gets the plain name, and ties in time keep their order. */
static int compare_for_making(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return a->layers != b->layers ? COMPARE(b->layers, a->layers)
                                  : COMPARE(first_of(a)->index, first_of(b)->index);
}

static void fill_node(struct folder *folder, struct call_node *node, const struct members *members)
{
    VECTOR_EACH (member, members)
        add_figures(folder->folded, node, member->node);
    struct groups groups = group_children(folder, members);
    fold_equal_groups(folder, &groups);
    VECTOR_SORT(&groups, compare_for_making);
    VECTOR_EACH (group, &groups) {
        if (group->members.count)
            fill_node(folder, node_for(folder, node, group), &group->members);
        VECTOR_FREE(&group->members);
    }
    VECTOR_FREE(&groups);
}

const struct call_tree *call_tree_fold_layers(struct call_tree *folded,
                                              const struct call_tree *tree)
{
    bool has_parts = false;
    VECTOR_EACH (node, &tree->nodes)
        has_parts |= (*node)->is_part;
    if (!has_parts)
        return tree;
    struct folder folder = {folded, (int64_t)(NEGLIGIBLE_SHARE * (double)tree->root.total_ns),
                            memory_zeroed(tree->nodes.count + 1, sizeof *folder.shapes)};
    for (size_t i = tree->nodes.count; i-- > 0;) /* children come after their parents */
        folder.shapes[i + 1] = shape_of(&folder, tree->nodes.items[i]);
    folded->root.name = tree->root.name;
    folded->metric_count = tree->metric_count;
    folded->metrics_left_out = tree->metrics_left_out;
    memcpy((void *)folded->metric_names, (const void *)tree->metric_names,
           sizeof tree->metric_names);
    fill_node(&folder, &folded->root, &(struct members){&(struct member){&tree->root}, 1});
    call_tree_order(folded);
    dictionary_free(&folder.names);
    free(folder.shapes);
    return folded;
}
