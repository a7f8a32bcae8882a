/* nvcc links the CUDA runtime into the program, and turns each `kernel<<<...>>>()` into a call of a
 * host function with the kernel's name and line, which calls a stub. All of that lies between the
 * line that launched and us, and is known only by its functions' names. */
#include "collect/frames/resolver.h"
#include "format/gpu_libraries.h"
#include "timeline/demangle.h"

#include <ctype.h>

#define STUB_MARK "__device_stub_"

static bool begins(const char *text, const char *beginning)
{
    return strncmp(text, beginning, strlen(beginning)) == 0;
}

/* A function's own name, with no scope, type or arguments. The caller frees it. */
static char *identifier_of(const char *symbol)
{
    struct buffer readable = {0};
    const char *text = demangle(symbol, &readable) ? buffer_text(&readable) : symbol;
    for (const char *unnamed; (unnamed = strstr(text, "(anonymous namespace)::")) &&
                              unnamed == text + strcspn(text, "<(");)
        text = strchr(unnamed, ')');
    const char *end = text + strcspn(text, "<("), *begin = end;
    while (begin > text && (isalnum((unsigned char)begin[-1]) || begin[-1] == '_'))
        begin--;
    char *identifier = text_format("%.*s", (int)(end - begin), begin);
    VECTOR_FREE(&readable);
    return identifier;
}

static bool is_of_runtime(const char *symbol, const char *identifier, const char *file,
                          uint32_t line)
{
    if (begins(symbol, "libcudart_static_") || begins(symbol, "_ZN6cudart") ||
        begins(identifier, "__cuda"))
        return true;
    return begins(identifier, "cuda") && isupper((unsigned char)identifier[strlen("cuda")]) &&
           (!line || library_name_begins(file, "cuda_runtime"));
}

/* A stub's name holds its kernel's mangled one. */
static bool is_host_twin(const char *identifier, const char *stub)
{
    char *mangled = text_format("%zu%s", strlen(identifier), identifier);
    bool is_twin = strstr(stub + strlen(STUB_MARK), mangled);
    free(mangled);
    return is_twin;
}

size_t cuda_runtime_frame_count(const struct frame_resolver *resolver,
                                const struct frame_list *stack)
{
    char *stub = NULL;
    size_t count = 0;
    for (bool goes_on = true; goes_on && count < stack->count;) {
        const struct frame_record *frame =
            RECORD_AS(frame, definitions_get(resolver->definitions, stack->items[count]));
        if (frame->language != LANGUAGE_NATIVE)
            break;
        char *symbol = resolver_text(resolver, frame->function);
        char *file = resolver_text(resolver, frame->file), *identifier = identifier_of(symbol);
        const char *mark = strstr(identifier, STUB_MARK);
        if (mark && !stub)
            stub = text_copy(mark);
        goes_on = mark || is_of_runtime(symbol, identifier, file, frame->line);
        count += goes_on || (stub && is_host_twin(identifier, stub));
        free(symbol);
        free(file);
        free(identifier);
    }
    free(stub);
    return count;
}
