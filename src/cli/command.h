/* A subcommand. Each file in commands/ defines `const struct command command_<file name>`; the
 * build lists them. */
#ifndef GPUTAPE_CLI_COMMAND_H
#define GPUTAPE_CLI_COMMAND_H

#include "base/options.h"
#include "base/vector.h"

enum { EXIT_FINDING = 1, EXIT_BAD_INPUT = 2, COMMAND_WANTS_HELP = -1 };

/* Its --help, the manual page and the completions are all made from this. */
struct command {
    const char *name;
    const char *summary;     /* NULL hides it, and it then needs only `run` */
    const char *usage;       /* what follows "gputape NAME " */
    const char *description; /* lines */

    const struct option_spec *options;
    size_t option_count;
    void (*gather_options)(struct option_specs *specs); /* instead, where another layer has them */

    const char *list_title; /* of what follows the options, such as the views; or NULL */
    void (*append_list)(struct buffer *lines);

    /* argv[0] is the command's name. Returns the exit status, or COMMAND_WANTS_HELP. */
    int (*run)(int argc, char **argv);
};

extern const struct command *const commands[]; /* ends with NULL */

/* The caller frees them with VECTOR_FREE(). */
struct option_specs command_options(const struct command *command);

void command_print_help(const struct command *command);

/* Prints "gputape: " and the message as one line on standard error, and returns `status`. */
int command_fail(int status, const char *format, ...) PRINTF_LIKE(2);

#endif
