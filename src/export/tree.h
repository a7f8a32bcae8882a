/* The tree that Hatchet, pprof and folded stacks hold. */
#ifndef GPUTAPE_EXPORT_TREE_H
#define GPUTAPE_EXPORT_TREE_H

#include "analysis/call_tree.h"
#include "export/export.h"
#include "export/texts.h"

/* Reads the timeline, and has `write` write its tree. Unless the job says what that follows, it is
 * the preferred of scopes and stacks, or the other if no operation has the preferred. */
void tree_export(struct export_job *job, bool prefer_stacks,
                 void (*write)(const struct export_job *job, const struct call_tree *tree));

/* Its name, or for a frame "function (file:line)", in `scratch`. */
struct text tree_label(const struct call_node *node, struct buffer *scratch);

#endif
