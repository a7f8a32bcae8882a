/* Sums operations by the place that they came from, and at the end grows a tree from the sums. */
#include "analysis/call_tree.h"
#include "analysis/histogram.h"
#include "analysis/scope_paths.h"

#include <math.h>
#include <string.h>

struct leaf {
    const void *place; /* a scope's path, or a stack */
    const struct work *work;
    uint64_t operations;
    int64_t total_ns;
    double squares;
};

struct scope_sums {
    const struct scope_path *path;
    uint64_t calls;
    int64_t host_ns;
    double *metrics;
    uint64_t capturing_id; /* an instance whose launches went into a graph instead of running */
    uint64_t replay_id;    /* the last replay for which its numbers were added */
    struct call_node *node;
};

struct tree_builder {
    struct call_tree tree;
    struct map leaf_by_key;
    VECTOR(struct leaf *) leaves;
    VECTOR(struct scope_sums) by_path;
    VECTOR(struct call_node *) by_stack;
    VECTOR(uint8_t) metric_plus_one_by_name;
};

static uint32_t operation_key(const struct work *work)
{
    return work->name->index * 16 + work->kind % 16;
}

static void add_leaf(struct tree_builder *builder, const void *place, uint32_t place_index,
                     const struct operation *operation)
{
    uint64_t key = (uint64_t)place_index << 32 | operation_key(operation->work);
    struct leaf *leaf = map_get(&builder->leaf_by_key, key);
    if (UNLIKELY(!leaf)) {
        leaf = ARENA_NEW(&builder->tree.arena, struct leaf);
        *leaf = (struct leaf){place, operation->work};
        map_put(&builder->leaf_by_key, key, leaf);
        VECTOR_PUSH(&builder->leaves, leaf);
    }
    leaf->operations++;
    int64_t duration_ns = operation_duration_ns(operation);
    leaf->total_ns = sum_bounded(leaf->total_ns, duration_ns);
    leaf->squares += (double)duration_ns * (double)duration_ns;
}

static void attach_leaf(struct call_tree *tree, struct call_node *parent, const struct leaf *leaf)
{
    const struct work *work = leaf->work;
    bool named = work->name->length;
    struct call_node like = {
        .key = operation_key(work),
        .kind = NODE_OPERATION,
        .name = named ? work->name->text : operation_kind_name(work->kind),
        .name_length = named ? work->name->length : strlen(operation_kind_name(work->kind)),
        .operation_kind = work->kind,
    };
    struct call_node *node = call_tree_child(tree, parent, &like);
    double total_ns = (double)leaf->total_ns;
    node->operations += leaf->operations;
    node->variance += fmax(leaf->squares - total_ns * total_ns / (double)leaf->operations, 0);
    node->total_ns = sum_bounded(node->total_ns, leaf->total_ns);
}

static bool is_leaf(const struct operation *operation)
{
    return !(operation->flags & (OPERATION_ENCLOSES | OPERATION_SHADOW));
}

static void close_builder(void *state)
{
    struct tree_builder *builder = state;
    call_tree_free(&builder->tree);
    map_free(&builder->leaf_by_key);
    VECTOR_FREE(&builder->leaves);
    VECTOR_FREE(&builder->by_path);
    VECTOR_FREE(&builder->by_stack);
    VECTOR_FREE(&builder->metric_plus_one_by_name);
}

/* ---- By scope ---- */

static struct scope_sums *sums_of(struct tree_builder *builder, const struct scope_path *path)
{
    struct scope_sums *sums = VECTOR_AT(&builder->by_path, path->index);
    sums->path = path;
    return sums;
}

/* Such as PyTorch's "sequence", which ties a backward operator to its forward. */
static bool is_identifier(const char *key)
{
    size_t length = strlen(key);
    return strcmp(key, "sequence") == 0 ||
           (length >= 2 && strcasecmp(key + length - 2, "id") == 0 &&
            (length == 2 || strchr(" _.-", key[length - 3])));
}

