/* Hatchet's literal JSON as Proton writes it: a tree whose nodes have their own figures only, and
 * then an object for the devices' peak rates, which we leave empty. */
#include "export/tree.h"

#define TIME_METRIC "time (ns)"
#define COUNT_METRIC "count"

struct hatchet {
    struct json_writer json;
    const struct call_tree *tree;
    struct buffer label;
};

static double own_metric(const struct call_node *node, size_t metric)
{
    double value = node->metrics ? node->metrics[metric] : 0;
    VECTOR_EACH (child, &node->children)
        value -= (*child)->metrics ? (*child)->metrics[metric] : 0;
    return value;
}

/* Readers take the list of metrics from the root. */
static void write_metrics(struct hatchet *hatchet, const struct call_node *node)
{
    struct json_writer *json = &hatchet->json;
    bool is_leaf = node->kind == NODE_OPERATION, is_root = node->kind == NODE_ROOT;
    json_begin_object(json_key(json, "metrics"));
    if (is_leaf || is_root) {
        json_integer(json_key(json, TIME_METRIC), is_leaf ? node->total_ns : 0);
        json_unsigned(json_key(json, COUNT_METRIC), is_leaf ? node->operations : 0);
    }
    for (size_t i = 0; i < hatchet->tree->metric_count; i++) {
        const char *name = hatchet->tree->metric_names[i];
        double value = own_metric(node, i);
        bool is_ours = strcmp(name, TIME_METRIC) == 0 || strcmp(name, COUNT_METRIC) == 0 ||
                       strcmp(name, "name") == 0;
        if (!is_ours && (value != 0 || is_root))
            json_real(json_key(json, name), value);
    }
    json_end_object(json);
}

static void write_node(struct hatchet *hatchet, const struct call_node *node)
{
    struct json_writer *json = &hatchet->json;
    struct text name =
        node->kind == NODE_ROOT ? text_of("ROOT") : tree_label(node, &hatchet->label);
    json_begin_object(json);
    json_begin_object(json_key(json, "frame"));
    json_bytes(json_key(json, "name"), name.bytes, name.size);
    json_text(json_key(json, "type"), "function");
    json_end_object(json);
    write_metrics(hatchet, node);
    json_begin_array(json_key(json, "children"));
    VECTOR_EACH (child, &node->children)
        write_node(hatchet, *child);
    json_end_array(json);
    json_end_object(json);
}

static void write_tree(const struct export_job *job, const struct call_tree *tree)
{
    struct hatchet hatchet = {{.stream = job->stream}, tree};
    json_begin_array(&hatchet.json);
    write_node(&hatchet, &tree->root);
    json_begin_object(&hatchet.json);
    json_end_object(&hatchet.json);
    json_end_array(&hatchet.json);
    VECTOR_FREE(&hatchet.label);
}

static bool write_hatchet(struct export_job *job, struct error *error)
{
    (void)error;
    tree_export(job, false, write_tree);
    return true;
}

const struct exporter exporter_hatchet = {
    .name = "hatchet",
    .summary = "GPU time by scope, for proton-viewer and Hatchet",
    .endings = {".hatchet", ".hatchet.json"},
    .beginning = BEGINNING(
        "[{\"frame\":{\"name\":\"ROOT\",\"type\":\"function\"},\"metrics\":{\"time (ns)\":"),
    .traits = EXPORTER_TREE,
    .write = write_hatchet,
};
