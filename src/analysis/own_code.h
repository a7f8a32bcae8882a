/* Finds two lines in each stack.
 *
 * The own line is the user's: the innermost outside installed packages, or with none the innermost
 * outside frameworks and generated code. The option `own` comes first.
 *
 * The inner line is the innermost that tells something, in whatever package: no wrapper, decorator,
 * dispatch or generated code. No option changes it, so findings are keyed by it. */
#ifndef GPUTAPE_ANALYSIS_OWN_CODE_H
#define GPUTAPE_ANALYSIS_OWN_CODE_H

#include "analysis/analysis.h"

/* Frames of one file and line are the same pointer here. */
struct stack_lines {
    const struct frame *own, *inner;
    const struct frame *usual; /* the own line as it is without the option */
};

/* Only looked up while folds run: it learns of new stacks between batches. */
struct own_code {
    VECTOR(struct stack_lines) by_stack;
};

extern const struct fold own_code_fold;

/* These give NULL for no stack. */
static inline const struct frame *own_code_frame(const struct own_code *own_code,
                                                 const struct stack *stack)
{
    return stack ? own_code->by_stack.items[stack->index].own : NULL;
}

static inline const struct frame *own_code_inner(const struct own_code *own_code,
                                                 const struct stack *stack)
{
    return stack ? own_code->by_stack.items[stack->index].inner : NULL;
}

static inline const struct frame *own_code_usual(const struct own_code *own_code,
                                                 const struct stack *stack)
{
    return stack ? own_code->by_stack.items[stack->index].usual : NULL;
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
