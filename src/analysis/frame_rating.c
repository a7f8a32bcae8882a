#include "analysis/frame_rating.h"

#include "base/macros.h"
#include "timeline/signature.h"

#include <ctype.h>
#include <string.h>

enum plumbing {
    PLUMBING_PACKAGES,   /* how a path starts below a folder of packages */
    PLUMBING_TELLING,    /* the parts of those that compute something of their own */
    PLUMBING_FOLDERS,    /* anywhere in a path */
    PLUMBING_ROOTS,      /* how a path starts */
    PLUMBING_LIBRARIES,  /* how a binary's name starts */
    PLUMBING_NAMESPACES, /* how a native function's name starts */
    PLUMBING_CALLS,      /* what comes before the first capital in an API's functions */
    PLUMBING_WRAPPERS,   /* whole names of Python functions, for traces that have no source text */
};

static const struct {
    enum plumbing what;
    const char *names;
} plumbing[] = {
#define PLUMBING(what, names) {PLUMBING_##what, names},
#include "analysis/frameworks.def"
};

/* Any other file in angle brackets is generated, or part of the interpreter. */
static const char typed_files[] = "<string> <stdin> <ipython-input <python-input";
static const char profiler_files[] =
    "-packages/gputape/ /python/gputape/ /gputape_hooks/ libgputape";
static const char fetched_sources[] = "/.cargo/registry/ /.cargo/git/ /_deps/ /vcpkg_installed/";

typedef bool name_test(const char *text, const char *name, size_t length);

static bool starts_with(const char *text, const char *name, size_t length)
{
    return strncmp(text, name, length) == 0;
}

static bool equals(const char *text, const char *name, size_t length)
{
    return starts_with(text, name, length) && !text[length];
}

static bool contains(const char *text, const char *name, size_t length)
{
    return memmem(text, strlen(text), name, length);
}

static bool starts_call(const char *text, const char *name, size_t length)
{
    return starts_with(text, name, length) && isupper((unsigned char)text[length]) &&
           (islower((unsigned char)text[length + 1]) || strlen(text) > length + 4);
}

static bool any_name(name_test *test, const char *text, const char *names)
{
    for (size_t length; (length = strcspn(names, " ")); names += length + (names[length] == ' '))
        if (test(text, names, length))
            return true;
    return false;
}

static bool any_plumbing(name_test *test, const char *text, enum plumbing what)
{
    for (size_t i = 0; i < COUNT_OF(plumbing); i++)
        if (plumbing[i].what == what && any_name(test, text, plumbing[i].names))
            return true;
    return false;
}

static const char *after_last(const char *text, char character)
{
    const char *last = strrchr(text, character);
    return last ? last + 1 : text;
}

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

/* ---- Whose code ---- */

/* Inductor names its files by a long hash, wherever its cache is. */
static bool is_generated(const char *base_name)
{
    size_t hash_length = strspn(base_name, "abcdefghijklmnopqrstuvwxyz234567");
    return hash_length >= 48 && strcmp(base_name + hash_length, ".py") == 0;
}

/* Other profilers leave the folder of packages out. */
static const char *below_packages(const char *path)
{
    const char *installed = strstr(path, "-packages/");
    return installed ? strchr(installed, '/') + 1 : path;
}

static enum standing standing_of_file(const struct frame *frame)
{
    const char *path = frame->path->text, *base_name = after_last(path, '/');
    if (any_name(contains, path, profiler_files))
        return STANDING_PROFILER;
    if (any_plumbing(starts_with, below_packages(path), PLUMBING_PACKAGES) ||
        (!frame->line && any_plumbing(starts_with, base_name, PLUMBING_LIBRARIES)))
        return STANDING_FRAMEWORK;
    if (below_packages(path) != path)
        return STANDING_PACKAGE;
    if (!*path || (*path == '<' && !any_name(starts_with, path, typed_files)) ||
        any_plumbing(contains, path, PLUMBING_FOLDERS) || is_generated(base_name) ||
        any_plumbing(starts_with, path, PLUMBING_ROOTS))
        return STANDING_FRAMEWORK;
    if (!frame->line || any_name(contains, path, fetched_sources))
        return STANDING_PACKAGE;
    bool is_command =
        base_name - path >= 5 && strncmp(base_name - 5, "/bin/", 5) == 0 && !strchr(base_name, '.');
    return is_command || strcmp(path, "<string>") == 0 ? STANDING_LAUNCHER : STANDING_USER;
}

/* ---- Native frames ---- */

/* Such as cudaMemcpy, or a program's own hc_clFinish or ggml_vkQueueSubmit around one. */
static bool is_named_after_call(const char *name)
{
    return any_plumbing(starts_call, after_last(name, '_'), PLUMBING_CALLS) && strchr(name, '_');
}

