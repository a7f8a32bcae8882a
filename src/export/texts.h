/* How exports spell scopes, stacks and flags. */
#ifndef GPUTAPE_EXPORT_TEXTS_H
#define GPUTAPE_EXPORT_TEXTS_H

#include "base/vector.h"
#include "timeline/model.h"

#include <string.h>

struct text {
    const char *bytes;
    size_t size;
};

static inline struct text text_of(const char *terminated)
{
    return (struct text){terminated, strlen(terminated)};
}

static inline struct text text_of_name(const struct name *name)
{
    return (struct text){name->text, name->length};
}

static inline struct text text_of_buffer(struct buffer *buffer)
{
    return (struct text){buffer_text(buffer), buffer->count};
}

/* The same text, or a copy in `scratch` with U+FFFD for each invalid byte and each 0. */
struct text text_as_utf8(struct text text, struct buffer *scratch);

struct path_level {
    uint64_t scope_id;
    size_t end; /* of its name in the path */
};

/* Remembers recent texts. A zeroed one is empty. */
struct texts {
    struct buffer scope, flags;
    VECTOR(struct path_level) levels; /* of `scope`, outermost first */
    struct {
        const struct stack *stack;
        struct buffer text;
    } stacks[1024];
};

/* Each is empty for nothing, and valid until the next call of the same function. */
struct text texts_scope(struct texts *texts, const struct scope *scope);
struct text texts_stack(struct texts *texts, const struct stack *stack);
struct text texts_operation_flags(struct texts *texts, uint32_t flags);
struct text texts_call_flags(struct texts *texts, uint32_t flags);

void texts_free(struct texts *texts);

#endif
