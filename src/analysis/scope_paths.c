#include "analysis/scope_paths.h"

/* Labels are reviewed when the paths reach this many, and again at each doubling. */
enum { FIRST_REVIEW_PATHS = 32768, RECENT_SCOPES = 1024 };

struct scope_paths {
    struct labels labels;
    struct arena arena;
    struct map by_parent_and_label;
    VECTOR(struct scope_path *) all;
    size_t review_at;
    struct recent_scope {
        uint64_t id;
        const struct scope_path *path;
    } recent[RECENT_SCOPES];
};

static uint64_t key_of(const struct scope_path *parent, const struct label *label)
{
    return (uint64_t)scope_path_index(parent) << 32 | label->index;
}

static const struct scope_path *child_of(struct scope_paths *paths, const struct scope_path *parent,
                                         struct label *label, enum scope_kind kind)
{
    struct scope_path *path = map_get(&paths->by_parent_and_label, key_of(parent, label));
    if (path)
        return path;
    path = ARENA_NEW(&paths->arena, struct scope_path);
    VECTOR_PUSH(&paths->all, path);
    bool autotuning = kind == SCOPE_AUTOTUNE || (parent && parent->autotuning);
    *path = (struct scope_path){(uint32_t)paths->all.count, kind, autotuning, parent, label};
    map_put(&paths->by_parent_and_label, key_of(parent, label), path);
    return path;
}

static void review(void *state)
{
    struct scope_paths *paths = state;
    paths->review_at = GREATER(paths->review_at, paths->all.count * 2);
    if (!labels_review(&paths->labels))
        return;
    map_free(&paths->by_parent_and_label);
    VECTOR_EACH (each, &paths->all) {
        struct scope_path *path = *each;
        if (path->merged_into)
            continue;
        path->parent = scope_path_current(path->parent);
        path->label = label_current(path->label);
        path->merged_into = map_get(&paths->by_parent_and_label, key_of(path->parent, path->label));
        if (!path->merged_into)
            map_put(&paths->by_parent_and_label, key_of(path->parent, path->label), path);
    }
}

static const struct scope_path *find(struct scope_paths *paths, const struct scope *scope,
                                     bool replayed)
{
    if (!scope)
        return NULL;
    struct recent_scope *recent = &paths->recent[scope->id % RECENT_SCOPES];
    if (LIKELY(recent->path && recent->id == scope->id))
        return scope_path_current(recent->path);
    const struct scope_path *parent = find(paths, scope->parent, replayed);
    struct label *label = labels_find(&paths->labels, scope->name, scope->kind);
    label->repeats |= replayed && !scope->thread;
    *recent = (struct recent_scope){scope->id, child_of(paths, parent, label, scope->kind)};
    return recent->path;
}

const struct scope_path *scope_path_of(struct scope_paths *paths, const struct scope *scope)
{
    return find(paths, scope, false);
}

static const struct scope_path *enclosed_path(struct scope_paths *paths,
                                              const struct scope_path *base,
                                              const struct operation *parent, unsigned depth)
{
    if (!parent || depth == LIMIT_SCOPE_DEPTH)
        return base;
    base = enclosed_path(paths, base, parent->parent, depth + 1);
    if (!operation_is_in_paths(parent))
        return base;
    /* A pass takes the name of a label that is around it alone. */
    if (parent->work->kind == OPERATION_PASS && parent->parent &&
        parent->parent->work->name == parent->work->name)
        return base;
    struct label *label = labels_find(&paths->labels, parent->work->name, SCOPE_USER);
    return child_of(paths, base, label, SCOPE_ENCLOSING);
}

const struct scope_path *scope_path_of_operation(struct scope_paths *paths,
                                                 const struct operation *operation)
{
    const struct scope_path *path =
        find(paths, operation->scope, operation->flags & OPERATION_REPLAYED);
    return operation->parent ? enclosed_path(paths, path, operation->parent, 0) : path;
}

void path_append_part(struct buffer *buffer, const char *text, size_t length, char separator)
{
    for (size_t i = 0; i < length; i++) {
        if (text[i] == separator || text[i] == '\\')
            buffer_append(buffer, "\\", 1);
        buffer_append(buffer, &text[i], 1);
    }
}

static void append_path(struct buffer *buffer, const struct scope_path *path)
{
    if (path->parent) {
        append_path(buffer, path->parent);
        buffer_append(buffer, "/", 1);
    }
    path_append_part(buffer, path->label->text, path->label->length, '/');
}

void row_set_scope_path(struct row *row, size_t column, const struct scope_path *path)
{
    if (!path)
        return;
    struct buffer text = {0};
    append_path(&text, scope_path_current(path));
    row_set_bytes(row, column, buffer_text(&text), text.count);
    VECTOR_FREE(&text);
}

static void open_paths(void *state, struct analysis *analysis)
{
    struct scope_paths *paths = state;
    paths->labels.keep_numbers = analysis->options.keep_numbers;
    paths->review_at = FIRST_REVIEW_PATHS;
}

static void add(void *state, const struct event *event)
{
    struct scope_paths *paths = state;
    if (event->kind == EVENT_SCOPE_BEGIN && !event->scope->original)
        label_use(scope_path_of(paths, event->scope)->label, event->thread);
    else if (event->kind == EVENT_OPERATION && event->operation->flags & OPERATION_ENCLOSES)
        label_use(labels_find(&paths->labels, event->operation->work->name, SCOPE_USER),
                  event->operation->queue);
    if (UNLIKELY(paths->labels.crowded || paths->all.count >= paths->review_at))
        review(paths);
}

static void close_paths(void *state)
{
    struct scope_paths *paths = state;
    labels_free(&paths->labels);
    arena_free(&paths->arena);
    map_free(&paths->by_parent_and_label);
    VECTOR_FREE(&paths->all);
}

const struct fold scope_paths_fold = {
    .size = sizeof(struct scope_paths),
    .events = EVENT_BIT(EVENT_SCOPE_BEGIN) | EVENT_BIT(EVENT_OPERATION),
    .open = open_paths,
    .add = add,
    .finish = review,
    .close = close_paths,
};
