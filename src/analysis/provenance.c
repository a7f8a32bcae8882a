#include "analysis/provenance.h"

#include "base/map.h"
#include "print/units.h"

#include <string.h>

enum { MOST_LISTED = 6 };

static const struct process *next_process(const struct timeline *timeline,
                                          const struct process *after)
{
    uint32_t index = after ? after->index + 1 : 1;
    return index <= timeline_count(timeline, FIELD_PROCESS) ? timeline_process(timeline, index)
                                                            : NULL;
}

static void set_properties(struct row *row, size_t column, const struct property *properties)
{
    size_t count = 0;
    for (const struct property *each = properties; each; each = each->next)
        count++;
    struct column *columns = arena_zeroed(row->table->arena, (count + 1) * sizeof *columns);
    struct table *table = row_set_table(row, column, NULL, columns, count);
    struct row *values = table_add_row(table);
    table->is_record = true;
    for (size_t i = 0; properties; properties = properties->next, i++) {
        columns[i].key = arena_copy(table->arena, properties->key->text, properties->key->length);
        row_set_name(values, i, properties->value);
    }
}

void row_set_tapes(struct row *row, size_t column, const struct timeline *timeline)
{
    static const struct column columns[] = {
        {"path", NULL, COLUMN_TEXT},
        {"origin_unix_ns", NULL, COLUMN_ID},
        {"properties", NULL, COLUMN_TABLE},
    };
    struct table *table = row_set_table(row, column, NULL, columns, COUNT_OF(columns));
    for (size_t i = 0; i < timeline_input_count(timeline); i++) {
        const struct timeline_input *input = timeline_input(timeline, i);
        struct row *tape = table_add_row(table);
        row_set_text(tape, 0, input->shown_path);
        row_set_integer(tape, 1, input->origin_unix_ns);
        set_properties(tape, 2, input->properties);
    }
}

void row_set_processes(struct row *row, size_t column, const struct timeline *timeline)
{
    static const struct column columns[] = {
        {"host", NULL, COLUMN_TEXT},        {"pid", NULL, COLUMN_ID},
        {"rank", NULL, COLUMN_ID},          {"command", NULL, COLUMN_TEXT},
        {"properties", NULL, COLUMN_TABLE},
    };
    struct table *table = row_set_table(row, column, NULL, columns, COUNT_OF(columns));
    for (const struct process *process = NULL; (process = next_process(timeline, process));) {
        struct row *each = table_add_row(table);
        row_set_name(each, 0, process->host);
        row_set_integer(each, 1, process->pid);
        if (process->rank >= 0)
            row_set_integer(each, 2, process->rank);
        row_set_name(each, 3, process->command);
        set_properties(each, 4, process->properties);
    }
}

/* Phrases without repeats, of which only the first few are written out. */
struct listing {
    struct buffer *text;
    const char *separator;
    size_t most;
    struct dictionary seen;
};

static void listing_add(struct listing *listing, const char *phrase)
{
    size_t count = listing->seen.count;
    if (*phrase)
        dictionary_enter(&listing->seen, phrase, strlen(phrase));
    if (listing->seen.count > count && count < listing->most)
        buffer_printf(listing->text, "%s%s", count ? listing->separator : "", phrase);
}

static void listing_end(struct listing *listing)
{
    if (listing->seen.count > listing->most)
        buffer_printf(listing->text, " and %zu more", listing->seen.count - listing->most);
    dictionary_free(&listing->seen);
}

void describe_command(struct buffer *text, const struct timeline *timeline)
{
    struct listing commands = {text, "; ", 1};
    for (size_t i = 0; i < timeline_input_count(timeline); i++) {
        const struct name *command =
            property_find(timeline_input(timeline, i)->properties, "command");
        listing_add(&commands, command ? command->text : "");
    }
    if (!commands.seen.count && next_process(timeline, NULL))
        listing_add(&commands, next_process(timeline, NULL)->command->text);
    listing_end(&commands);
}

static int compare_ranks(const void *left, const void *right)
{
    return COMPARE(*(const int32_t *)left, *(const int32_t *)right);
}

