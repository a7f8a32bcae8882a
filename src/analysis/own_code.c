#include "analysis/own_code.h"

#include "analysis/scope_paths.h"
#include "base/map.h"

#include <ctype.h>
#include <string.h>

/* The innermost frame of the highest standing is a stack's own line. */
enum standing {
    STANDING_UNRATED,
    STANDING_PROFILER,
    STANDING_FRAMEWORK, /* also generated code, and the language's own library */
    STANDING_LAUNCHER,  /* a package's command, or code with no file */
    STANDING_PACKAGE,
    STANDING_USER,
    STANDING_CHOSEN,
};

struct choice {
    const struct frame *frame;
    enum standing standing;
};

struct own_code {
    const char *own;
    bool own_matched;
    VECTOR(struct choice) by_stack, by_frame;
    struct map by_place;
};

static const char *const framework_packages[] = {
    "torch/", "triton/",   "functorch/", "jax/",    "jaxlib/", "tensorflow/", "cupy/",
    "numba/", "pyopencl/", "pycuda/",    "nvidia/", "cuda/",   "nvtx/",       NULL,
};

static const char *const framework_parts[] = {
    "/torch/nn/",        "/torch/_",          "/torch/autograd/", "/torch/optim/",
    "/torch/cuda/",      "/torch/utils/",     "/torch/fx/",       "/torch/amp/",
    "/torch/functional", "/torch/include/",   "/aten/src/ATen/",  "/triton/runtime/",
    "/triton/backends/", "/triton/compiler/", "/.triton/",        "/torchinductor_",
    "/inductor_cache/",  "/lib/python3",      "/lib64/python3",   NULL,
};

static const char *const framework_prefixes[] = {
    "/usr/include/", "/usr/lib/gcc/", "/usr/local/cuda", "/opt/rocm", "/rustc/",
    "../sysdeps/",   "./nptl/",       "../csu/",         "./csu/",    NULL,
};

/* Any other file in angle brackets is generated, or part of the interpreter. */
static const char *const typed_prefixes[] = {"<string>", "<stdin>", "<ipython-input",
                                             "<python-input", NULL};

static const char *const profiler_parts[] = {
    "-packages/gputape/", "/python/gputape/", "/gputape_hooks/", "libgputape", NULL,
};

static bool contains_any(const char *text, const char *const *parts)
{
    while (*parts && !strstr(text, *parts))
        parts++;
    return *parts != NULL;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes != NULL;
}

/* Inductor names its files by a long hash, wherever its cache is. */
static bool is_generated(const char *base_name)
{
    size_t hash_length = strspn(base_name, "abcdefghijklmnopqrstuvwxyz234567");
    return hash_length >= 48 && strcmp(base_name + hash_length, ".py") == 0;
}

/* Whether a package, dotted or not, or a folder or file, makes up whole parts of a path. */
static bool path_has(const char *path, const char *wanted, size_t length)
{
    for (const char *at = path; length && *at; at++) {
        size_t same = 0;
        while (same < length &&
               (at[same] == wanted[same] || (at[same] == '/' && wanted[same] == '.')))
            same++;
        if (same == length && (at == path || at[-1] == '/') &&
            (!at[same] || at[same] == '/' || at[same] == '.' || wanted[length - 1] == '/'))
            return true;
    }
    return false;
}

static bool is_chosen(const char *own, const char *path)
{
    for (; own && *own; own += strspn(own, ", ")) {
        size_t length = strcspn(own, ",");
        if (path_has(path, own, length))
            return true;
        own += length;
    }
    return false;
}

static enum standing standing_of(const struct own_code *own_code, const struct frame *frame)
{
    const char *path = frame->path->text, *installed = strstr(path, "-packages/");
    const char *base_name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (contains_any(path, profiler_parts))
        return STANDING_PROFILER;
    if (is_chosen(own_code->own, path))
        return STANDING_CHOSEN;
    if (installed)
        return starts_with_any(strchr(installed, '/') + 1, framework_packages) ? STANDING_FRAMEWORK
                                                                               : STANDING_PACKAGE;
    if (!*path || (*path == '<' && !starts_with_any(path, typed_prefixes)) ||
        contains_any(path, framework_parts) || is_generated(base_name) ||
        starts_with_any(path, framework_prefixes) || starts_with_any(path, framework_packages))
        return STANDING_FRAMEWORK;
    if (!frame->line)
        return strstr(base_name, ".so") ? STANDING_FRAMEWORK : STANDING_LAUNCHER;
    bool is_command =
        base_name - path >= 5 && strncmp(base_name - 5, "/bin/", 5) == 0 && !strchr(base_name, '.');
    return is_command || strcmp(path, "<string>") == 0 ? STANDING_LAUNCHER : STANDING_USER;
}

static struct choice choice_of_frame(struct own_code *own_code, const struct frame *frame)
{
    struct choice *choice = VECTOR_AT(&own_code->by_frame, frame->index);
    if (choice->standing)
        return *choice;
    *choice = (struct choice){frame, standing_of(own_code, frame)};
    own_code->own_matched |= choice->standing == STANDING_CHOSEN;
    if (frame->line) {
        uint64_t place = (uint64_t)frame->path->index << 32 | frame->line;
        if (!map_get(&own_code->by_place, place))
            map_put(&own_code->by_place, place, (void *)frame);
        choice->frame = map_get(&own_code->by_place, place);
    }
    return *choice;
}

const struct frame *own_code_frame(struct own_code *own_code, const struct stack *stack)
{
    if (!stack)
        return NULL;
    struct choice *known = VECTOR_AT(&own_code->by_stack, stack->index);
    if (UNLIKELY(!known->standing)) {
        known->standing = STANDING_PROFILER;
        for (; stack && known->standing != STANDING_CHOSEN; stack = stack->parent) {
            struct choice choice = stack->frame ? choice_of_frame(own_code, stack->frame) : *known;
            if (choice.standing > known->standing)
                *known = choice;
        }
    }
    return known->frame;
}

bool own_code_is_plumbing(struct own_code *own_code, const struct frame *frame)
{
    return choice_of_frame(own_code, frame).standing <= STANDING_FRAMEWORK;
}

bool own_code_missed(const struct own_code *own_code)
{
    return own_code->own && !own_code->own_matched;
}

void frame_append_place(struct buffer *buffer, const struct frame *frame)
{
    const struct name *name =
        frame->line || !frame->function->length ? frame->file : frame->function;
    buffer_append(buffer, name->text, name->length);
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

static void open_own_code(void *state, struct analysis *analysis)
{
    ((struct own_code *)state)->own = analysis->options.own;
}

static void close_own_code(void *state)
{
    struct own_code *own_code = state;
    VECTOR_FREE(&own_code->by_stack);
    VECTOR_FREE(&own_code->by_frame);
    map_free(&own_code->by_place);
}

const struct fold own_code_fold = {
    .size = sizeof(struct own_code),
    .open = open_own_code,
    .close = close_own_code,
};
