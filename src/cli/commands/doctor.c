/* Says, for each API, whether it can be recorded here. Vendors' libraries crash, hang and print,
 * so each is asked in a process of its own. */
#include "base/clock.h"
#include "base/json_writer.h"
#include "base/quantity.h"
#include "cli/command.h"
#include "cli/counter_list.h"
#include "inject/injection.h"
#include "inject/library_option.h"
#include "print/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPTION_JSON, OPTION_LIBRARY, OPTION_TIME_LIMIT, OPTION_COUNTERS };

static const struct option_spec specs[] = {
    [OPTION_JSON] = {"json", NULL, "print JSON"},
    [OPTION_LIBRARY] = {"library", "API=PATH", "try this library, as record would"},
    [OPTION_TIME_LIMIT] = {"time-limit", "TIME",
                           "how long a driver may take to answer (default: 20s)"},
    [OPTION_COUNTERS] = {"counters", "TEXT",
                         "list CUDA's hardware counters, or those with this text",
                         .optional = true},
};

static const struct {
    const char *key, *words;
    enum style style;
} states[] = {
    [DIAGNOSIS_READY] = {"ready", "ready", STYLE_GOOD},
    [DIAGNOSIS_UNAVAILABLE] = {"unavailable", "unavailable", STYLE_WARNING},
    [DIAGNOSIS_NOT_BUILT] = {"not_built", "not built", STYLE_FAINT},
};

/* In memory shared with the process that fills it in. */
struct examination {
    const struct injection *injection;
    pid_t process;
    _Atomic bool answered;
    struct diagnosis diagnosis;
};

struct doctor {
    struct environment environment;
    int64_t limit_ns;
    bool json, lists_counters;
    const char *counter_text;
    struct examination *examinations;
    size_t count;
};

static void give_up(struct examination *examination, const char *remedy, const char *format, ...)
    PRINTF_LIKE(3);

static void give_up(struct examination *examination, const char *remedy, const char *format, ...)
{
    struct diagnosis *diagnosis = &examination->diagnosis;
    va_list arguments;
    va_start(arguments, format);
    diagnosis->state = DIAGNOSIS_UNAVAILABLE;
    vsnprintf(diagnosis->detail, sizeof diagnosis->detail, format, arguments);
    snprintf(diagnosis->remedy, sizeof diagnosis->remedy, "%s", remedy);
    va_end(arguments);
}

static void begin(struct examination *examination, const struct environment *environment)
{
    pid_t process = fork();
    if (process != 0) {
        examination->process = process;
        if (process < 0)
            give_up(examination, "", "no process could be started: %s", strerror(errno));
        return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_DUMPABLE, 0);
    int nowhere = open("/dev/null", O_RDWR);
    for (int stream = STDIN_FILENO; nowhere >= 0 && stream <= STDERR_FILENO; stream++)
        dup2(nowhere, stream);
    examination->injection->diagnose(environment, &examination->diagnosis);
    examination->answered = true;
    _exit(0);
}

static void await(struct examination *examination, int64_t deadline_ns, int64_t limit_ns)
{
    if (examination->process < 0)
        return;
    int status = 0;
    pid_t ended;
    while (!(ended = waitpid(examination->process, &status, WNOHANG)) && !examination->answered &&
           clock_monotonic_ns() < deadline_ns)
        clock_sleep_ns(2 * MILLISECOND_NS);
    /* One that is stuck in a driver may never die, so it is not waited for. */
    if (!ended)
        kill(examination->process, SIGKILL);
    if (examination->answered)
        return;
    const char *remedy = "check the driver with its own tools, or try another with --library";
    if (!ended)
        give_up(examination, "check that the device responds, or allow longer with --time-limit",
                "its library gave no answer in %g s", (double)limit_ns / SECOND_NS);
    else if (WIFSIGNALED(status))
        give_up(examination, remedy, "its library crashed (%s)", strsignal(WTERMSIG(status)));
    else
        give_up(examination, remedy, "its library ended the process, with status %d",
                WEXITSTATUS(status));
}

