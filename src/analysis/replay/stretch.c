#include "analysis/replay/stretch.h"

#define APPEND_ALL(into, from)                                                                     \
    VECTOR_EACH (item, from)                                                                       \
    VECTOR_PUSH(into, *item)

void stretch_append(struct kept_stretch *stretch, struct kept_stretch *next)
{
    uint32_t parts = (uint32_t)stretch->communication.count;
    VECTOR_EACH (call, &next->calls)
        call->part += call->part ? parts : 0;
    VECTOR_EACH (operation, &next->operations)
        operation->part += operation->part ? parts : 0;
    APPEND_ALL(&stretch->calls, &next->calls);
    APPEND_ALL(&stretch->operations, &next->operations);
    APPEND_ALL(&stretch->samples, &next->samples);
    APPEND_ALL(&stretch->scopes, &next->scopes);
    APPEND_ALL(&stretch->dependencies, &next->dependencies);
    APPEND_ALL(&stretch->messages, &next->messages);
    APPEND_ALL(&stretch->communication, &next->communication);
    stretch->number = next->number;
    stretch->to_ns = next->to_ns;
    stretch->is_cut = next->is_cut;
    stretch_free(next);
}

void stretch_free(struct kept_stretch *stretch)
{
    VECTOR_FREE(&stretch->calls);
    VECTOR_FREE(&stretch->operations);
    VECTOR_FREE(&stretch->samples);
    VECTOR_FREE(&stretch->scopes);
    VECTOR_FREE(&stretch->dependencies);
    VECTOR_FREE(&stretch->messages);
    VECTOR_FREE(&stretch->communication);
    free(stretch);
}