static size_t new_metric(struct call_tree *tree, const char *key)
{
    if (strncmp(key, "flops", 5) == 0 && !key[5 + strspn(key + 5, "0123456789")])
        return METRIC_FLOPS;
    if (strcmp(key, "bytes") == 0)
        return METRIC_BYTES;
    return tree->metric_count;
}

/* MOST_METRICS for a number that is not summed. */
static size_t metric_of(struct tree_builder *builder, const struct name *key, enum scope_kind kind)
{
    struct call_tree *tree = &builder->tree;
    uint8_t *known = VECTOR_AT(&builder->metric_plus_one_by_name, key->index);
    if (!*known && is_identifier(key->text))
        *known = UINT8_MAX;
    if (*known == UINT8_MAX)
        return MOST_METRICS;
    size_t metric = *known ? *known - 1u : new_metric(tree, key->text);
    /* A kernel's other numbers are its settings, such as warps. */
    if (kind == SCOPE_KERNEL && metric > METRIC_BYTES)
        return MOST_METRICS;
    tree->metrics_left_out |= metric == MOST_METRICS;
    if (metric == tree->metric_count && metric < MOST_METRICS)
        tree->metric_names[tree->metric_count++] = key->text;
    *known = (uint8_t)(metric + 1);
    return metric;
}

static void add_metrics(struct tree_builder *builder, struct scope_sums *sums,
                        const struct scope *scope)
{
    for (const struct attribute *each = scope->attributes; each; each = each->next) {
        if (each->text || !isfinite(each->number))
            continue;
        size_t metric = metric_of(builder, each->key, scope->kind);
        if (metric == MOST_METRICS)
            continue;
        if (!sums->metrics)
            sums->metrics = arena_zeroed(&builder->tree.arena, MOST_METRICS * sizeof(double));
        sums->metrics[metric] += each->number;
    }
}

/* A captured scope's work is done at each replay, and so its numbers count then. */
static APART void add_replayed_metrics(struct tree_builder *builder,
                                       const struct operation *operation)
{
    const struct call *launch = operation->launch;
    for (const struct scope *scope = operation->scope; scope && scope != launch->scope;
         scope = scope->parent) {
        const struct scope *captured = scope->original ? scope->original : scope;
        if (!captured->attributes)
            continue;
        struct scope_sums *sums = sums_of(builder, scope_path_of(scope));
        uint64_t replay_id = launch->launch_id << 24 ^ captured->id;
        if (sums->replay_id != replay_id)
            add_metrics(builder, sums, captured);
        sums->replay_id = replay_id;
    }
}

static void add_scope_end(struct tree_builder *builder, const struct scope *scope)
{
    struct scope_sums *sums = sums_of(builder, scope_path_of(scope));
    sums->calls += !scope->original;
    sums->host_ns = sum_bounded(sums->host_ns, GREATER(scope->end_ns - scope->begin_ns, 0));
    if (scope->attributes && sums->capturing_id != scope->id)
        add_metrics(builder, sums, scope);
}

static APART void add_aside(struct tree_builder *builder, const struct batch_event *event)
{
    if (event->kind == EVENT_SCOPE_END)
        add_scope_end(builder, event->scope);
    else if (event->kind == EVENT_CALL && event->call->flags & CALL_CAPTURED)
        for (const struct scope *scope = event->call->scope; scope; scope = scope->parent)
            sums_of(builder, scope_path_of(scope))->capturing_id = scope->id;
}

static HOT_LOOP void add_by_scope(void *state, const struct annotated_batch *annotated)
{
    const struct batch *batch = annotated->batch;
    for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
        for (size_t i = walk.first; i < walk.end; i++) {
            const struct operation *operation = batch_operation(batch, i);
            if (!is_leaf(operation))
                continue;
            add_leaf(state, annotated->paths[i], scope_path_index(annotated->paths[i]), operation);
            if (operation->flags & OPERATION_REPLAYED && operation->launch)
                add_replayed_metrics(state, operation);
        }
        if (walk.aside)
            add_aside(state, walk.aside);
    }
}

