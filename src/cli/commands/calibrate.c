/* Measures what tracing costs on this machine. */
#include "base/macros.h"
#include "cli/command.h"
#include "collect/costs/calibration.h"

#include <string.h>

enum { API, DEVICE, LIGHT, GRAPHS, LIBRARY, OPTION_COUNT };

static const struct option_spec specs[OPTION_COUNT] = {
    [API] = {"api", "cuda|opencl|vulkan", "whose tracing to measure (default cuda)"},
    [DEVICE] = {"device", "UUID|NAME", "as a report shows it (default: the first)"},
    [LIGHT] = {"light", NULL, "as 'record --light' traces"},
    [GRAPHS] = {"graphs", "nodes|whole", "as 'record --graphs' traces"},
    [LIBRARY] = {"library", "API=PATH", "with this copy of a vendor's library"},
};

static int print_figures(const struct calibration *calibration)
{
    struct cost_figures figures;
    struct error error;
    if (calibration_run(calibration, &figures, &error) != CALIBRATION_DONE)
        return command_fail(EXIT_FINDING, "tracing's cost was not measured: %s", error.text);
    printf("%-22s %9s %9s\n", "figure", "ns", "error");
    for (enum cost cost = 0; cost < COST_COUNT; cost++)
        if (figures.of[cost].is_known)
            printf("%-22s %9lld %9lld\n", cost_name(cost), (long long)figures.of[cost].ns,
                   (long long)figures.of[cost].error_ns);
    return 0;
}

static int calibrate(const char *const *values)
{
    struct calibration calibration = {0, values[DEVICE] ? values[DEVICE] : ""};
    while (calibration.api < API_COUNT && strcmp(api_name(calibration.api), values[API]) != 0)
        calibration.api++;
    if (calibration.api == API_COUNT)
        return command_fail(EXIT_BAD_INPUT, "--api takes %s, not '%s'", specs[API].value,
                            values[API]);
    if (strcmp(values[GRAPHS], "nodes") != 0 && strcmp(values[GRAPHS], "whole") != 0)
        return command_fail(EXIT_BAD_INPUT, "--graphs takes %s, not '%s'", specs[GRAPHS].value,
                            values[GRAPHS]);
    if (strncmp(calibration.device, "GPU-", strlen("GPU-")) == 0)
        calibration.device += strlen("GPU-");
    char *options[6] = {"--graphs", (char *)values[GRAPHS]}, **option = options + 2;
    if (values[LIGHT])
        *option++ = CALIBRATION_LIGHT_OPTION;
    if (values[LIBRARY]) {
        *option++ = "--library";
        *option = (char *)values[LIBRARY];
    }
    calibration.options = options;
    return print_figures(&calibration);
}

static int run(int argc, char **argv)
{
    (void)argc;
    struct option_reader reader = {"calibrate", argv + 1, specs, OPTION_COUNT};
    const char *values[OPTION_COUNT] = {[API] = "cuda", [GRAPHS] = "nodes"}, *value;
    struct error error;
    for (int option; (option = option_next(&reader, &value, &error)) != OPTION_END;) {
        if (option == OPTION_HELP)
            return COMMAND_WANTS_HELP;
        if (option == OPTION_ERROR)
            return command_fail(EXIT_BAD_INPUT, "%s", error.text);
        if (option == OPTION_OPERAND)
            return command_fail(EXIT_BAD_INPUT, "calibrate takes only options, not '%s'", value);
        values[option] = value ? value : "";
    }
    return calibrate(values);
}

const struct command command_calibrate = {
    .name = "calibrate",
    .summary = "measure what tracing costs on this machine",
    .usage = "[OPTION...]",
    .description =
        "Times a small program with and without tracing, and keeps the figures for later\n"
        "tapes, whose reports take that cost out. The first recording does this by itself.",
    .options = specs,
    .option_count = OPTION_COUNT,
    .run = run,
};
