#include "base/options.h"

#include "base/spelling.h"

#include <string.h>

static int refuse_unknown(const struct option_reader *reader, const char *argument, size_t length,
                          struct error *error)
{
    size_t dashes = strspn(argument, "-");
    struct spelling spelling = spelling_begin(argument + dashes, length - dashes);
    for (size_t i = 0; i < reader->spec_count; i++)
        spelling_consider(&spelling, reader->specs[i].name);
    if (spelling.nearest)
        error_set(error, "unknown option '%.*s'; did you mean '--%s'?", (int)length, argument,
                  spelling.nearest);
    else
        error_set(error, "unknown option '%.*s'; see 'gputape %s --help'", (int)length, argument,
                  reader->command);
    return OPTION_ERROR;
}

/* Also finds a value that is part of the argument. */
static int find_spec(const struct option_reader *reader, const char *argument, const char **value,
                     struct error *error)
{
    bool is_long = argument[1] == '-';
    size_t length = strcspn(argument, "=");
    for (size_t i = 0; i < reader->spec_count; i++) {
        const struct option_spec *spec = &reader->specs[i];
        if (is_long && strlen(spec->name) == length - 2 &&
            strncmp(spec->name, argument + 2, length - 2) == 0) {
            *value = argument[length] ? argument + length + 1 : NULL;
            return (int)i;
        }
        if (!is_long && spec->letter == argument[1]) {
            *value = argument[2] ? argument + 2 + (argument[2] == '=') : NULL;
            return (int)i;
        }
    }
    return refuse_unknown(reader, argument, length, error);
}

int option_next(struct option_reader *reader, const char **value, struct error *error)
{
    *value = NULL;
    if (!reader->only_operands && *reader->arguments && strcmp(*reader->arguments, "--") == 0) {
        reader->only_operands = true;
        reader->arguments++;
    }
    if (!*reader->arguments)
        return OPTION_END;
    const char *argument = *reader->arguments++;
    if (reader->only_operands || argument[0] != '-' || !argument[1]) {
        *value = argument;
        return OPTION_OPERAND;
    }
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
        return OPTION_HELP;

    int found = find_spec(reader, argument, value, error);
    if (found < 0)
        return found;
    const struct option_spec *spec = &reader->specs[found];
    if (!spec->value && *value) {
        error_set(error, "option '--%s' takes no value", spec->name);
        return OPTION_ERROR;
    }
    if (spec->value && !spec->optional && !*value) {
        if (!*reader->arguments || strcmp(*reader->arguments, "--") == 0) {
            error_set(error, "option '--%s' needs a value: %s", spec->name, spec->value);
            return OPTION_ERROR;
        }
        *value = *reader->arguments++;
    }
    return found;
}