static void rate_native(struct frame_rating *rating, const struct frame *frame)
{
    struct buffer text = {0};
    function_name_append(&text, frame->function->text, frame->function->length);
    const char *name = buffer_text(&text);
    /* With a line, the file says whether a function such as cudaStep is the user's. */
    bool is_apis = !frame->line && any_plumbing(starts_call, name, PLUMBING_CALLS);
    if (is_apis || any_plumbing(starts_with, name, PLUMBING_NAMESPACES)) {
        rating->standing = LESSER(rating->standing, STANDING_FRAMEWORK);
        rating->worth = WORTH_WRAPPER;
    } else if (is_named_after_call(name)) {
        rating->worth = WORTH_WRAPPER;
    } else if (!frame->line && strstr(name, "+0x")) {
        rating->worth = WORTH_NAMELESS;
    }
    VECTOR_FREE(&text);
}

/* ---- Python frames ---- */

/* Whether it has "*args" as a call's last argument, or any "*a, **k". */
static bool forwards_arguments(const char *statement)
{
    for (const char *star = statement; (star = strchr(star, '*')); star++) {
        const char *before = star, *after = star + 1 + word_length(star + 1);
        while (before > statement && before[-1] == ' ')
            before--;
        bool is_argument = before == statement || before[-1] == '(' || before[-1] == ',';
        const char *next = after + strspn(after, ", ");
        if (is_argument && after > star + 1 &&
            (strncmp(next, "**", 2) == 0 || strncmp(star, "*args)", 6) == 0))
            return true;
    }
    return false;
}

/* A loop's own "loss = model(*args, **kwargs)" is neither returned nor in a closure. */
static bool is_python_wrapper(const struct frame *frame)
{
    const char *statement = frame->statement->text + strspn(frame->statement->text, " \t");
    const char *function = frame->function->text, *last = after_last(function, '.');
    /* Code that torch.compile has rewritten stays at its function's first line. */
    if (*statement == '@' && word_length(statement + 1))
        return true;
    bool has_wrappers_name = any_plumbing(equals, last, PLUMBING_WRAPPERS);
    if (!*statement)
        return has_wrappers_name;
    return forwards_arguments(statement) &&
           (has_wrappers_name || strncmp(statement, "return ", 7) == 0 ||
            strstr(function, "<locals>") || strcmp(last, "__call__") == 0);
}

static bool calls_api(const char *statement)
{
    for (const char *dot = statement; (dot = strchr(dot, '.')); dot++)
        if (dot[1 + word_length(dot + 1)] == '(' &&
            any_plumbing(starts_call, dot + 1, PLUMBING_CALLS))
            return true;
    return false;
}

struct frame_rating frame_rate(const struct frame *frame)
{
    struct frame_rating rating = {standing_of_file(frame), WORTH_PLAIN};
    if (frame->language == LANGUAGE_NATIVE) {
        rate_native(&rating, frame);
    } else {
        rating.worth = is_python_wrapper(frame) ? WORTH_WRAPPER : WORTH_PLAIN;
        rating.binds = calls_api(frame->statement->text);
    }
    rating.tells = rating.standing >= STANDING_PACKAGE ||
                   (rating.standing == STANDING_FRAMEWORK &&
                    any_plumbing(starts_with, below_packages(frame->path->text), PLUMBING_TELLING));
    return rating;
}

/* ---- --own ---- */

/* As the "gromacs" in libgromacs_mpi.so.9. */
static bool library_is(const char *base_name, const char *wanted, size_t length)
{
    return strstr(base_name, ".so") && strncmp(base_name, "lib", 3) == 0 &&
           strncasecmp(base_name + 3, wanted, length) == 0 &&
           !isalpha((unsigned char)base_name[3 + length]);
}

/* Whether a package, dotted or not, or a folder or file, makes up whole parts of a path. A version
 * may follow it, as in gromacs-2024.1/. */
static bool path_has(const char *path, const char *wanted, size_t length)
{
    for (const char *at = path; *at; at++) {
        size_t same = 0;
        while (same < length &&
               (at[same] == wanted[same] || (at[same] == '/' && wanted[same] == '.')))
            same++;
        if (same == length && (at == path || at[-1] == '/') &&
            (!at[same] || at[same] == '/' || at[same] == '.' || wanted[length - 1] == '/' ||
             (at[same] == '-' && isdigit((unsigned char)at[same + 1]))))
            return true;
    }
    return false;
}

bool frame_is_within(const struct frame *frame, const char *own)
{
    const char *path = frame->path->text;
    for (; own && *own; own += strspn(own, ", ")) {
        size_t length = strcspn(own, ",");
        if (length &&
            (path_has(path, own, length) || library_is(after_last(path, '/'), own, length)))
            return true;
        own += length;
    }
    return false;
}
