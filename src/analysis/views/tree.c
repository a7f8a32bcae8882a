/* GPU time by scope or by stack, as a row for each node, parents first. */
#include "analysis/call_tree.h"
#include "analysis/equal_layers.h"
#include "analysis/own_code.h"
#include "analysis/scope_paths.h"
#include "print/units.h"

#include <string.h>

/* People see at most this many rows, and none with less than this share. */
enum { ROWS_SHOWN = 24, DEEP_ROWS_SHOWN = 60 };
#define LEAST_SHARE_SHOWN 0.005

#define HOW_TO_GET_SCOPES                                                                          \
    "Mark code with NVTX, gputape.scope() or gputape_scope_begin(), record with --torch, or try "  \
    "--by stack."

/* Every row repeats its ancestors in its path, which in a deep tree could fill any memory. */
enum { LONGEST_PATH = 16 << 10 };

enum {
    TOTAL,
    SHARE,
    SELF,
    OPERATIONS,
    CALLS,
    LAYERS,
    HOST,
    FLOP_RATE,
    BYTE_RATE,
    FLOPS,
    BYTES,
    METRICS,
    DEPTH,
    KIND,
    NAME,
    PATH,
    LINE,
};

static const struct column columns[] = {
    [TOTAL] = {"total_ns", "total", COLUMN_DURATION},
    [SHARE] = {"share", "share", COLUMN_SHARE},
    [SELF] = {"self_ns", "self", COLUMN_DURATION, 2},
    [OPERATIONS] = {"operations", "operations", COLUMN_COUNT, 4},
    [CALLS] = {"calls", "calls", COLUMN_COUNT, 3},
    [LAYERS] = {"layers", "layers", COLUMN_COUNT, 1},
    [HOST] = {"host_ns", "on host", COLUMN_DURATION, 5},
    [FLOP_RATE] = {"flops_per_second", "compute", COLUMN_FLOP_RATE, 1},
    [BYTE_RATE] = {"bytes_per_second", "bandwidth", COLUMN_BYTE_RATE, 1},
    [FLOPS] = {"flops", NULL, COLUMN_REAL},
    [BYTES] = {"bytes", NULL, COLUMN_REAL},
    [METRICS] = {"metrics", NULL, COLUMN_TABLE},
    [DEPTH] = {"depth", NULL, COLUMN_DEPTH},
    [KIND] = {"kind", NULL, COLUMN_TEXT},
    [NAME] = {"name", "name", COLUMN_KERNEL},
    [PATH] = {"path", NULL, COLUMN_TEXT},
    [LINE] = {"line", "line", COLUMN_PATH},
};

static const struct column metric_columns[] = {
    {"name", NULL, COLUMN_TEXT},
    {"total", NULL, COLUMN_REAL},
};

struct tree_view {
    struct call_tree *tree;
    struct own_code *own_code;
};

struct walk {
    const struct call_tree *tree;
    const struct analysis_options *options;
    struct table *table;
    struct own_code *own_code;
    struct buffer path;
    int64_t least_shown_ns;
    size_t rows_shown, most_rows;
};

static const char *kind_of(const struct call_node *node)
{
    if (node->kind == NODE_OPERATION)
        return operation_kind_name(node->operation_kind);
    return node->kind == NODE_FRAME ? "frame" : "scope";
}

static void set_metrics(const struct walk *walk, struct row *row, const struct call_node *node)
{
    /* With --match, the time is that of only some of the work that the numbers describe. */
    double seconds = walk->options->matched ? 0 : (double)node->total_ns / 1e9;
    if (node->metrics[METRIC_FLOPS] != 0) {
        row_set_real(row, FLOPS, node->metrics[METRIC_FLOPS]);
        row_set_ratio(row, FLOP_RATE, node->metrics[METRIC_FLOPS], seconds);
    }
    if (node->metrics[METRIC_BYTES] != 0) {
        row_set_real(row, BYTES, node->metrics[METRIC_BYTES]);
        row_set_ratio(row, BYTE_RATE, node->metrics[METRIC_BYTES], seconds);
    }
    struct table *others = row_set_table(row, METRICS, NULL, metric_columns, 2);
    for (size_t i = METRIC_BYTES + 1; i < walk->tree->metric_count; i++) {
        if (node->metrics[i] == 0)
            continue;
        struct row *other = table_add_row(others);
        row_set_text(other, 0, walk->tree->metric_names[i]);
        row_set_real(other, 1, node->metrics[i]);
        row_set_real(row, COUNT_OF(columns) + i - METRIC_BYTES - 1, node->metrics[i]);
    }
}

