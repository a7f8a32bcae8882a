/* `record --tool`. A tool that cannot be loaded is reported, and the recording goes on. */
#include "inject/injection.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const struct injection_option options[] = {
    {{"tool", "LIBRARY", "load a tool into each process that uses a GPU; may be repeated"},
     TOOLS_VARIABLE,
     .separator = ':',
     .needs_launcher = true},
    {{0}},
};

/* The program may change folder, so paths are made absolute. A bare name that is no file here is
 * left for the loader to find. */
static bool prepare(struct environment *environment, struct error *error)
{
    const char *given = environment_get(environment, TOOLS_VARIABLE);
    if (!given)
        return true;
    char *list = text_copy(given), *rest = list;
    environment_set(environment, TOOLS_VARIABLE, "");
    for (const char *path; (path = strsep(&rest, ":"));) {
        char *absolute = realpath(path, NULL);
        if (absolute || (*path && !strchr(path, '/'))) {
            environment_append(environment, TOOLS_VARIABLE, absolute ? absolute : path, ':');
        } else {
            error_set(error, "going on without the tool %s: %s", path, strerror(errno));
            fprintf(stderr, "gputape: %s\n", error->text);
        }
        free(absolute);
    }
    free(list);
    return true;
}

const struct injection injection_tools = {.name = "tools", .options = options, .prepare = prepare};
