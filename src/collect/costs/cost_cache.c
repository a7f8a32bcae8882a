/* A line of the file is a setup, the library's version, a time in seconds, and each figure as
 * "NAME NS ERROR", with tabs between. */
#include "collect/costs/cost_cache.h"

#include "base/files.h"
#include "base/macros.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <time.h>

enum { MOST_LINES = 128, MOST_FILE_BYTES = 256 << 10, FAILURE_SECONDS = 24 * 60 * 60 };

static const char *fact_of(enum api api, const char *name,
                           const char *(*property)(void *process, const char *key), void *process)
{
    char key[64];
    snprintf(key, sizeof key, "%s.%s", api_name(api), name);
    const char *value = property(process, key);
    return value ? value : "";
}

struct cost_setup cost_setup_of(enum api api, const char *device,
                                const char *(*property)(void *process, const char *key),
                                void *process)
{
    struct cost_setup setup = {api,
                               device,
                               fact_of(api, "engine", property, process),
                               "",
                               fact_of(api, "driver", property, process),
                               ""};
    /* These stay from an earlier recording by the other engine. */
    if (strcmp(setup.engine, "light") != 0) {
        setup.graphs = fact_of(api, "graphs", property, process);
        setup.version = fact_of(api, "version", property, process);
    }
    return setup;
}

char *cost_cache_path(const char *file)
{
    const char *folder = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (folder && *folder == '/')
        return text_format("%s/gputape/%s", folder, file);
    return home && *home == '/' ? text_format("%s/.cache/gputape/%s", home, file) : NULL;
}

/* Not its name, since the nodes of a cluster share a home. */
static char *describe_machine(void)
{
    char processors[4096], driver[64];
    struct utsname system = {0};
    file_read_small("/proc/cpuinfo", processors, sizeof processors);
    file_read_small("/sys/module/nvidia/version", driver, sizeof driver);
    uname(&system);
    const char *model = strstr(processors, "model name");
    model = model ? model + strcspn(model, ":") : system.machine;
    return text_format("%s|%.*s|%s|%.*s", GPUTAPE_VERSION, (int)strcspn(model, "\n"), model,
                       system.release, (int)strcspn(driver, "\n"), driver);
}

void cost_cache_read(struct cost_cache *cache)
{
    cost_cache_free(cache);
    cache->machine = describe_machine();
    char *path = cost_cache_path("costs"), *text = memory_zeroed(1, MOST_FILE_BYTES), *rest = text;
    struct stat status;
    if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file_read_small(path, text, MOST_FILE_BYTES);
    for (const char *line; (line = strsep(&rest, "\n")) && rest;)
        VECTOR_PUSH(&cache->lines, text_copy(line));
    free(text);
    free(path);
}

void cost_cache_free(struct cost_cache *cache)
{
    VECTOR_EACH (line, &cache->lines)
        free(*line);
    VECTOR_FREE(&cache->lines);
    free(cache->machine);
    *cache = (struct cost_cache){0};
}

static void append_column(struct buffer *line, char *text)
{
    for (char *at = text; (at = strpbrk(at, "\t\n"));)
        *at = ' ';
    buffer_printf(line, "%s\t", text);
    free(text);
}

/* The first two columns. Returns the length of the first. */
static size_t begin_line(const struct cost_cache *cache, const struct cost_setup *setup,
                         struct buffer *line)
{
    append_column(line, text_format("%s|%s|%s|%s|%s|%s", api_name(setup->api), setup->device,
                                    setup->engine, setup->graphs, setup->driver, cache->machine));
    size_t length = line->count;
    append_column(line, text_copy(setup->version));
    return length;
}

/* Returns whether it has any. */
static bool read_figures(const char *columns, int64_t widening, struct cost_figures *figures)
{
    const int64_t most_ns = SECOND_NS;
    bool has_any = false;
    for (enum cost cost = 0; cost < COST_COUNT; cost++) {
        char start[64], *end;
        int length = snprintf(start, sizeof start, "\t%s ", cost_name(cost));
        const char *found = strstr(columns, start);
        int64_t ns = found ? strtoll(found + length, &end, 10) : 0;
        int64_t error_ns = found ? strtoll(end, NULL, 10) : 0;
        bool is_sound = ns > -most_ns && ns < most_ns && error_ns > 0 && error_ns < most_ns;
        figures->of[cost] = (struct cost_figure){is_sound, ns, is_sound ? error_ns * widening : 0};
        has_any |= is_sound;
    }
    return has_any;
}