static void append_to_path(struct buffer *path, const struct call_node *node, char separator)
{
    if (node->parent->parent)
        buffer_append(path, &separator, 1);
    if (node->frame)
        frame_append_to_path(path, node->frame);
    else
        path_append_part(path, node->name, node->name_length, separator);
}

static bool is_in_autotuning(const struct call_node *node)
{
    while ((node = node->parent))
        if (node->kind == NODE_SCOPE && node->scope_kind == SCOPE_AUTOTUNE)
            return true;
    return false;
}

/* People pass over frameworks' frames, an autotuner's trials, and operations that only repeat their
 * scope. */
static bool is_worth_showing(const struct walk *walk, const struct call_node *node)
{
    if (node->frame)
        return !own_code_is_plumbing(walk->own_code, node->frame);
    if (!walk->options->bottom_up && is_in_autotuning(node))
        return false;
    if (node->kind != NODE_OPERATION || walk->options->bottom_up || walk->options->by_stack)
        return true;
    const struct call_node *parent = node->parent;
    if (!parent->parent || parent->self_ns < parent->total_ns)
        return true;
    return parent->scope_kind != SCOPE_KERNEL && parent->scope_kind != SCOPE_OPERATOR &&
           (parent->children.count > 1 || strcmp(parent->name, node->name) != 0);
}

static void add_rows(struct walk *walk, const struct call_node *parent, int64_t depth, bool shown)
{
    size_t parent_path_size = walk->path.count;
    for (size_t i = 0; i < parent->children.count; i++) {
        const struct call_node *node = parent->children.items[i];
        struct row *row = table_add_row(walk->table);
        bool in_view =
            shown && node->total_ns >= walk->least_shown_ns &&
            (node->total_ns > walk->least_shown_ns || walk->rows_shown < walk->most_rows);
        row->minor = !in_view || !is_worth_showing(walk, node);
        walk->rows_shown += !row->minor;
        append_to_path(&walk->path, node, walk->options->by_stack ? ';' : '/');
        row_set_integer(row, TOTAL, node->total_ns);
        row_set_ratio(row, SHARE, (double)node->total_ns, (double)walk->tree->root.total_ns);
        row_set_integer(row, SELF, node->self_ns);
        row_set_integer(row, OPERATIONS, (int64_t)node->operations);
        if (node->calls) {
            row_set_integer(row, CALLS, (int64_t)node->calls);
            row_set_integer(row, HOST, node->host_ns);
        }
        if (node->layers)
            row_set_integer(row, LAYERS, (int64_t)node->layers);
        if (node->metrics)
            set_metrics(walk, row, node);
        row_set_integer(row, DEPTH, depth);
        row_set_text(row, KIND, kind_of(node));
        row_set_bytes(row, NAME, node->name, node->name_length);
        if (walk->path.count <= LONGEST_PATH)
            row_set_bytes(row, PATH, buffer_text(&walk->path), walk->path.count);
        if (node->frame && node->frame->line)
            row_set_place(row, LINE, node->frame);
        add_rows(walk, node, depth + 1, in_view);
        walk->path.count = parent_path_size;
    }
}

