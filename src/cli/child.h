/* The program that `record` runs: its start, its signals and its end. */
#ifndef GPUTAPE_CLI_CHILD_H
#define GPUTAPE_CLI_CHILD_H

#include "base/error.h"
#include "cli/signal_relay.h"

#include <signal.h>
#include <sys/resource.h>

enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct child {
    pid_t pid;   /* 0 once it has ended */
    int status;  /* as a shell would give it */
    int signal;  /* that it died of, or 0 */
    int signals; /* a descriptor */
    struct signal_relay relay;
    bool interrupted; /* Ctrl-C came after its end */
    bool follows_descendants;
    /* What we inherited, and so must it. */
    sigset_t mask;
    struct sigaction on_child;
    struct rlimit descriptor_limit;
};

/* Returns 0 if it can be run as far as can be told beforehand, or else the exit status. */
int child_check(const char *program, struct error *error);

/* From now on signals wait for child_is_running(). Call it before starting any thread. */
bool child_prepare(struct child *child, bool follow_descendants, struct error *error);

/* Returns 0, or the exit status for a program that could not be run. */
int child_start(struct child *child, char **arguments, char **environment, struct error *error);

/* Passes on signals and reaps. False when there is nothing more to wait for. */
bool child_is_running(struct child *child);

/* After that: how many processes it has left running, without their own descendants. */
size_t child_count_orphans(void);

/* Lets signals end this process again. */
void child_release(struct child *child);

/* Dies of the signal that it died of, so that a shell prints its usual message and leaves its loop.
 * Otherwise, or as a container's first process, returns the status to exit with. */
int child_end_likewise(const struct child *child);

#endif
