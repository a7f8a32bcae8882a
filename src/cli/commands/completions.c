/* Prints a shell's script from shells/. Each one only asks `gputape complete`. */
#include "base/macros.h"
#include "base/options.h"
#include "cli/command.h"

#include <errno.h>
#include <string.h>

extern const char bash_script[], fish_script[], zsh_script[];

static const struct {
    const char *name, *script;
} shells[] = {{"bash", bash_script}, {"fish", fish_script}, {"zsh", zsh_script}};

static int print_script(const char *shell)
{
    for (size_t i = 0; i < COUNT_OF(shells); i++) {
        if (strcmp(shells[i].name, shell) != 0)
            continue;
        if (fputs(shells[i].script, stdout) < 0 || fflush(stdout) != 0)
            return command_fail(EXIT_BAD_INPUT, "cannot write the script: %s", strerror(errno));
        return 0;
    }
    return command_fail(EXIT_BAD_INPUT, "'%s' is none of bash, fish and zsh", shell);
}

static int run(int argc, char **argv)
{
    struct option_reader reader = {"completions", argv + 1};
    struct error error;
    const char *shell = NULL, *value;
    (void)argc;
    for (int option; (option = option_next(&reader, &value, &error)) != OPTION_END; shell = value) {
        if (option == OPTION_ERROR)
            return command_fail(EXIT_BAD_INPUT, "%s", error.text);
        if (option == OPTION_HELP)
            return COMMAND_WANTS_HELP;
        if (shell)
            return command_fail(EXIT_BAD_INPUT, "'%s' is one word too many", value);
    }
    return shell ? print_script(shell)
                 : command_fail(EXIT_BAD_INPUT, "name a shell: bash, fish or zsh");
}

const struct command command_completions = {
    .name = "completions",
    .summary = "print a shell's completion script",
    .usage = "bash | fish | zsh",
    .description = "Prints the script that makes a shell complete gputape's commands and options,\n"
                   "for: source <(gputape completions bash)",
    .run = run,
};