static struct call_node *node_of_path(struct tree_builder *builder, const struct scope_path *path)
{
    if (!(path = scope_path_current(path)))
        return &builder->tree.root;
    struct call_node *node = VECTOR_AT(&builder->by_path, path->index)->node;
    if (node)
        return node;
    struct call_node like = {
        .key = path->label->index,
        .kind = NODE_SCOPE,
        .name = path->label->text,
        .name_length = path->label->length,
        .scope_kind = path->kind,
        .is_part = path->label->family->names_parts,
    };
    node = call_tree_child(&builder->tree, node_of_path(builder, path->parent), &like);
    return builder->by_path.items[path->index].node = node;
}

static void finish_by_scope(void *state)
{
    struct tree_builder *builder = state;
    for (size_t i = 0; i < builder->by_path.count; i++) {
        struct scope_sums sums = builder->by_path.items[i];
        if (!sums.path)
            continue;
        struct call_node *node = node_of_path(builder, sums.path);
        node->calls += sums.calls;
        node->host_ns = sum_bounded(node->host_ns, sums.host_ns);
        for (size_t metric = 0; node->metrics && sums.metrics && metric < MOST_METRICS; metric++)
            node->metrics[metric] += sums.metrics[metric];
        if (!node->metrics)
            node->metrics = sums.metrics;
    }
    VECTOR_EACH (leaf, &builder->leaves)
        attach_leaf(&builder->tree, node_of_path(builder, (*leaf)->place), *leaf);
    call_tree_sum_up(&builder->tree);
}

static void open_by_scope(void *state, struct analysis *analysis)
{
    struct tree_builder *builder = state;
    analysis_require(analysis, &scope_paths_fold);
    builder->tree = (struct call_tree){
        .root = {.name = ""},
        .metric_names = {[METRIC_FLOPS] = "flops", [METRIC_BYTES] = "bytes"},
        .metric_count = METRIC_BYTES + 1,
    };
}

const struct fold scope_tree_fold = {
    .size = sizeof(struct tree_builder),
    .open = open_by_scope,
    .add = add_by_scope,
    .takes_parts = true,
    .finish = finish_by_scope,
    .close = close_builder,
};

/* ---- By stack ---- */

static HOT_LOOP void add_by_stack(void *state, const struct annotated_batch *annotated)
{
    const struct batch *batch = annotated->batch;
    for (size_t i = 0; i < batch->operation_count; i++) {
        const struct stack *stack = batch_operation(batch, i)->stack;
        if (is_leaf(batch->operations[i]))
            add_leaf(state, stack, stack ? stack->index : 0, batch->operations[i]);
    }
}

static struct call_node *node_of_stack(struct tree_builder *builder, const struct stack *stack)
{
    if (!stack || !stack->frame)
        return &builder->tree.root;
    struct call_node *node = *VECTOR_AT(&builder->by_stack, stack->index);
    if (node)
        return node;
    struct call_node like = {
        .key = stack->frame->index,
        .kind = NODE_FRAME,
        .name = stack->frame->function->text,
        .name_length = stack->frame->function->length,
        .frame = stack->frame,
    };
    node = call_tree_child(&builder->tree, node_of_stack(builder, stack->parent), &like);
    return builder->by_stack.items[stack->index] = node;
}

static void finish_by_stack(void *state)
{
    struct tree_builder *builder = state;
    builder->tree.root.name = "";
    VECTOR_EACH (leaf, &builder->leaves)
        attach_leaf(&builder->tree, node_of_stack(builder, (*leaf)->place), *leaf);
    call_tree_sum_up(&builder->tree);
}

const struct fold stack_tree_fold = {
    .size = sizeof(struct tree_builder),
    .add = add_by_stack,
    .takes_parts = true,
    .finish = finish_by_stack,
    .close = close_builder,
};
