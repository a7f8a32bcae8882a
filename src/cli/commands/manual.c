/* Prints the manual page, in roff. */
#include "cli/command.h"

#include <errno.h>
#include <string.h>

static const char opening[] =
    ".TH GPUTAPE 1 " GPUTAPE_DATE " \"gputape " GPUTAPE_VERSION "\"\n"
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "gputape \\- record what a program's GPUs do, and say where the time went\n"
    ".SH SYNOPSIS\n"
    ".B gputape\n"
    "COMMAND [OPTION...]\n"
    ".br\n"
    ".B gputape \\-\\-version\n"
    ".SH DESCRIPTION\n"
    ".B gputape record\n"
    "runs an unmodified CUDA, AMD, OpenCL, Vulkan or WebGPU program and writes a\n"
    ".IR tape :\n"
    "a small file that survives any crash.\n"
    "The other commands read tapes, and other profilers' traces.\n"
    ".PP\n"
    "An option's value follows = or is the next argument, and \\-\\- ends the options.\n"
    "Every command takes \\-\\-help.\n"
    ".SH COMMANDS\n";

static const char closing[] =
    ".SH EXIT STATUS\n"
    ".B record\n"
    "passes on the program's, or ends by the signal that ended it.\n"
    "Its own failures are 125, and 126 or 127 where the program cannot be run.\n"
    ".PP\n"
    "The other commands exit with 0, with 1 for a finding (\\-\\-strict, \\-\\-fail\\-above),\n"
    "and with 2 for bad usage or input.\n"
    ".SH EXAMPLES\n"
    ".nf\n"
    "gputape record \\-o run.tape \\-\\- python train.py\n"
    "gputape report run.tape\n"
    "gputape export run.tape \\-o run.pftrace\n"
    "gputape diff before.tape after.tape\n"
    ".fi\n";

static void print_escaped(const char *text)
{
    for (const char *start = text; *text; text++) {
        if (*text == '.' && (text == start || text[-1] == '\n'))
            fputs("\\&", stdout);
        if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*text);
    }
}

static void print_line(const char *text)
{
    print_escaped(text);
    putchar('\n');
}

static void print_option(const struct option_spec *option)
{
    fputs(".TP\n\\fB", stdout);
    if (option->letter)
        printf("\\-%c\\fR, \\fB", option->letter);
    fputs("\\-\\-", stdout);
    print_escaped(option->name);
    fputs("\\fR", stdout);
    if (option->value) {
        fputs(option->optional ? "[=\\fI" : " \\fI", stdout);
        print_escaped(option->value);
        fputs(option->optional ? "\\fR]" : "\\fR", stdout);
    }
    putchar('\n');
    print_line(option->help);
}

static void print_command(const struct command *command)
{
    printf(".SS gputape %s%s", command->name, *command->usage ? " " : "");
    print_line(command->usage);
    print_line(command->description);
    struct option_specs options = command_options(command);
    VECTOR_EACH (option, &options)
        print_option(option);
    VECTOR_FREE(&options);
    if (command->list_title) {
        struct buffer lines = {0};
        command->append_list(&lines);
        puts(".PP");
        print_line(command->list_title);
        puts(".nf");
        print_escaped(buffer_text(&lines));
        puts(".fi");
        VECTOR_FREE(&lines);
    }
}

static int run(int argc, char **argv)
{
    struct option_reader reader = {"manual", argv + 1};
    struct error error;
    const char *value;
    (void)argc;
    switch (option_next(&reader, &value, &error)) {
    case OPTION_HELP:
        return COMMAND_WANTS_HELP;
    case OPTION_OPERAND:
        return command_fail(EXIT_BAD_INPUT, "there is one page; try 'gputape help %s'", value);
    case OPTION_ERROR:
        return command_fail(EXIT_BAD_INPUT, "%s", error.text);
    default:
        break;
    }
    fputs(opening, stdout);
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->summary)
            print_command(*command);
    fputs(closing, stdout);
    if (fflush(stdout) != 0 || ferror(stdout))
        return command_fail(EXIT_BAD_INPUT, "cannot write the manual: %s", strerror(errno));
    return 0;
}

const struct command command_manual = {
    .name = "manual",
    .summary = "print the manual page",
    .usage = "",
    .description = "Prints the manual page, for: gputape manual | man -l -",
    .run = run,
};
