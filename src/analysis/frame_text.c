#include "analysis/frame_text.h"

#include "analysis/scope_paths.h"
#include "timeline/signature.h"

#include <ctype.h>

void frame_append_place(struct buffer *buffer, const struct frame *frame)
{
    if (frame->line || !frame->function->length)
        buffer_append(buffer, frame->file->text, frame->file->length);
    else
        function_name_append(buffer, frame->function->text, frame->function->length);
    if (frame->line)
        buffer_printf(buffer, ":%u", frame->line);
}

void row_set_place(struct row *row, size_t column, const struct frame *frame)
{
    if (!frame)
        return;
    struct buffer place = {0};
    frame_append_place(&place, frame);
    row_set_bytes(row, column, buffer_text(&place), place.count);
    VECTOR_FREE(&place);
}

void row_set_source(struct row *row, size_t column, const struct frame *frame)
{
    if (!frame || !frame->source->length)
        return;
    const char *text = frame->source->text, *end = text + frame->source->length;
    while (text < end && isspace((unsigned char)*text))
        text++;
    while (text < end && isspace((unsigned char)end[-1]))
        end--;
    row_set_bytes(row, column, text, (size_t)(end - text));
}

void row_set_function(struct row *row, size_t column, const struct frame *frame)
{
    if (!frame)
        return;
    struct buffer name = {0};
    function_name_append(&name, frame->function->text, frame->function->length);
    row_set_bytes(row, column, buffer_text(&name), name.count);
    VECTOR_FREE(&name);
}

void frame_append_to_path(struct buffer *path, const struct frame *frame)
{
    path_append_part(path, frame->function->text, frame->function->length, ';');
    buffer_append_text(path, " (");
    path_append_part(path, frame->file->text, frame->file->length, ';');
    buffer_printf(path, ":%u)", frame->line);
}

static void append_stack(struct buffer *text, const struct stack *stack)
{
    if (stack->parent) {
        append_stack(text, stack->parent);
        buffer_append_text(text, ";");
    }
    if (stack->frame)
        frame_append_to_path(text, stack->frame);
}

void row_set_stack(struct row *row, size_t column, const struct stack *stack)
{
    if (!stack)
        return;
    struct buffer text = {0};
    append_stack(&text, stack);
    row_set_bytes(row, column, buffer_text(&text), text.count);
    VECTOR_FREE(&text);
}
