#include "timeline/signature.h"

#include <ctype.h>
#include <string.h>

static bool starts_with(const char *at, const char *end, const char *prefix)
{
    return (size_t)(end - at) >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0;
}

/* Past the bracket that closes the one at `at`. Angles do not count inside other brackets. */
static const char *past_brackets(const char *at, const char *end)
{
    int angles = 0, others = 0;
    do {
        others +=
            (*at == '(' || *at == '{' || *at == '[') - (*at == ')' || *at == '}' || *at == ']');
        angles += others ? 0 : (*at == '<') - (*at == '>');
    } while (++at < end && (angles > 0 || others > 0));
    return at;
}

static const char *past_operator(const char *at, const char *end)
{
    at += strlen("operator");
    if (starts_with(at, end, "()"))
        return at + 2;
    while (at < end && *at && strchr("<>=!+-*/%&|^~[],", *at))
        at++;
    return at;
}

/* Rust's "<a::B as c::D>::e" goes by its type. */
static void append_rust_method(struct buffer *buffer, const char *name, const char *end)
{
    const char *method = past_brackets(name, end), *type = name + 1, *type_end = type;
    while (type_end < method && *type_end != '<' && *type_end != '>' &&
           !starts_with(type_end, method, " as "))
        type_end++;
    buffer_append(buffer, type, (size_t)(type_end - type));
    buffer_append(buffer, method, (size_t)(end - method));
}

void function_name_append(struct buffer *buffer, const char *signature, size_t length)
{
    const char *end = signature + length, *open = memchr(signature, '(', length);
    if (length && *signature == '<' && starts_with(past_brackets(signature, end), end, "::")) {
        append_rust_method(buffer, signature, end);
        return;
    }
    const char *fortran =
        starts_with(signature, end, "__") ? memmem(signature + 2, length - 2, "_MOD_", 5) : NULL;
    if (fortran) { /* gfortran's "__module_MOD_procedure" */
        buffer_append(buffer, signature + 2, (size_t)(fortran - signature - 2));
        buffer_append_text(buffer, "::");
        buffer_append(buffer, fortran + 5, (size_t)(end - fortran - 5));
        return;
    }
    size_t first = buffer->count;
    bool is_signature = open && (memmem(signature, length, "::", 2) || *signature == '(' ||
                                 (open > signature && open[-1] != ' '));
    for (const char *at = signature, *next; is_signature && at < end; at = next) {
        next = at + 1;
        if (starts_with(at, end, "(anonymous namespace)::")) {
            next = at + strlen("(anonymous namespace)::");
        } else if (starts_with(at, end, "operator") &&
                   (at == signature || !isalnum((unsigned char)at[-1]))) {
            next = past_operator(at, end);
            buffer_append(buffer, at, (size_t)(next - at));
            next += next < end && *next == ' ';
        } else if (*at == '(') {
            break;
        } else if (*at == '<' || *at == '[' || *at == '{') {
            next = past_brackets(at, end);
        } else if (*at == ' ') {
            buffer->count = first; /* that was the return type */
        } else {
            buffer_append(buffer, at, 1);
        }
    }
    if (buffer->count == first)
        buffer_append(buffer, signature, length);
}