static void print_json(const struct doctor *doctor)
{
    struct json_writer json = {.stream = stdout, .line_depth = 2};
    json_begin_object(&json);
    json_text(json_key(&json, "version"), GPUTAPE_VERSION);
    json_begin_array(json_key(&json, "apis"));
    for (size_t i = 0; i < doctor->count; i++) {
        const struct diagnosis *diagnosis = &doctor->examinations[i].diagnosis;
        json_begin_object(&json);
        json_text(json_key(&json, "name"), doctor->examinations[i].injection->name);
        json_text(json_key(&json, "state"), states[diagnosis->state].key);
        json_text(json_key(&json, "library"), *diagnosis->library ? diagnosis->library : NULL);
        json_text(json_key(&json, "detail"), diagnosis->detail);
        json_text(json_key(&json, "remedy"), *diagnosis->remedy ? diagnosis->remedy : NULL);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

static void print_line(const struct terminal *terminal, size_t indent, enum style style,
                       const char *label, const char *text)
{
    if (!*text)
        return;
    char *line = text_format("%s%s", label, text);
    terminal_pad(terminal, indent);
    terminal_print_wrapped(terminal, style, indent, line);
    free(line);
}

static void print_text(const struct doctor *doctor)
{
    struct terminal terminal = terminal_of(stdout);
    size_t state_column = 0;
    for (size_t i = 0; i < doctor->count; i++)
        state_column = GREATER(state_column, strlen(doctor->examinations[i].injection->name) + 2);
    size_t indent = state_column + strlen(states[DIAGNOSIS_UNAVAILABLE].words) + 2;
    for (size_t i = 0; i < doctor->count; i++) {
        const struct diagnosis *diagnosis = &doctor->examinations[i].diagnosis;
        size_t width =
            terminal_print(&terminal, STYLE_TITLE, "%s", doctor->examinations[i].injection->name);
        terminal_pad(&terminal, state_column - width);
        width = terminal_print(&terminal, states[diagnosis->state].style, "%s",
                               states[diagnosis->state].words);
        terminal_pad(&terminal, indent - state_column - width);
        terminal_print_wrapped(&terminal, STYLE_PLAIN, indent, diagnosis->detail);
        print_line(&terminal, indent, STYLE_FAINT, "Library: ", diagnosis->library);
        print_line(&terminal, indent, STYLE_ACCENT, "To do: ", diagnosis->remedy);
    }
}

static bool examine_all(struct doctor *doctor, struct error *error)
{
    size_t count = 1; /* there is at least OpenCL's */
    while (injections[count])
        count++;
    size_t size = count * sizeof(struct examination);
    doctor->examinations =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (doctor->examinations == MAP_FAILED)
        return error_set(error, "cannot share memory: %s", strerror(errno));

    signal(SIGCHLD, SIG_DFL); /* if that is ignored, no exit status is kept */
    for (const struct injection *const *injection = injections; *injection; injection++) {
        if ((*injection)->diagnose) {
            doctor->examinations[doctor->count].injection = *injection;
            begin(&doctor->examinations[doctor->count++], &doctor->environment);
        }
    }
    int64_t deadline_ns = clock_monotonic_ns() + doctor->limit_ns;
    for (size_t i = 0; i < doctor->count; i++)
        await(&doctor->examinations[i], deadline_ns, doctor->limit_ns);

    (doctor->json ? print_json : print_text)(doctor);
    munmap(doctor->examinations, size);
    return fflush(stdout) == 0 || error_set(error, "cannot write the output: %s", strerror(errno));
}

static bool take_option(struct doctor *doctor, int option, const char *value, struct error *error)
{
    switch (option) {
    case OPTION_JSON:
        return doctor->json = true;
    case OPTION_LIBRARY:
        return library_option_apply(&doctor->environment, value, NULL, error);
    case OPTION_TIME_LIMIT:
        return quantity_parse_duration(value, &doctor->limit_ns, error);
    case OPTION_COUNTERS:
        doctor->counter_text = value;
        return doctor->lists_counters = true;
    case OPTION_OPERAND:
        return error_set(error, "doctor takes only options, not '%s'", value);
    default:
        return false;
    }
}

static int run(int argc, char **argv)
{
    struct option_reader reader = {"doctor", argv + 1, specs, COUNT_OF(specs)};
    struct doctor doctor = {.limit_ns = 20 * SECOND_NS};
    struct error error;
    const char *value;
    bool sound = true;
    int option;
    (void)argc;
    environment_copy(&doctor.environment, environ);
    while (sound && (option = option_next(&reader, &value, &error)) != OPTION_END &&
           option != OPTION_HELP)
        sound = take_option(&doctor, option, value, &error);
    if (option == OPTION_HELP) {
        environment_free(&doctor.environment);
        return COMMAND_WANTS_HELP;
    }
    if (sound && doctor.lists_counters) {
        struct counter_query query = {doctor.counter_text, doctor.json, doctor.limit_ns};
        sound = counter_list_print(&doctor.environment, &query, &error);
    } else if (sound) {
        sound = examine_all(&doctor, &error);
    }
    environment_free(&doctor.environment);
    return sound ? 0 : command_fail(EXIT_BAD_INPUT, "%s", error.text);
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "say what can be recorded here",
    .usage = "[OPTION...]",
    .description = "Says which APIs can be recorded here, with which library, and else what to do.",
    .options = specs,
    .option_count = COUNT_OF(specs),
    .run = run,
};
