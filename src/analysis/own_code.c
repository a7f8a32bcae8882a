#include "analysis/own_code.h"

#include "analysis/scope_paths.h"
#include "base/map.h"

#include <ctype.h>
#include <string.h>

/* The innermost frame of the highest standing is a stack's own line. */
enum standing {
    STANDING_PROFILER,
    STANDING_FRAMEWORK, /* also generated code, and the language's own library */
    STANDING_LAUNCHER,  /* a package's command, or code with no file */
    STANDING_PACKAGE,
    STANDING_USER,
};

struct choice {
    const struct frame *frame;
    enum standing standing;
    bool chosen;
};

struct chooser {
    struct own_code own_code;
    const struct timeline *timeline;
    const char *own;
    bool own_matched;
    VECTOR(struct choice) by_frame;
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

static enum standing standing_of(const struct frame *frame)
{
    const char *path = frame->path->text, *installed = strstr(path, "-packages/");
    const char *base_name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (contains_any(path, profiler_parts))
        return STANDING_PROFILER;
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

static void rate_frame(struct chooser *chooser, const struct frame *frame)
{
    struct choice choice = {frame, standing_of(frame)};
    choice.chosen =
        choice.standing > STANDING_PROFILER && is_chosen(chooser->own, frame->path->text);
    chooser->own_matched |= choice.chosen;
    if (frame->line) {
        uint64_t place = (uint64_t)frame->path->index << 32 | frame->line;
        if (!map_get(&chooser->by_place, place))
            map_put(&chooser->by_place, place, (void *)frame);
        choice.frame = map_get(&chooser->by_place, place);
    }
    VECTOR_PUSH(&chooser->by_frame, choice);
}

static const struct choice *choice_of(const struct chooser *chooser, const struct frame *frame)
{
    return &chooser->by_frame.items[frame ? frame->index : 0];
}

/* Its parent has a lower index, and so has been rated. */
static void rate_stack(struct chooser *chooser, const struct stack *stack)
{
    struct stack_lines lines =
        chooser->own_code.by_stack.items[stack->parent ? stack->parent->index : 0];
    const struct choice *last = choice_of(chooser, stack->frame);
    if (last->standing > STANDING_PROFILER) {
        if (last->standing >= choice_of(chooser, lines.usual)->standing)
            lines.usual = last->frame;
        if (last->chosen || !choice_of(chooser, lines.own)->chosen)
            lines.own = last->chosen ? last->frame : lines.usual;
        if (last->standing > STANDING_LAUNCHER ||
            last->standing >= choice_of(chooser, lines.inner)->standing)
            lines.inner = last->frame;
    }
    VECTOR_PUSH(&chooser->own_code.by_stack, lines);
}

static void rate_what_is_new(void *state)
{
    struct chooser *chooser = state;
    const struct timeline *timeline = chooser->timeline;
    while (chooser->by_frame.count <= timeline_count(timeline, FIELD_FRAME))
        rate_frame(chooser, timeline_frame(timeline, (uint32_t)chooser->by_frame.count));
    while (chooser->own_code.by_stack.count <= timeline_count(timeline, FIELD_STACK))
        rate_stack(chooser, timeline_stack(timeline, (uint32_t)chooser->own_code.by_stack.count));
}

bool own_code_is_plumbing(const struct own_code *own_code, const struct frame *frame)
{
    const struct chooser *chooser = (const struct chooser *)own_code;
    const struct choice *choice = choice_of(chooser, frame);
    return choice->standing <= STANDING_FRAMEWORK && !choice->chosen;
}

bool own_code_missed(const struct own_code *own_code)
{
    const struct chooser *chooser = (const struct chooser *)own_code;
    return chooser->own && !chooser->own_matched;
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
    struct chooser *chooser = state;
    chooser->timeline = analysis->timeline;
    chooser->own = analysis->options.own;
    VECTOR_PUSH(&chooser->by_frame, (struct choice){0});
    VECTOR_PUSH(&chooser->own_code.by_stack, (struct stack_lines){0});
}

static void close_own_code(void *state)
{
    struct chooser *chooser = state;
    VECTOR_FREE(&chooser->own_code.by_stack);
    VECTOR_FREE(&chooser->by_frame);
    map_free(&chooser->by_place);
}

const struct fold own_code_fold = {
    .size = sizeof(struct chooser),
    .open = open_own_code,
    .pause = rate_what_is_new,
    .takes_parts = true,
    .close = close_own_code,
};
