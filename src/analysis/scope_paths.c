#include "analysis/scope_paths.h"

/* Labels are reviewed when the paths reach this many, and again at each doubling. */
enum { FIRST_REVIEW_PATHS = 32768 };

struct scope_paths {
    struct labels labels;
    struct arena arena;
    struct map by_parent_and_label;
    VECTOR(struct scope_path *) all;
    size_t review_at;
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
    labels_show_patterns(&paths->labels);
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
                                     bool replayed);

static APART const struct scope_path *give_path(struct scope_paths *paths,
                                                const struct scope *scope, bool replayed)
{
    const struct scope_path *parent = find(paths, scope->parent, replayed);
    struct label *label = labels_find(&paths->labels, scope->name, scope->kind);
    label->repeats |= replayed && !scope->thread;
    return ((struct scope *)scope)->path = child_of(paths, parent, label, scope->kind);
}

static inline const struct scope_path *find(struct scope_paths *paths, const struct scope *scope,
                                            bool replayed)
{
    return !scope || scope->path ? scope_path_of(scope) : give_path(paths, scope, replayed);
}

static APART const struct scope_path *enclosed_path(struct scope_paths *paths,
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

static const struct scope_path *path_of_operation(struct scope_paths *paths,
                                                  const struct operation *operation)
{
    if (UNLIKELY(operation->flags & OPERATION_ENCLOSES))
        label_use(labels_find(&paths->labels, operation->work->name, SCOPE_USER), operation->queue);
    const struct scope_path *path =
        find(paths, operation->scope, operation->flags & OPERATION_REPLAYED);
    return operation->parent ? enclosed_path(paths, path, operation->parent, 0) : path;
}

static void add_aside(struct scope_paths *paths, const struct batch_event *aside)
{
    if (aside->kind == EVENT_SCOPE_BEGIN) {
        const struct scope_path *path = find(paths, aside->scope, false);
        if (!aside->scope->original)
            label_use(path->label, aside->scope->thread);
    } else if (aside->kind != EVENT_SCOPE_END) {
        find(paths, aside->kind == EVENT_MOMENT ? aside->moment->scope : aside->call->scope, false);
    }
}

static HOT_LOOP void annotate_paths(void *state, struct annotated_batch *annotated, void *column)
{
    const struct batch *batch = annotated->batch;
    const struct scope_path **paths = column;
    for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
        for (size_t i = walk.first; i < walk.end; i++)
            paths[i] = path_of_operation(state, batch_operation(batch, i));
        if (walk.aside)
            add_aside(state, walk.aside);
    }
    annotated->paths = paths;
}

static void review_if_due(void *state)
{
    struct scope_paths *paths = state;
    labels_show_patterns(&paths->labels);
    if (paths->labels.crowded || paths->all.count >= paths->review_at)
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
    .open = open_paths,
    .annotate = annotate_paths,
    .column_size = sizeof(struct scope_path *),
    .pause = review_if_due,
    .takes_parts = true,
    .finish = review,
    .close = close_paths,
};
