#include "collect/flight/wording.h"

#include "base/macros.h"
#include "timeline/demangle.h"
#include "tracker/instances.h"

#include <string.h>

enum { MAX_FRAMES = 24, MAX_SCOPES = 16, MAX_WORD_BYTES = 200 };

const void *definition_of(const struct definitions *definitions, enum record_kind kind, uint32_t id)
{
    const struct record *record = definitions_get(definitions, id);
    return record && record->kind == kind ? record : NULL;
}

const char *name_text(const struct definitions *definitions, uint32_t id)
{
    const struct name_record *name = definition_of(definitions, RECORD_name, id);
    return name ? RECORD_BYTES(name) : "";
}

void append_work_name(struct buffer *text, const struct definitions *definitions, uint32_t id)
{
    const struct work_record *work = definition_of(definitions, RECORD_work, id);
    const char *symbol = name_text(definitions, work ? work->name : 0);
    if (!demangle(symbol, text))
        buffer_append_text(text, symbol);
}

void append_scope_path(struct buffer *text, const struct definitions *definitions,
                       const struct scope *scope)
{
    const struct scope *path[MAX_SCOPES];
    size_t count = 0;
    for (; scope && count < MAX_SCOPES; scope = scope->parent)
        path[count++] = scope;
    buffer_append_text(text, scope ? ".../" : "");
    while (count--)
        buffer_printf(text, "%.*s%s", MAX_WORD_BYTES,
                      name_text(definitions, INSTANCE(scope, path[count])->name), count ? "/" : "");
}

void append_stack(struct buffer *text, const struct definitions *definitions, uint32_t id)
{
    const struct stack_record *stack;
    for (int count = 0; (stack = definition_of(definitions, RECORD_stack, id));
         id = stack->parent) {
        const struct frame_record *frame = definition_of(definitions, RECORD_frame, stack->frame);
        if (count == MAX_FRAMES) {
            buffer_append_text(text, ", ...");
            return;
        }
        if (frame)
            buffer_printf(text, "%s %.*s:%u in %.*s", count++ ? ", from" : " at", MAX_WORD_BYTES,
                          name_text(definitions, frame->file), frame->line, MAX_WORD_BYTES,
                          name_text(definitions, frame->function));
    }
}
