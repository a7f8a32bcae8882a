/* `record --metrics`: a thread of the recorder follows the tape, and answers Prometheus. */
#include "base/files.h"
#include "base/memory.h"
#include "inject/injection.h"
#include "live/metrics/server.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define ADDRESS_VARIABLE "GPUTAPE_METRICS"

static struct {
    struct metrics_server *server;
    char *path;
    pthread_t thread;
    bool running;
} metrics;

/* The port is taken before the tape is made, so a refusal leaves nothing behind. */
static bool prepare(struct environment *environment, struct error *error)
{
    const char *address = environment_get(environment, ADDRESS_VARIABLE);
    if (!address || !*address)
        return true;
    metrics.server = metrics_server_open(address, error);
    /* A recorder inside the program must not try to serve too. */
    environment_set(environment, ADDRESS_VARIABLE, "");
    return metrics.server;
}

static void *serve(void *unused)
{
    struct error error;
    if (!metrics_server_run(metrics.server, metrics.path, &error))
        fprintf(stderr, "gputape: cannot serve metrics: %s\n", error.text);
    return unused;
}

static bool tape_opened(const struct environment *environment, const char *path,
                        struct error *error)
{
    (void)environment;
    if (!metrics.server)
        return true;
    if (!file_can_be_followed(path))
        return error_set(error, "--metrics reads the tape as it grows, so that must be no pipe");
    metrics.path = text_copy(path);
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int failure = pthread_create(&metrics.thread, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (failure)
        return error_set(error, "cannot serve metrics: %s", strerror(failure));
    metrics.running = true;
    fprintf(stderr, "gputape: metrics are at %s\n", metrics_server_url(metrics.server));
    return true;
}

static void tape_closed(void)
{
    if (!metrics.running)
        return;
    metrics_server_stop(metrics.server);
    pthread_join(metrics.thread, NULL);
    metrics_server_close(metrics.server);
    free(metrics.path);
    metrics.running = false;
}

static const struct injection_option options[] = {
    {{"metrics", "[ADDRESS:]PORT", "serve Prometheus metrics while recording (default: 127.0.0.1)"},
     ADDRESS_VARIABLE},
    {{0}},
};

const struct injection injection_metrics = {
    .name = "metrics",
    .options = options,
    .prepare = prepare,
    .tape_opened = tape_opened,
    .tape_closed = tape_closed,
};