static int compare_descending(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

struct totals {
    VECTOR(int64_t) ns;
};

static void gather_totals(const struct walk *walk, const struct call_node *parent,
                          struct totals *totals)
{
    for (size_t i = 0; i < parent->children.count; i++) {
        if (is_worth_showing(walk, parent->children.items[i]))
            VECTOR_PUSH(&totals->ns, parent->children.items[i]->total_ns);
        gather_totals(walk, parent->children.items[i], totals);
    }
}

/* No child has more than its parent, so the longest nodes make a tree by themselves. */
static int64_t least_total_shown(const struct walk *walk)
{
    struct totals totals = {0};
    gather_totals(walk, &walk->tree->root, &totals);
    VECTOR_SORT(&totals.ns, compare_descending);
    int64_t least_ns = 0;
    if (totals.ns.count > walk->most_rows)
        least_ns = GREATER(totals.ns.items[walk->most_rows - 1],
                           (int64_t)((double)walk->tree->root.total_ns * LEAST_SHARE_SHOWN));
    if (totals.ns.count)
        least_ns = LESSER(least_ns, totals.ns.items[0]);
    VECTOR_FREE(&totals.ns);
    return least_ns;
}

static bool has_callers(const struct call_tree *tree)
{
    for (size_t i = 0; i < tree->root.children.count; i++)
        if (tree->root.children.items[i]->kind != NODE_OPERATION)
            return true;
    return false;
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    static const char *const titles[2][2] = {
        {"GPU time by scope", "GPU time by scope, from the operations up"},
        {"GPU time by stack", "GPU time by stack, from the operations up"},
    };
    const struct analysis_options *options = &analysis->options;
    const struct tree_view *view = state;
    const struct call_tree *tree = view->tree;
    struct table *table =
        table_new(titles[options->by_stack][options->bottom_up], columns, COUNT_OF(columns));
    if (!has_callers(tree)) {
        table_add_note(table, NOTE_INFO, "%s",
                       options->by_stack ? NO_STACKS_NOTE
                                         : "No scopes were recorded. " HOW_TO_GET_SCOPES);
        return table;
    }
    for (size_t i = METRIC_BYTES + 1; i < tree->metric_count; i++)
        table_add_column(table, (struct column){NULL, tree->metric_names[i], COLUMN_REAL, 6});
    if (tree->metrics_left_out)
        table_add_note(table, NOTE_WARNING, "Only the first %d kinds of number are summed.",
                       MOST_METRICS);
    if (tree->root.self_ns) {
        double share = (double)tree->root.self_ns / (double)tree->root.total_ns;
        table_add_note(table, NOTE_INFO, "%s (%s) was launched with no %s.%s",
                       duration_text(tree->root.self_ns).text, share_text(share).text,
                       options->by_stack ? "stack" : "scope",
                       call_tree_is_bare(tree) && !options->by_stack ? " " HOW_TO_GET_SCOPES : "");
    }
    struct call_tree folded = {0}, inverted = {0};
    tree = call_tree_fold_layers(&folded, tree);
    if (options->bottom_up)
        call_tree_invert(&inverted, tree);
    struct walk walk = {options->bottom_up ? &inverted : tree, options, table, view->own_code};
    walk.most_rows = options->by_stack || options->bottom_up ? DEEP_ROWS_SHOWN : ROWS_SHOWN;
    walk.least_shown_ns = least_total_shown(&walk);
    add_rows(&walk, &walk.tree->root, 0, true);
    VECTOR_FREE(&walk.path);
    call_tree_free(&inverted);
    call_tree_free(&folded);
    return table;
}

static void open_view(void *state, struct analysis *analysis)
{
    struct tree_view *view = state;
    view->own_code = analysis_require(analysis, &own_code_fold);
    view->tree = analysis_require(analysis,
                                  analysis->options.by_stack ? &stack_tree_fold : &scope_tree_fold);
}

static const struct fold fold = {
    .size = sizeof(struct tree_view), .open = open_view, .takes_parts = true};

const struct view view_tree = {
    .name = "tree",
    .summary = "GPU time by scope or by stack, inclusive and self",
    .order = 50,
    .presence = VIEW_IF_ANY,
    .fold = &fold,
    .table = make_table,
};
