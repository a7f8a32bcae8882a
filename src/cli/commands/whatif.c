#include "report/whatif.h"
#include "cli/command.h"
#include "cli/tapes.h"

#include <errno.h>
#include <string.h>

static void gather_options(struct option_specs *specs)
{
    for (size_t i = SELECTION_OPTION_COUNT; i < whatif_option_count; i++)
        VECTOR_PUSH(specs, whatif_options[i]);
    for (size_t i = 0; i < SELECTION_OPTION_COUNT; i++)
        if (i != SELECTION_MATCH)
            VECTOR_PUSH(specs, whatif_options[i]);
}

static int answer(struct whatif *whatif, char **arguments)
{
    struct error error;
    if (!whatif_take_arguments(whatif, arguments, &error))
        return command_fail(EXIT_BAD_INPUT, "%s", error.text);
    if (whatif->wants_help)
        return COMMAND_WANTS_HELP;
    if (!selection_read(&whatif->selection, &whatif->reading, &whatif->options, &error) ||
        !whatif_check(whatif, &error))
        return command_fail(EXIT_BAD_INPUT, "%s", error.text);
    whatif_print(whatif, stdout);
    if (fflush(stdout) != 0 || ferror(stdout))
        return command_fail(EXIT_BAD_INPUT, "cannot write the prediction: %s", strerror(errno));
    print_warnings(whatif->reading.doubts);
    return 0;
}

static int run(int argc, char **argv)
{
    (void)argc;
    struct whatif whatif = {0};
    int status = answer(&whatif, argv + 1);
    whatif_free(&whatif);
    return status;
}

const struct command command_whatif = {
    .name = "whatif",
    .summary = "predict what a change would gain",
    .usage = "TAPE... [OPTION...]",
    .description =
        "Predicts what the usual step would take without tracing, and with some changes, and what\n"
        "would limit it then. Changes combine, and each option may be repeated.",
    .gather_options = gather_options,
    .run = run,
};
