/* GPU time by scope or by stack. Its leaves are innermost operations, by name. */
#ifndef GPUTAPE_ANALYSIS_CALL_TREE_H
#define GPUTAPE_ANALYSIS_CALL_TREE_H

#include "analysis/analysis.h"
#include "base/map.h"

enum call_node_kind { NODE_ROOT, NODE_SCOPE, NODE_FRAME, NODE_OPERATION };

/* Of the numbers that scopes carry, the first keys are summed. "flops" includes Proton's "flops8"
 * to "flops64". */
enum { METRIC_FLOPS, METRIC_BYTES, MOST_METRICS = 16 };

struct call_node {
    uint32_t index, key;
    enum call_node_kind kind;
    const char *name; /* `name_length` bytes and a 0; of a frame, its function */
    size_t name_length;
    const struct frame *frame;          /* of NODE_FRAME */
    enum scope_kind scope_kind;         /* of NODE_SCOPE; see also SCOPE_ENCLOSING */
    enum operation_kind operation_kind; /* of NODE_OPERATION */
    bool is_part;                       /* of a model, by its name: it may be one of equal layers */
    size_t layers;                      /* how many of those it stands for, if they are folded */
    uint64_t calls;                     /* how often a scope ran on the host */
    int64_t host_ns;                    /* and for how long */
    /* These include all that is under the node. */
    uint64_t operations;
    int64_t total_ns;
    double variance; /* of total_ns, from the spread of like operations */
    double *metrics; /* MOST_METRICS sums, or NULL if it has none */
    /* Of the operations directly under it, or of an operation its own. */
    int64_t self_ns;
    struct call_node *parent;
    VECTOR(struct call_node *) children; /* longest total first */
};

struct call_tree {
    struct call_node root;
    const char *metric_names[MOST_METRICS];
    size_t metric_count;
    bool metrics_left_out;
    /* The tree's own: */
    VECTOR(struct call_node *) nodes;
    struct map by_parent_and_key;
    struct arena arena;
};

/* The state of each begins with a struct call_tree, which is whole once the fold is finished. */
extern const struct fold scope_tree_fold, stack_tree_fold;

/* Whether nearly all its time has no caller. Not all: libraries have a few scopes of their own. */
static inline bool call_tree_is_bare(const struct call_tree *tree)
{
    return (double)tree->root.self_ns > 0.9 * (double)tree->root.total_ns;
}

/* Fills a zeroed tree with another's operations, each above the chain of its callers. */
void call_tree_invert(struct call_tree *inverted, const struct call_tree *tree);
void call_tree_free(struct call_tree *tree);

/* For building one: finds the child with the kind and key of `like`, or adds one named as it is. */
struct call_node *call_tree_child(struct call_tree *tree, struct call_node *parent,
                                  const struct call_node *like);
/* Adds each node's figures to its ancestors', and puts children in order. */
void call_tree_sum_up(struct call_tree *tree);
void call_tree_order(struct call_tree *tree); /* only the second */

#endif
