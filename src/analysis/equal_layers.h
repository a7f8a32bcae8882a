/* Folds a model's equal layers, layers.0 to layers.31, into one node, layers.N.
 *
 * Siblings are equal if their names differ only in a number, the same scopes lie under them, and
 * they take about as long. So a layer that is built otherwise, or is slow, keeps its own node. */
#ifndef GPUTAPE_ANALYSIS_EQUAL_LAYERS_H
#define GPUTAPE_ANALYSIS_EQUAL_LAYERS_H

#include "analysis/call_tree.h"

/* Returns `tree` if it has no layers, and else `folded`: a zeroed tree, which the caller frees. */
const struct call_tree *call_tree_fold_layers(struct call_tree *folded,
                                              const struct call_tree *tree);

#endif