static void describe_ranks(struct buffer *text, const struct timeline *timeline)
{
    VECTOR(int32_t) ranks = {0};
    for (const struct process *process = NULL; (process = next_process(timeline, process));)
        if (process->rank >= 0)
            VECTOR_PUSH(&ranks, process->rank);
    VECTOR_SORT(&ranks, compare_ranks);
    for (size_t first = 0, last = 0; first < ranks.count; first = ++last) {
        while (last + 1 < ranks.count && ranks.items[last + 1] - ranks.items[last] <= 1)
            last++;
        bool one = ranks.items[0] == ranks.items[ranks.count - 1];
        buffer_printf(text, "%s%s%d", text->count ? ", " : "",
                      first ? ""
                      : one ? "rank "
                            : "ranks ",
                      ranks.items[first]);
        if (ranks.items[last] > ranks.items[first])
            buffer_printf(text, "-%d", ranks.items[last]);
    }
    VECTOR_FREE(&ranks);
}

void describe_places(struct buffer *text, const struct timeline *timeline)
{
    struct listing hosts = {text, ", ", MOST_LISTED};
    uint32_t processes = timeline_count(timeline, FIELD_PROCESS);
    for (const struct process *process = NULL; (process = next_process(timeline, process));)
        listing_add(&hosts, process->host->text);
    for (size_t i = 0; !processes && i < timeline_input_count(timeline); i++) {
        const struct name *host = property_find(timeline_input(timeline, i)->properties, "host");
        listing_add(&hosts, host ? host->text : "");
    }
    listing_end(&hosts);
    if (processes > 1)
        buffer_printf(text, "%s%s processes", text->count ? ", " : "", count_text(processes).text);
    describe_ranks(text, timeline);
}

const struct name *process_api_property(const struct process *process, enum api api,
                                        const char *what)
{
    char key[64];
    snprintf(key, sizeof key, "%s.%s", api_name(api), what);
    return property_find(process->properties, key);
}

void describe_libraries(struct buffer *text, const struct timeline *timeline)
{
    struct listing libraries = {text, "; ", MOST_LISTED};
    struct buffer phrase = {0};
    for (const struct process *process = NULL; (process = next_process(timeline, process));)
        for (enum api api = 0; api < API_COUNT; api++) {
            const struct name *library = process_api_property(process, api, "library");
            const struct name *version = process_api_property(process, api, "version");
            const struct name *driver = process_api_property(process, api, "driver");
            phrase.count = 0;
            if (library || version || driver)
                buffer_append_text(&phrase, api_name(api));
            if (version)
                buffer_printf(&phrase, " %s", version->text);
            if (driver)
                buffer_printf(&phrase, ", driver %s", driver->text);
            if (library)
                buffer_printf(&phrase, ", %s", library->text);
            listing_add(&libraries, buffer_text(&phrase));
        }
    VECTOR_FREE(&phrase);
    listing_end(&libraries);
}

/* The rest are in the processes' properties. */
static bool matters_to_gpu(const char *package)
{
    static const char *const prefixes[] = {
        "torch",  "triton", "jax",    "tensorflow",  "cupy",  "numba",     "pyopencl",
        "pycuda", "vllm",   "sglang", "transformer", "flash", "deepspeed", "wgpu"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(package, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

void describe_packages(struct buffer *text, const struct timeline *timeline)
{
    static const char prefix[] = "package.";
    struct listing packages = {text, ", ", 2 * MOST_LISTED};
    for (const struct process *process = NULL; (process = next_process(timeline, process));)
        for (const struct property *each = process->properties; each; each = each->next) {
            if (strncmp(each->key->text, prefix, strlen(prefix)) != 0 ||
                !matters_to_gpu(each->key->text + strlen(prefix)))
                continue;
            char *phrase =
                text_format("%s %s", each->key->text + strlen(prefix), each->value->text);
            listing_add(&packages, phrase);
            free(phrase);
        }
    listing_end(&packages);
}

bool timeline_uses_package(const struct timeline *timeline, const char *package)
{
    char key[64];
    snprintf(key, sizeof key, "package.%s", package);
    for (const struct process *process = NULL; (process = next_process(timeline, process));)
        if (property_find(process->properties, key))
            return true;
    return false;
}
