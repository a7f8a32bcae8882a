#include "print/shown_rows.h"

#include "base/macros.h"

struct node {
    const struct row *row;
    struct node *parent; /* the nearest that may be shown */
    int64_t depth;
    VECTOR(struct node *) children;
};

/* Nodes lie in the table's order, so among equals a parent comes before its children. */
static int longest_first(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    int order = COMPARE(b->row->cells[0].integer, a->row->cells[0].integer);
    return order ? order : COMPARE(a, b);
}

static void add_children(struct shown_rows *shown, struct node *parent, size_t level)
{
    VECTOR_EACH (child, &parent->children) {
        VECTOR_PUSH(shown, (struct shown_row){(*child)->row, level});
        add_children(shown, *child, level + 1);
    }
}

static struct shown_rows choose_in_tree(const struct table *table, size_t depth_column,
                                        size_t limit, bool with_minor)
{
    struct node *root = memory_zeroed(table->rows.count + 1, sizeof *root), *latest = root;
    VECTOR(struct node *) candidates = {0};
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct row *row = table->rows.items[i];
        int64_t depth = row->cells[depth_column].integer;
        while (latest != root && latest->depth >= depth)
            latest = latest->parent;
        if (row->minor && !with_minor)
            continue;
        root[i + 1] = (struct node){row, latest, depth};
        latest = &root[i + 1];
        VECTOR_PUSH(&candidates, latest);
    }
    VECTOR_SORT(&candidates, longest_first);
    for (size_t i = 0; i < LESSER(candidates.count, limit); i++)
        VECTOR_PUSH(&candidates.items[i]->parent->children, candidates.items[i]);
    struct shown_rows shown = {0};
    add_children(&shown, root, 0);
    for (size_t i = 0; i <= table->rows.count; i++)
        VECTOR_FREE(&root[i].children);
    VECTOR_FREE(&candidates);
    free(root);
    return shown;
}

struct shown_rows table_choose_rows(const struct table *table, size_t limit, bool with_minor)
{
    limit = limit ? limit : SIZE_MAX;
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].type == COLUMN_DEPTH)
            return choose_in_tree(table, i, limit, with_minor);
    struct shown_rows shown = {0};
    for (size_t i = 0; i < table->rows.count && shown.count < limit; i++)
        if (with_minor || !table->rows.items[i]->minor)
            VECTOR_PUSH(&shown, (struct shown_row){table->rows.items[i]});
    return shown;
}
