/* Frames and stacks as text. */
#ifndef GPUTAPE_ANALYSIS_FRAME_TEXT_H
#define GPUTAPE_ANALYSIS_FRAME_TEXT_H

#include "print/table.h"

#define NO_STACKS_NOTE                                                                             \
    "No stacks were recorded. 'gputape record' takes them, unless with --stacks none."

/* "file:line", or the function's short name where the line is not known. */
void frame_append_place(struct buffer *buffer, const struct frame *frame);

/* These leave the cell null for no frame, or no source text. */
void row_set_place(struct row *row, size_t column, const struct frame *frame);
void row_set_source(struct row *row, size_t column, const struct frame *frame);
void row_set_function(struct row *row, size_t column, const struct frame *frame); /* short */
/* Frames joined by ";", outermost first, as in the exports. */
void row_set_stack(struct row *row, size_t column, const struct stack *stack);
void frame_append_to_path(struct buffer *path, const struct frame *frame);

#endif
