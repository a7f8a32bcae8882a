#include "cli/counter_list.h"

#include "base/json_writer.h"
#include "base/spelling.h"
#include "format/cuda_entry_points.h"
#include "print/terminal.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTION_INDENT = 4 };

struct listing {
    const struct counter_query *query;
    VECTOR(struct listed_counter) found;
    struct spelling spelling;
    struct arena arena;
    struct cuda_findings findings;
    size_t known;
    bool readable;
};

static void consider(const struct listed_counter *counter, void *context)
{
    struct listing *listing = context;
    const char *text = listing->query->text;
    struct listed_counter kept = {
        arena_copy(&listing->arena, counter->name, strlen(counter->name)),
        arena_copy(&listing->arena, counter->description, strlen(counter->description)),
        counter->sampled,
    };
    listing->known++;
    if (!text || strcasestr(kept.name, text) || strcasestr(kept.description, text))
        VECTOR_PUSH(&listing->found, kept);
    else
        spelling_consider(&listing->spelling, kept.name);
}

static void print_json(const struct listing *listing)
{
    struct json_writer json = {.stream = stdout, .line_depth = 2};
    json_begin_object(&json);
    json_boolean(json_key(&json, "readable"), listing->readable);
    json_text(json_key(&json, "detail"), listing->findings.detail);
    json_text(json_key(&json, "remedy"), listing->readable ? NULL : listing->findings.remedy);
    json_begin_array(json_key(&json, "counters"));
    VECTOR_EACH (counter, &listing->found) {
        json_begin_object(&json);
        json_text(json_key(&json, "name"), counter->name);
        json_text(json_key(&json, "description"), counter->description);
        json_boolean(json_key(&json, "sampled"), counter->sampled);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

static void print_text(const struct listing *listing)
{
    struct terminal terminal = terminal_of(stdout);
    VECTOR_EACH (counter, &listing->found) {
        terminal_print(&terminal, STYLE_TITLE, "%s", counter->name);
        terminal_print(&terminal, STYLE_FAINT, counter->sampled ? "" : "  (--counters-exact only)");
        putchar('\n');
        terminal_pad(&terminal, DESCRIPTION_INDENT);
        terminal_print_wrapped(&terminal, STYLE_PLAIN, DESCRIPTION_INDENT, counter->description);
    }
    if (listing->known && !listing->found.count && listing->spelling.nearest)
        printf("No counter matches; the nearest name is %s.\n", listing->spelling.nearest);
    else if (listing->known)
        printf("%zu of %zu counters.\n", listing->found.count, listing->known);
    char *state =
        text_format("CUDA's counters %s be read here: %s. %s", listing->readable ? "can" : "cannot",
                    listing->findings.detail, listing->readable ? "" : listing->findings.remedy);
    terminal_print_wrapped(&terminal, listing->readable ? STYLE_GOOD : STYLE_WARNING, 0, state);
    free(state);
}

/* It is the whole of a process's work, so it frees nothing. */
_Noreturn static void list(const struct environment *environment, const struct counter_query *query)
{
    const char *text = query->text ? query->text : "";
    struct listing listing = {query, .spelling = spelling_begin(text, strcspn(text, "."))};
    struct itimerval limit = {
        .it_value = {query->limit_ns / SECOND_NS, query->limit_ns % SECOND_NS / MICROSECOND_NS}};
    signal(SIGALRM, SIG_DFL);
    setitimer(ITIMER_REAL, &limit, NULL);
    char *path = installed_file(CUDA_BACKEND_FILE);
    void *backend = path ? dlopen(path, RTLD_NOW) : NULL;
    __typeof__(gputape_cuda_list_counters) *visit_all =
        backend ? dlsym(backend, "gputape_cuda_list_counters") : NULL;
    if (visit_all)
        listing.readable = visit_all(environment_get(environment, CUDA_LIBRARY_VARIABLE),
                                     &listing.findings, consider, &listing);
    else
        listing.findings = (struct cuda_findings){
            .detail = "this build found no CUPTI headers of CUDA 12.6 or later",
            .remedy = "Run `make nvidia-headers`, or install the CUDA toolkit and build again."};
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    (query->json ? print_json : print_text)(&listing);
    _exit(fflush(stdout) != 0);
}

bool counter_list_print(const struct environment *environment, const struct counter_query *query,
                        struct error *error)
{
    int status = 0;
    signal(SIGCHLD, SIG_DFL);
    pid_t process = fork();
    if (process == 0)
        list(environment, query);
    if (process < 0 || waitpid(process, &status, 0) < 0)
        return error_set(error, "cannot start a process: %s", strerror(errno));
    if (WIFEXITED(status))
        return !WEXITSTATUS(status) || error_set(error, "cannot write the output");
    if (WTERMSIG(status) == SIGALRM)
        return error_set(error, "CUDA gave no answer in time; allow longer with --time-limit");
    return WTERMSIG(status) == SIGPIPE ||
           error_set(error, "CUDA's libraries crashed (%s); try another CUPTI with --library",
                     strsignal(WTERMSIG(status)));
}
