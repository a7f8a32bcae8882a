#include "print/short_name.h"

#include "base/macros.h"
#include "print/terminal.h"

#include <ctype.h>
#include <string.h>

/* A name no longer than this is left alone if it fits. */
enum { SHORT_ENOUGH = 32 };
/* Arguments past this many bytes would fit on no line. */
enum { LIMIT_SHORT_NAME = 2000 };

struct span {
    const char *begin, *end;
};

/* How much of a C++ name to keep. */
struct detail {
    unsigned depth; /* of template arguments */
    bool essential; /* without numbers, repeats and plumbing */
    bool terse;     /* without words that nearly every kernel has */
};

static const struct detail details[] = {
    {3, false, false}, {3, true, false}, {3, true, true}, {2, true, true}, {1, true, true},
};

/* Templates that only carry the argument that says what a kernel does. */
static const char *const wrappers[] = {
    "Kernel",
    "Kernel2",
    "device_kernel",
    "kentry",
    "gpu_kernel_impl",
    "BinaryFunctor",
    "gpu_kernel_impl_nocast",
    "AUnaryFunctor",
    "BUnaryFunctor",
    "ReduceOp",
    "func_wrapper_t",
    "enable_sm90_or_later",
    NULL,
};

static const char *const plumbing[] = {
    "Array",
    "array",
    "OffsetCalculator",
    "TrivialOffsetCalculator",
    "LoadWithCast",
    "LoadWithoutCast",
    "StoreWithCast",
    "StoreWithoutCast",
    "true",
    "false",
    "TensorListMetadata",
    "TensorListScalarListMetadata",
    "unsigned int",
    "unsigned long",
    "void",
    "FusedOptimizerTensorListMetadata",
    NULL,
};

/* Words that nearly every kernel of a library has, in the order in which they are given up. */
static const struct filler {
    const char *word;
    size_t kept; /* bytes at its start */
} fillers[] = {
    {"_execute_segment_k_off_kernel_"},
    {"_execute_kernel"},
    {"_kernel_cuda"},
    {"_kernel_impl"},
    {"_kernel"},
    {"vectorized", 3},
    {"CUDAFunctor_"},
    {"_UserArgs"},
    {"tilesize"},
    {"_tensorop"},
    {"_implicit_gemm"},
    {"_indexed"},
    {"_generated_fort_native"},
};

static size_t size_of(struct span span)
{
    return (size_t)(span.end - span.begin);
}

static bool starts_with(struct span span, const char *prefix)
{
    return size_of(span) >= strlen(prefix) && memcmp(span.begin, prefix, strlen(prefix)) == 0;
}

static bool is_among(struct span span, const char *const *words)
{
    while (*words && !(size_of(span) == strlen(*words) && starts_with(span, *words)))
        words++;
    return *words != NULL;
}

static struct span trimmed(struct span span)
{
    while (span.begin < span.end && *span.begin == ' ')
        span.begin++;
    while (span.begin < span.end && span.end[-1] == ' ')
        span.end--;
    return span;
}

/* The first of some characters outside all brackets, or the span's end. */
static const char *find_outside(struct span span, const char *characters)
{
    int angles = 0, others = 0;
    for (const char *at = span.begin; at < span.end; at++) {
        if (!angles && !others && strchr(characters, *at))
            return at;
        others +=
            (*at == '(' || *at == '{' || *at == '[') - (*at == ')' || *at == '}' || *at == ']');
        angles += others ? 0 : (*at == '<') - (*at == '>');
    }
    return span.end;
}

/* The part of a qualified name that names it: the last, but for lambdas and their operators. */
static struct span telling_part(struct span qualified, struct span *namespace)
{
    struct span telling = {qualified.begin, qualified.begin};
    *namespace = telling;
    for (const char *at = qualified.begin; at < qualified.end;) {
        struct span part = {at, find_outside((struct span){at, qualified.end}, ":")};
        at = part.end + (part.end < qualified.end);
        if (!size_of(part) || *part.begin == '{' || *part.begin == '\'' ||
            starts_with(part, "operator()") || starts_with(part, "(anonymous"))
            continue;
        *namespace = telling;
        telling = part;
    }
    return telling;
}

static struct span word_of(struct span part)
{
    /* An enumerator is a cast and a number. */
    if (starts_with(part, "(") && memrchr(part.begin, ')', size_of(part)))
        return (struct span){(const char *)memrchr(part.begin, ')', size_of(part)) + 1, part.end};
    return trimmed((struct span){part.begin, find_outside(part, "<(")});
}

/* Steps `rest` past a template's next argument. It starts as arguments_of(). */
static bool next_argument(struct span *rest, struct span *argument)
{
    const char *end = find_outside(*rest, ",>");
    if (end == rest->end)
        return false;
    struct span namespace;
    *argument = telling_part(trimmed((struct span){rest->begin, end}), &namespace);
    rest->begin = *end == ',' ? end + 1 : rest->end;
    return true;
}

static struct span arguments_of(struct span part)
{
    const char *open = find_outside(part, "<(");
    return (struct span){open < part.end && *open == '<' ? open + 1 : part.end, part.end};
}

static bool is_inessential(struct span word)
{
    return !size_of(word) || isdigit((unsigned char)*word.begin) || *word.begin == '-' ||
           is_among(word, plumbing);
}

