/* Prints a tape's records as they are stored, one JSON object a line. */
#include "base/json_writer.h"
#include "base/macros.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/quantity.h"
#include "cli/command.h"
#include "cli/index_dump.h"
#include "cli/tapes.h"
#include "format/definitions.h"
#include "format/schema.h"
#include "timeline/inputs.h"

#include <string.h>

/* Deeper references are printed as bare ids. */
enum { MAX_NESTING = 100 };

struct dump {
    struct json_writer json;
    struct definitions definitions;
};

static void print_fields(struct dump *dump, const struct record *record, unsigned nesting);

static void print_reference(struct dump *dump, uint64_t id, unsigned nesting)
{
    const struct record *definition = definitions_get(&dump->definitions, (uint32_t)id);
    if (!id) {
        json_null(&dump->json);
    } else if (!definition || nesting > MAX_NESTING) {
        json_unsigned(&dump->json, id);
    } else if (definition->kind == RECORD_name) {
        const struct name_record *name = RECORD_AS(name, definition);
        json_bytes(&dump->json, RECORD_BYTES(name), name->length);
    } else {
        json_begin_object(&dump->json);
        print_fields(dump, definition, nesting + 1);
        json_end_object(&dump->json);
    }
}

static bool refers_to(const struct dump *dump, const struct field_layout *field, uint64_t id)
{
    const struct record *definition = definitions_get(&dump->definitions, (uint32_t)id);
    return !definition || field->type == FIELD_SUBJECT ||
           record_layout(definition->kind)->defines == field->type;
}

static void print_fields(struct dump *dump, const struct record *record, unsigned nesting)
{
    const struct record_layout *layout = record_layout(record->kind);
    json_text(json_key(&dump->json, "event"), layout->name);
    for (unsigned i = 0; i < layout->field_count; i++) {
        const struct field_layout *field = &layout->fields[i];
        uint64_t value = field_get(record, field);
        double real;
        memcpy(&real, &value, sizeof real);
        json_key(&dump->json, field->type == FIELD_BYTES ? "text" : field->name);
        if (field_is_reference(field->type) && refers_to(dump, field, value))
            print_reference(dump, value, nesting);
        else if (field->type == FIELD_BYTES)
            json_bytes(&dump->json, (const char *)record + layout->size, value);
        else if (field->type == FIELD_REAL)
            json_real(&dump->json, real);
        else if (field->type == FIELD_TIME)
            json_integer(&dump->json, (int64_t)value);
        else
            json_unsigned(&dump->json, value);
    }
}

static void dump_source(struct record_source *source, unsigned only_kind)
{
    struct dump dump = {.json = {.stream = stdout}};
    struct source_record next;
    for (enum source_step step;
         !ferror(stdout) && (step = source->next(source, &next)) != SOURCE_END;) {
        if (record_is_definition(next.record->kind))
            definitions_put(&dump.definitions, next.record);
        if (only_kind && next.record->kind != only_kind)
            continue;
        json_begin_object(&dump.json);
        print_fields(&dump, next.record, 0);
        if (!record_is_definition(next.record->kind)) {
            json_key(&dump.json, "on_thread");
            print_reference(&dump, next.thread, 0);
        }
        if (step == SOURCE_RESTATED)
            json_boolean(json_key(&dump.json, "restated"), true);
        json_end_object(&dump.json);
    }
    definitions_free(&dump.definitions);
}

enum { EVENT, SEGMENTS, LEVELS };

static const struct option_spec specs[] = {
    [EVENT] = {"event", "NAME", "only records of this kind, such as operation"},
    [SEGMENTS] = {"segments", NULL, "the segments instead"},
    [LEVELS] = {"levels", "DURATION", "each track instead, in bins about this wide"},
};

struct request {
    int shown; /* the last option given */
    unsigned only_kind;
    int64_t bin_ns;
};

static bool take_option(struct request *request, int option, const char *value, struct error *error)
{
    request->shown = option;
    if (option == EVENT)
        return (request->only_kind = schema_kind_named(value, strlen(value))) ||
               error_set(error, "there is no event '%s'", value);
    if (option == LEVELS)
        return quantity_parse_duration(value, &request->bin_ns, error) &&
               (request->bin_ns > 0 || error_set(error, "--levels needs a duration above 0"));
    return option != OPTION_ERROR;
}

static void dump_input(const struct request *request, struct record_source *source)
{
    if (request->shown == SEGMENTS)
        index_dump_segments(source);
    else if (request->shown == LEVELS)
        index_dump_levels(source, request->bin_ns);
    else
        dump_source(source, request->only_kind);
}

static int run(int argc, char **argv)
{
    struct option_reader reader = {"dump", argv + 1, specs, COUNT_OF(specs)};
    struct error error;
    struct request request = {EVENT};
    size_t path_count = 0;
    const char *value;
    (void)argc;
    for (int option; (option = option_next(&reader, &value, &error)) != OPTION_END;) {
        if (option == OPTION_HELP)
            return COMMAND_WANTS_HELP;
        if (option == OPTION_OPERAND)
            argv[path_count++] = (char *)value;
        else if (!take_option(&request, option, value, &error))
            return command_fail(EXIT_BAD_INPUT, "%s", error.text);
    }

    struct inputs inputs = {0};
    allow_many_open_files();
    bool opened = inputs_open(&inputs, (const char *const *)argv, path_count, false, &error);
    for (enum omission_reason reason = 0; opened && reason < OMISSION_REASON_COUNT; reason++) {
        char *note = omissions_note(&inputs.omissions, reason, &(enum note_level){0});
        if (note)
            command_fail(0, "%s", note);
        free(note);
    }
    for (size_t i = 0; opened && i < inputs.list.count; i++)
        dump_input(&request, inputs.list.items[i].source);
    inputs_free(&inputs);
    if (!opened)
        return command_fail(EXIT_BAD_INPUT, "%s", error.text);
    return fflush(stdout) || ferror(stdout)
               ? command_fail(EXIT_BAD_INPUT, "cannot write the output")
               : 0;
}

const struct command command_dump = {
    .name = "dump",
    .summary = "print a tape's raw records",
    .usage = "TAPE... [OPTION...]",
    .description = "Prints raw records for debugging. Unlike the other commands' output, this may\n"
                   "change between releases.",
    .options = specs,
    .option_count = COUNT_OF(specs),
    .run = run,
};
