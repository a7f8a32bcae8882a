/* Gives all instances of a scope one lasting path, with counters folded as labels.h describes.
 *
 * Paths merge when a number turns out to be a counter. So a fold may key its sums by path, but
 * must put them together by scope_path_current() once it is finished. */
#ifndef GPUTAPE_ANALYSIS_SCOPE_PATHS_H
#define GPUTAPE_ANALYSIS_SCOPE_PATHS_H

#include "analysis/analysis.h"
#include "analysis/labels.h"

/* No scope is the path NULL. */
struct scope_path {
    uint32_t index; /* dense from 1, and above its parent's */
    enum scope_kind kind;
    bool autotuning; /* it is, or lies in, a SCOPE_AUTOTUNE */
    const struct scope_path *parent;
    struct label *label;
    const struct scope_path *merged_into;
};

/* Sets the path of each scope that a batch's operations and asides lie in. Its column has each
 * operation's: its scope's, and then the passes and zones that enclose it, as SCOPE_ENCLOSING. */
extern const struct fold scope_paths_fold;

#define SCOPE_ENCLOSING ((enum scope_kind)255)

static inline const struct scope_path *scope_path_current(const struct scope_path *path)
{
    while (path && path->merged_into)
        path = path->merged_into;
    return path;
}

/* For a fold that has required scope_paths_fold. */
static inline const struct scope_path *scope_path_of(const struct scope *scope)
{
    return scope ? scope_path_current(scope->path) : NULL;
}

static inline uint32_t scope_path_index(const struct scope_path *path)
{
    return path ? path->index : 0;
}

/* Appends one part of a path or a stack, with a backslash before the separator and itself. */
void path_append_part(struct buffer *buffer, const char *text, size_t length, char separator);

/* The labels joined by "/", or null for no scope. */
void row_set_scope_path(struct row *row, size_t column, const struct scope_path *path);

#endif