/* Of a wrapper, the longest argument. */
static struct span unwrapped(struct span part)
{
    for (int layers = 0; layers < 4 && is_among(word_of(part), wrappers); layers++) {
        struct span longest = {0}, argument;
        for (struct span rest = arguments_of(part); next_argument(&rest, &argument);)
            if (!is_inessential(word_of(argument)) && size_of(argument) > size_of(longest))
                longest = argument;
        if (!longest.begin)
            break;
        part = longest;
    }
    return part;
}

static void remove_filler(struct buffer *text, const struct filler *filler)
{
    size_t size = strlen(filler->word);
    for (char *at;
         text->count > size && (at = memmem(text->items, text->count, filler->word, size));) {
        memmove(at + filler->kept, at + size, (size_t)(text->items + text->count - at) - size);
        text->count -= size - filler->kept;
    }
}

static void append_part(struct buffer *out, struct span part, struct detail detail, unsigned depth)
{
    if (detail.essential)
        part = unwrapped(part);
    struct span word = word_of(part), argument;
    buffer_append(out, word.begin, size_of(word));
    size_t first = out->count;
    for (struct span rest = arguments_of(part); depth < detail.depth &&
                                                out->count < LIMIT_SHORT_NAME &&
                                                next_argument(&rest, &argument);) {
        if (detail.essential && is_inessential(word_of(argument)))
            continue;
        size_t mark = out->count;
        buffer_append_text(out, mark == first ? "<" : ", ");
        size_t begin = out->count;
        append_part(out, argument, detail, depth + 1);
        if (detail.essential &&
            memmem(out->items + first, mark - first, out->items + begin, out->count - begin))
            out->count = mark;
    }
    if (out->count > first)
        buffer_append_text(out, ">");
}

static void append_function(struct buffer *out, struct span name, struct detail detail)
{
    struct span namespace, part = telling_part(name, &namespace);
    const char *space = find_outside(part, " <(");
    if (space < part.end && *space == ' ') /* after the return type */
        part.begin = space + 1;
    if (is_among(word_of(part), (const char *[]){"kernel", NULL}) && size_of(namespace)) {
        buffer_append(out, namespace.begin, size_of(word_of(namespace)));
        buffer_append_text(out, "::");
    }
    append_part(out, unwrapped(part), detail, 0);
    for (size_t i = 0; detail.terse && i < COUNT_OF(fillers); i++)
        remove_filler(out, &fillers[i]);
}

/* A demangled function has its parameters straight after its name, unlike "shadows (near)". */
static bool is_function(struct span name)
{
    struct span namespace, part = telling_part(name, &namespace);
    const char *open = find_outside(part, "(");
    if (open == part.end)
        return starts_with(name, "void ") && name.end[-1] == '>';
    return open > part.begin && open[-1] != ' ' && (name.end[-1] == ')' || name.end[-1] == ']');
}

static size_t width_of(struct buffer *text)
{
    return text_width(buffer_text(text));
}

/* Generated kernels often differ only in the number that ends them. */
static void append_keeping_number(struct buffer *buffer, struct buffer *name, size_t width)
{
    const char *text = buffer_text(name), *tail = strrchr(text, '_');
    if (width_of(name) <= width || !tail || !tail[1] || tail[1 + strspn(tail + 1, "0123456789")] ||
        strlen(tail) + 12 > width || strncmp(text, "Cijk", 4) == 0) {
        buffer_append_text(buffer, text);
        return;
    }
    buffer_append(buffer, text, text_prefix_size(text, width - strlen(tail) - 2));
    buffer_printf(buffer, "..%s", tail);
}

void short_name_append(struct buffer *buffer, const char *name, size_t length, size_t width)
{
    struct buffer whole = {0}, brief = {0};
    text_append_printable(&whole, name, length);
    const char *text = buffer_text(&whole);
    struct span span = {text, text + whole.count};
    if (width_of(&whole) > LESSER(width, SHORT_ENOUGH) && is_function(span))
        for (size_t i = 0; i < COUNT_OF(details) && (!i || width_of(&brief) > width); i++) {
            brief.count = 0;
            append_function(&brief, span, details[i]);
        }
    struct buffer *result = brief.count ? &brief : &whole;
    for (size_t i = 0; i < COUNT_OF(fillers) && width_of(result) > width; i++)
        remove_filler(result, &fillers[i]);
    append_keeping_number(buffer, result, width);
    VECTOR_FREE(&whole);
    VECTOR_FREE(&brief);
}

void short_path_append(struct buffer *buffer, const char *path, size_t length, size_t most_folders,
                       size_t width)
{
    size_t folders = 0;
    for (size_t i = 0; i < length; i++)
        folders += path[i] == '/';
    for (; folders > (length > width ? 0 : most_folders); folders--) {
        const char *next = (const char *)memchr(path, '/', length) + 1;
        length -= (size_t)(next - path);
        path = next;
    }
    /* The line's number matters more than the start of the file's name. */
    if (length > width && width > 4) {
        buffer_append_text(buffer, "..");
        for (; length > width - 2 || (length && (*path & 0xc0) == 0x80); length--)
            path++;
    }
    text_append_printable(buffer, path, length);
}

void short_scope_append(struct buffer *buffer, const char *path, size_t length, size_t width)
{
    size_t first = 0;
    for (size_t i = 0; i < length && length - first + (first ? 2 : 0) > width; i++)
        if (path[i] == '\\')
            i++;
        else if (path[i] == '/')
            first = i;
    buffer_append_text(buffer, first ? ".." : "");
    text_append_printable(buffer, path + first, length - first);
}
