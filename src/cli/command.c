#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>

enum { HELP_COLUMN = 30 };

struct option_specs command_options(const struct command *command)
{
    struct option_specs specs = {0};
    if (command->gather_options)
        command->gather_options(&specs);
    for (size_t i = 0; i < command->option_count; i++)
        VECTOR_PUSH(&specs, command->options[i]);
    return specs;
}

static void print_option(const struct option_spec *spec)
{
    int width = spec->letter ? printf("  -%c, --%s", spec->letter, spec->name)
                             : printf("      --%s", spec->name);
    if (spec->value)
        width += printf(spec->optional ? "[=%s]" : " %s", spec->value);
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", spec->help);
}

void command_print_help(const struct command *command)
{
    struct option_specs specs = command_options(command);
    printf("Usage: gputape %s%s%s\n\n%s\n%s", command->name, *command->usage ? " " : "",
           command->usage, command->description, specs.count ? "\n" : "");
    VECTOR_EACH (spec, &specs)
        print_option(spec);
    VECTOR_FREE(&specs);
    if (command->list_title) {
        struct buffer lines = {0};
        command->append_list(&lines);
        printf("\n%s\n%s", command->list_title, buffer_text(&lines));
        VECTOR_FREE(&lines);
    }
}

int command_fail(int status, const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);
    error_set(&error, "%s", error.text);
    fprintf(stderr, "gputape: %s\n", error.text);
    return status;
}