enum cost_finding cost_cache_find(const struct cost_cache *cache, const struct cost_setup *setup,
                                  struct cost_figures *figures)
{
    struct buffer start = {0};
    size_t setup_length = begin_line(cache, setup, &start);
    enum cost_finding best = COSTS_ABSENT;
    bool has_failed = false;
    *figures = (struct cost_figures){0};
    VECTOR_EACH (line, &cache->lines) {
        bool is_same = strncmp(*line, start.items, start.count) == 0;
        struct cost_figures found;
        if (best == COSTS_FOUND || strncmp(*line, start.items, setup_length) != 0)
            continue;
        if (read_figures(*line + setup_length, is_same ? 1 : 2, &found)) {
            best = is_same ? COSTS_FOUND : COSTS_SIMILAR;
            *figures = found;
        } else if (is_same) {
            has_failed = strtoll(*line + start.count, NULL, 10) > time(NULL) - FAILURE_SECONDS;
        }
    }
    VECTOR_FREE(&start);
    return has_failed ? COSTS_FAILED : best;
}

static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
}

int cost_cache_lock(struct error *error)
{
    char *path = cost_cache_path("costs.lock");
    if (!path) {
        error_set(error, "there is no cache folder; set HOME or XDG_CACHE_HOME");
        return -1;
    }
    make_folders(path);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    if (descriptor < 0) {
        error_set(error, "cannot write %s: %s", path, strerror(errno));
    } else if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        error_set(error, "another gputape is measuring now");
        close(descriptor);
        descriptor = -1;
    }
    free(path);
    return descriptor;
}

static bool replace_file(const struct buffer *text, struct error *error)
{
    char *path = cost_cache_path("costs"), *next = cost_cache_path("costs.next");
    int descriptor = open(next, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0600);
    bool is_written = descriptor >= 0 && file_write_all(descriptor, text->items, text->count);
    is_written = descriptor >= 0 && close(descriptor) == 0 && is_written && rename(next, path) == 0;
    if (!is_written)
        error_set(error, "cannot write %s: %s", path, strerror(errno));
    free(path);
    free(next);
    return is_written;
}

bool cost_cache_store(const struct cost_setup *setup, const struct cost_figures *figures,
                      struct error *error)
{
    struct cost_cache cache = {0};
    struct buffer start = {0}, text = {0};
    cost_cache_read(&cache);
    begin_line(&cache, setup, &start);
    for (size_t i = cache.lines.count - LESSER(cache.lines.count, (size_t)MOST_LINES - 1);
         i < cache.lines.count; i++)
        if (strncmp(cache.lines.items[i], start.items, start.count) != 0)
            buffer_printf(&text, "%s\n", cache.lines.items[i]);
    buffer_printf(&text, "%s%lld", buffer_text(&start), (long long)time(NULL));
    for (enum cost cost = 0; figures && cost < COST_COUNT; cost++)
        if (figures->of[cost].is_known)
            buffer_printf(&text, "\t%s %" PRId64 " %" PRId64, cost_name(cost), figures->of[cost].ns,
                          figures->of[cost].error_ns);
    buffer_printf(&text, "\n");
    bool is_stored = replace_file(&text, error);
    VECTOR_FREE(&start);
    VECTOR_FREE(&text);
    cost_cache_free(&cache);
    return is_stored;
}

void cost_figures_print(const struct cost_figures *figures, enum api api, struct buffer *lines)
{
    for (enum cost cost = 0; cost < COST_COUNT; cost++)
        if (figures->of[cost].is_known)
            buffer_printf(lines, COST_KEY_START "%s.%s=%" PRId64 " %" PRId64 "\n", api_name(api),
                          cost_name(cost), figures->of[cost].ns, figures->of[cost].error_ns);
}
