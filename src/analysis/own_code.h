/* Finds the line of the user's own code in a stack: the innermost outside installed packages, or
 * with none the innermost outside frameworks and generated code. The option `own` comes first. */
#ifndef GPUTAPE_ANALYSIS_OWN_CODE_H
#define GPUTAPE_ANALYSIS_OWN_CODE_H

#include "analysis/analysis.h"

/* Only looked up while folds run: it learns of new stacks between batches. */
struct own_code {
    VECTOR(const struct frame *) line_by_stack;
};

extern const struct fold own_code_fold;

/* NULL for no stack. Frames of one file and line give the same pointer. */
static inline const struct frame *own_code_frame(const struct own_code *own_code,
                                                 const struct stack *stack)
{
    return stack ? own_code->line_by_stack.items[stack->index] : NULL;
}

/* Whether it is in a framework, generated code or the language's own library. */
bool own_code_is_plumbing(const struct own_code *own_code, const struct frame *frame);

/* Whether `own` was given, and matched nothing so far. */
bool own_code_missed(const struct own_code *own_code);

/* "file:line", or the function where the line is not known. */
void frame_append_place(struct buffer *buffer, const struct frame *frame);

/* These leave the cell null for no frame, or no source text. */
void row_set_place(struct row *row, size_t column, const struct frame *frame);
void row_set_source(struct row *row, size_t column, const struct frame *frame);
/* Frames joined by ";", outermost first, as in the exports. */
void row_set_stack(struct row *row, size_t column, const struct stack *stack);
void frame_append_to_path(struct buffer *path, const struct frame *frame);

#endif
