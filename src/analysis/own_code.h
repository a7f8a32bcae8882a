/* Finds two lines in each stack.
 *
 * The own line is the user's: the innermost outside installed packages, or with none the innermost
 * outside frameworks and generated code. The option `own` comes first.
 *
 * The inner line is the innermost that tells something, in whatever package: no wrapper, decorator,
 * dispatch or generated code. No option changes it.
 *
 * Which lines only funnel other lines' kernels is known at the end. So a fold does best to keep
 * stacks, and to look them up when it finishes; before that it may be given such a line. */
#ifndef GPUTAPE_ANALYSIS_OWN_CODE_H
#define GPUTAPE_ANALYSIS_OWN_CODE_H

#include "analysis/analysis.h"
#include "analysis/frame_text.h"

enum line_kind {
    LINE_OWN,
    LINE_USUAL, /* the own line as it is without the option: findings go by this and the next */
    LINE_INNER,
    /* For a table with room for one: the own line, unless that only enters a package, as
     * "trainer.train()" does. */
    LINE_SHOWN,
    LINE_KIND_COUNT,
};

/* Frames of one file and line are the same pointer here. */
struct stack_lines {
    const struct frame *frames[LINE_KIND_COUNT];
};

/* Only looked up while folds run: it learns of new stacks between batches. */
struct own_code {
    VECTOR(struct stack_lines) by_stack;
};

extern const struct fold own_code_fold;

/* These give NULL for no stack. */
static inline const struct frame *own_code_line(const struct own_code *own_code,
                                                const struct stack *stack, enum line_kind kind)
{
    return stack ? own_code->by_stack.items[stack->index].frames[kind] : NULL;
}

static inline const struct frame *own_code_frame(const struct own_code *own_code,
                                                 const struct stack *stack)
{
    return own_code_line(own_code, stack, LINE_OWN);
}

static inline const struct frame *own_code_usual(const struct own_code *own_code,
                                                 const struct stack *stack)
{
    return own_code_line(own_code, stack, LINE_USUAL);
}

static inline const struct frame *own_code_inner(const struct own_code *own_code,
                                                 const struct stack *stack)
{
    return own_code_line(own_code, stack, LINE_INNER);
}

static inline const struct frame *own_code_shown(const struct own_code *own_code,
                                                 const struct stack *stack)
{
    return own_code_line(own_code, stack, LINE_SHOWN);
}

/* Whether it is a wrapper, or in a framework, generated code or the language's own library. */
bool own_code_is_plumbing(const struct own_code *own_code, const struct frame *frame);

/* Whether `own` was given, and matched nothing so far. */
bool own_code_missed(const struct own_code *own_code);

#endif
