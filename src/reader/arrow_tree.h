/* The memory of a tree of Arrow's structs. Each struct holds all of it until it is released. */
#ifndef GPUTAPE_READER_ARROW_TREE_H
#define GPUTAPE_READER_ARROW_TREE_H

#include "base/memory.h"

#include <gputape/arrow.h>

enum { ARROW_ALIGNMENT = 64 };

/* All buffers lie in one block, of which the next batch then gets the same pages from malloc.
 * `data_bytes` allows ARROW_ALIGNMENT for each buffer beside its size. */
struct arrow_tree *arrow_tree_new(size_t data_bytes);

/* Not cleared. */
void *arrow_tree_buffer(struct arrow_tree *tree, size_t size);
const char *arrow_tree_copy(struct arrow_tree *tree, const char *bytes, size_t size);

/* Each fills `out`, or with NULL a new struct. Children start as NULL, for the caller to set. */
struct ArrowSchema *arrow_tree_schema(struct arrow_tree *tree, struct ArrowSchema *out,
                                      const char *format, const char *name, size_t child_count);
struct ArrowArray *arrow_tree_array(struct arrow_tree *tree, struct ArrowArray *out, size_t length,
                                    size_t buffer_count, size_t child_count);

#endif
