/* Lists running recordings, and pauses, resumes or saves one. */
#include "base/json_writer.h"
#include "base/macros.h"
#include "base/options.h"
#include "cli/command.h"
#include "collect/control.h"

enum { JSON, REASON };

static const struct option_spec specs[] = {
    [JSON] = {"json", NULL, "list as JSON"},
    [REASON] = {"reason", "TEXT", "why to save, for the saved tape"},
};

static const struct {
    const char *name;
    enum request_kind kind;
} actions[] = {
    {"list", REQUEST_CONTROL_LIST},
    {"pause", REQUEST_CONTROL_PAUSE},
    {"resume", REQUEST_CONTROL_RESUME},
    {"save", REQUEST_CONTROL_SAVE},
};

static void print_json(const struct running_recordings *recordings)
{
    struct json_writer json = {.stream = stdout, .line_depth = 1};
    json_begin_array(&json);
    VECTOR_EACH (recording, &recordings->found) {
        json_begin_object(&json);
        json_text(json_key(&json, "id"), recording->id);
        json_text(json_key(&json, "state"), recording->state);
        json_text(json_key(&json, "path"), recording->path);
        json_text(json_key(&json, "command"), recording->command);
        json_end_object(&json);
    }
    json_end_array(&json);
}

static void print_list(const struct running_recordings *recordings)
{
    if (!recordings->found.count)
        puts("No recording of yours is running.");
    VECTOR_EACH (recording, &recordings->found) {
        struct error harmless;
        error_set(&harmless, "%-10s %-10s %s  %s", recording->id, recording->state, recording->path,
                  recording->command);
        puts(harmless.text);
    }
}

/* By its id or its path; with neither, the only one. */
static const struct running_recording *choose(const struct running_recordings *recordings,
                                              const char *wanted, struct error *error)
{
    char *path = wanted ? realpath(wanted, NULL) : NULL;
    const struct running_recording *chosen = NULL;
    size_t count = 0;
    VECTOR_EACH (recording, &recordings->found) {
        if (!wanted || strcmp(recording->id, wanted) == 0 ||
            (path && strcmp(recording->path, path) == 0)) {
            chosen = recording;
            count++;
        }
    }
    free(path);
    if (count > 1)
        error_set(error, "%zu recordings fit; give the id of one, from 'gputape ctl'", count);
    else if (!count)
        error_set(error, "no recording of yours%s%s is running", wanted ? " named " : "",
                  wanted ? wanted : "");
    return count == 1 ? chosen : NULL;
}

static int act(const char *action, const char *wanted, const char *reason, bool json)
{
    size_t i = 0;
    while (i < COUNT_OF(actions) && strcmp(actions[i].name, action) != 0)
        i++;
    if (i == COUNT_OF(actions))
        return command_fail(EXIT_BAD_INPUT, "'%s' is none of list, pause, resume and save", action);
    struct running_recordings recordings = {0};
    recordings_list(&recordings);
    struct error error;
    const struct running_recording *chosen;
    int status = 0;
    if (actions[i].kind == REQUEST_CONTROL_LIST)
        (json ? print_json : print_list)(&recordings);
    else if (!(chosen = choose(&recordings, wanted, &error)) ||
             !recording_control(chosen, actions[i].kind, reason, &error))
        status = command_fail(EXIT_BAD_INPUT, "%s", error.text);
    recordings_free(&recordings);
    return status;
}

static int run(int argc, char **argv)
{
    struct option_reader reader = {"ctl", argv + 1, specs, COUNT_OF(specs)};
    struct error error;
    const char *operands[2] = {"list"}, *reason = "gputape ctl", *value;
    size_t operand_count = 0;
    bool json = false;
    (void)argc;
    for (int option; (option = option_next(&reader, &value, &error)) != OPTION_END;) {
        if (option == OPTION_ERROR)
            return command_fail(EXIT_BAD_INPUT, "%s", error.text);
        if (option == OPTION_HELP)
            return COMMAND_WANTS_HELP;
        if (option == OPTION_OPERAND && operand_count == COUNT_OF(operands))
            return command_fail(EXIT_BAD_INPUT, "'%s' is one word too many", value);
        if (option == OPTION_OPERAND)
            operands[operand_count++] = value;
        json |= option == JSON;
        reason = option == REASON ? value : reason;
    }
    return act(operands[0], operands[1], reason, json);
}

const struct command command_ctl = {
    .name = "ctl",
    .summary = "list, pause, resume or save running recordings",
    .usage = "[list | pause | resume | save] [ID | PATH] [OPTION...]",
    .description = "Lists your running recordings, or controls one. 'save' needs record --keep.",
    .options = specs,
    .option_count = COUNT_OF(specs),
    .run = run,
};
