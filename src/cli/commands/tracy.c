/* Replays tapes to Tracy, and follows those that are still growing. */
#include "base/macros.h"
#include "cli/command.h"
#include "cli/tapes.h"
#include "live/tracy/server.h"
#include "live/tracy/wire.h"

enum { TRACY_PORT = 8086 };

enum { OPTION_PORT = SELECTION_OPTION_COUNT, OPTION_LISTEN };

static const struct option_spec specs[] = {
    SELECTION_OPTIONS,
    [OPTION_PORT] = {"port", "N", "listen on this port (default: the first free one from 8086)"},
    [OPTION_LISTEN] = {"listen", "ADDRESS",
                       "listen there, for anyone who can reach it (default: 127.0.0.1)"},
};

static bool serve(const struct selection *selection, const struct tracy_address *address,
                  struct error *error)
{
    /* Bad input is refused before anyone connects. */
    struct timeline *timeline = selection_open(selection, error);
    if (!timeline)
        return false;
    struct tracy_programme programme = {.options = selection->options,
                                        .job = timeline_job(timeline)};
    struct job *job = timeline_close_keeping_job(timeline);

    struct tracy_server *server = tracy_server_open(address, error);
    if (!server) {
        job_close(job);
        return false;
    }
    fprintf(stderr, "gputape: connect Tracy to %s\n", tracy_server_address(server));
    enum tracy_outcome outcome = tracy_server_run(server, &programme, error);
    tracy_server_close(server);
    job_close(job);
    return outcome != TRACY_FAILED;
}

static int run(int argc, char **argv)
{
    struct option_reader reader = {"tracy", argv + 1, specs, COUNT_OF(specs)};
    struct selection selection = {0};
    struct tracy_address address = {.usual_port = TRACY_PORT};
    struct error error;
    const char *value;
    bool sound = true;
    int option;
    (void)argc;
    while (sound && (option = option_next(&reader, &value, &error)) != OPTION_END &&
           option != OPTION_HELP) {
        if (option == OPTION_PORT)
            address.port = value;
        else if (option == OPTION_LISTEN)
            address.host = value;
        else
            sound = option != OPTION_ERROR && selection_take(&selection, option, value, &error);
    }
    if (sound && option != OPTION_HELP)
        sound = serve(&selection, &address, &error);
    selection_free(&selection);
    if (option == OPTION_HELP)
        return COMMAND_WANTS_HELP;
    return sound ? 0 : command_fail(EXIT_BAD_INPUT, "%s", error.text);
}

const struct command command_tracy = {
    .name = "tracy",
    .summary = "replay or follow tapes in Tracy",
    .usage = "TAPE... [OPTION...]",
    .description =
        "Serves tapes to " WIRE_VERSIONS ", and follows\n"
        "those that are still being recorded. It ends when a viewer has had all of them.",
    .options = specs,
    .option_count = COUNT_OF(specs),
    .run = run,
};
