#include "base/spelling.h"
#include "cli/command.h"

#include <stdio.h>

static void print_help(FILE *stream)
{
    fputs("Usage: gputape COMMAND [OPTION...]\n\n", stream);
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->summary)
            fprintf(stream, "  %-12s %s\n", (*command)->name, (*command)->summary);
    fputs("\nStart with: gputape record -- PROGRAM [ARGUMENT...]\n"
          "Each command lists its options with --help.\n",
          stream);
}

static int run_command(const struct command *command, int argc, char **argv)
{
    int status = command->run(argc, argv);
    if (status != COMMAND_WANTS_HELP)
        return status;
    command_print_help(command);
    return 0;
}

static int run(const char *name, int argc, char **argv)
{
    struct spelling spelling = spelling_begin(name, strlen(name));
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return run_command(*command, argc, argv);
        if ((*command)->summary)
            spelling_consider(&spelling, (*command)->name);
    }
    if (spelling.nearest && name[0] != '-')
        return command_fail(EXIT_BAD_INPUT, "unknown command '%s'; did you mean '%s'?", name,
                            spelling.nearest);
    return command_fail(EXIT_BAD_INPUT, "unknown %s '%s'; see 'gputape --help'",
                        name[0] == '-' ? "option" : "command", name);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_BAD_INPUT;
    }
    const char *name = argv[1];
    if (strcmp(name, "--version") == 0) {
        puts("gputape " GPUTAPE_VERSION);
        return 0;
    }
    if (strcmp(name, "help") == 0 && argc > 2)
        return run(argv[2], 2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        print_help(stdout);
        return 0;
    }
    return run(name, argc - 1, argv + 1);
}
