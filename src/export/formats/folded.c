/* Folded stacks: a line for each path, with its nanoseconds. */
#include "export/tree.h"

#include <inttypes.h>

struct folding {
    FILE *stream;
    struct buffer path, label, clean;
};

/* The format has no escapes, so a name's own semicolons and line ends are replaced. */
static void append_name(struct folding *folding, const struct call_node *node)
{
    struct text name = text_as_utf8(tree_label(node, &folding->label), &folding->clean);
    buffer_append_text(&folding->path, folding->path.count ? ";" : "");
    buffer_append_text(&folding->path, name.size ? "" : "(no name)");
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.bytes[i];
        VECTOR_PUSH(&folding->path, (char)(byte == ';' ? ':' : byte < ' ' ? ' ' : byte));
    }
}

static void write_children(struct folding *folding, const struct call_node *node)
{
    size_t path_size = folding->path.count;
    VECTOR_EACH (child, &node->children) {
        append_name(folding, *child);
        if ((*child)->kind == NODE_OPERATION)
            fprintf(folding->stream, "%s %" PRId64 "\n", buffer_text(&folding->path),
                    (*child)->total_ns);
        write_children(folding, *child);
        folding->path.count = path_size;
    }
}

static void write_tree(const struct export_job *job, const struct call_tree *tree)
{
    struct folding folding = {job->stream};
    write_children(&folding, &tree->root);
    VECTOR_FREE(&folding.path);
    VECTOR_FREE(&folding.label);
    VECTOR_FREE(&folding.clean);
}

static bool write_folded(struct export_job *job, struct error *error)
{
    (void)error;
    tree_export(job, true, write_tree);
    return true;
}

const struct exporter exporter_folded = {
    .name = "folded",
    .summary = "GPU time by stack, for flame graphs and speedscope",
    .endings = {".folded", ".collapsed"},
    .traits = EXPORTER_TREE,
    .write = write_folded,
};
