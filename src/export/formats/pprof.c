/* pprof's profile.proto. Its repeated fields may come in any order, so it is written as the tree
 * is walked: a function and a location for each node, and a sample for each leaf. */
#include "export/protobuf.h"
#include "export/tree.h"

#include "analysis/host_time.h"
#include "base/macros.h"

/* Field numbers, by message. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
};
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUE };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

struct profile {
    FILE *stream;
    bool is_of_host;
    struct buffer out;
    struct dictionary strings, functions, locations;
    VECTOR(uint64_t) path; /* of locations, outermost first */
};

/* Numbers the keys from 1, and says whether this one is new. */
static bool enter(struct dictionary *dictionary, const void *key, size_t size, uint64_t *id)
{
    struct dictionary_entry *entry = dictionary_enter(dictionary, key, size);
    bool fresh = !entry->value;
    if (fresh)
        entry->value = (void *)dictionary->count;
    *id = (uintptr_t)entry->value;
    return fresh;
}

/* Not to be called inside a message. */
static uint64_t string_of(struct profile *profile, struct text text)
{
    uint64_t id;
    if (enter(&profile->strings, text.bytes, text.size, &id))
        proto_string(&profile->out, PROFILE_STRING, text);
    return id - 1;
}

static uint64_t function_of(struct profile *profile, const struct call_node *node)
{
    struct text file = node->kind == NODE_FRAME ? text_of_name(node->frame->file) : text_of("");
    uint64_t id, key[] = {string_of(profile, (struct text){node->name, node->name_length}),
                          string_of(profile, file)};
    if (enter(&profile->functions, key, sizeof key, &id)) {
        size_t function = proto_begin(&profile->out, PROFILE_FUNCTION);
        proto_number(&profile->out, FUNCTION_ID, id);
        proto_number(&profile->out, FUNCTION_NAME, key[0]);
        proto_number(&profile->out, FUNCTION_FILE, key[1]);
        proto_end(&profile->out, function);
    }
    return id;
}

static uint64_t location_of(struct profile *profile, const struct call_node *node)
{
    uint64_t id, key[] = {function_of(profile, node), node->frame ? node->frame->line : 0};
    if (enter(&profile->locations, key, sizeof key, &id)) {
        size_t location = proto_begin(&profile->out, PROFILE_LOCATION);
        proto_number(&profile->out, LOCATION_ID, id);
        proto_number(&profile->out, LOCATION_MAPPING, 1);
        size_t line = proto_begin(&profile->out, LOCATION_LINE);
        proto_number(&profile->out, LINE_FUNCTION, key[0]);
        proto_number(&profile->out, LINE_NUMBER, key[1]);
        proto_end(&profile->out, line);
        proto_end(&profile->out, location);
    }
    return id;
}

static void flush(struct profile *profile)
{
    fwrite(profile->out.items, 1, profile->out.count, profile->stream);
    profile->out.count = 0;
}

static void write_sample(struct profile *profile, const struct call_node *leaf)
{
    size_t sample = proto_begin(&profile->out, PROFILE_SAMPLE);
    size_t locations = proto_begin(&profile->out, SAMPLE_LOCATIONS);
    for (size_t i = profile->path.count; i; i--)
        proto_varint(&profile->out, profile->path.items[i - 1]);
    proto_end(&profile->out, locations);
    if (!profile->is_of_host)
        proto_number(&profile->out, SAMPLE_VALUE, leaf->operations);
    for (uint32_t state = 0; profile->is_of_host && state < HOST_BLOCKED; state++)
        proto_number(&profile->out, SAMPLE_VALUE,
                     state == leaf->key ? (uint64_t)leaf->total_ns : 0);
    proto_number(&profile->out, SAMPLE_VALUE, (uint64_t)leaf->total_ns);
    proto_end(&profile->out, sample);
    flush(profile);
}

static void write_children(struct profile *profile, const struct call_node *node)
{
    VECTOR_EACH (child, &node->children) {
        /* A state is a kind of value here, so that a function's own time stays its own. */
        if (profile->is_of_host && (*child)->kind == NODE_OPERATION) {
            write_sample(profile, *child);
            continue;
        }
        if (!(*child)->operations)
            continue;
        VECTOR_PUSH(&profile->path, location_of(profile, *child));
        if ((*child)->kind == NODE_OPERATION)
            write_sample(profile, *child);
        write_children(profile, *child);
        profile->path.count--;
    }
}

static void write_sample_type(struct profile *profile, const char *name, const char *unit)
{
    uint64_t name_id = string_of(profile, text_of(name));
    uint64_t unit_id = string_of(profile, text_of(unit));
    size_t type = proto_begin(&profile->out, PROFILE_SAMPLE_TYPE);
    proto_number(&profile->out, VALUE_TYPE, name_id);
    proto_number(&profile->out, VALUE_UNIT, unit_id);
    proto_end(&profile->out, type);
}

/* Without one that has its functions, pprof looks for a binary. */
static void write_mapping(struct profile *profile)
{
    uint64_t file = string_of(profile, text_of("gputape"));
    size_t mapping = proto_begin(&profile->out, PROFILE_MAPPING);
    proto_number(&profile->out, MAPPING_ID, 1);
    proto_number(&profile->out, MAPPING_FILE, file);
    proto_number(&profile->out, MAPPING_HAS_FUNCTIONS, true);
    proto_end(&profile->out, mapping);
}

static void write_tree(const struct export_job *job, const struct call_tree *tree)
{
    struct profile profile = {job->stream, job->by_host};
    string_of(&profile, text_of(""));
    /* Our files are known by beginning with these. */
    string_of(&profile, text_of("operations"));
    string_of(&profile, text_of("count"));
    static const char *const host_types[] = {"cpu", "cpu_wait", "gil_wait"};
    for (size_t i = 0; job->by_host && i < COUNT_OF(host_types); i++)
        write_sample_type(&profile, host_types[i], "nanoseconds");
    if (!job->by_host)
        write_sample_type(&profile, "operations", "count");
    /* The last is the default. */
    write_sample_type(&profile, job->by_host ? "wall" : "gpu_time", "nanoseconds");
    write_mapping(&profile);
    write_children(&profile, &tree->root);
    flush(&profile);
    VECTOR_FREE(&profile.out);
    VECTOR_FREE(&profile.path);
    dictionary_free(&profile.strings);
    dictionary_free(&profile.functions);
    dictionary_free(&profile.locations);
}

static bool write_pprof(struct export_job *job, struct error *error)
{
    (void)error;
    tree_export(job, true, write_tree);
    return true;
}

const struct exporter exporter_pprof = {
    .name = "pprof",
    .summary = "GPU time by stack, for pprof",
    .endings = {".pprof", ".pb"},
    .beginning = BEGINNING("2\0002\noperations2\5count"),
    .traits = EXPORTER_TREE,
    .write = write_pprof,
};
