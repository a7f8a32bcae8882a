/* Passes the signals that `record` gets on to its program, unless that has had them already.
 *
 * Nothing in a signal says whether it went to one process or to a whole group or job. So a witness,
 * an idle process in our group with every signal blocked, is asked whether it got the same. A
 * sender may signal a job's processes one by one, so the question waits a moment. */
#ifndef GPUTAPE_CLI_SIGNAL_RELAY_H
#define GPUTAPE_CLI_SIGNAL_RELAY_H

#include <signal.h>
#include <stdint.h>
#include <sys/signalfd.h>

struct signal_relay {
    pid_t program;
    pid_t witness; /* 0 if there is none */
    int socket;    /* to the witness */
    struct held_signal {
        int64_t due_ns; /* 0 unless one is held */
        pid_t sender;   /* 0 for the kernel */
    } held[NSIG];
};

/* Adds those that it passes on. */
void signal_relay_add_signals(sigset_t *set);

/* `command` is the program's words, at the end of this process's own arguments. */
void signal_relay_open(struct signal_relay *relay, pid_t program, char **command);
void signal_relay_hold(struct signal_relay *relay, const struct signalfd_siginfo *signal);
void signal_relay_pass_on_due(struct signal_relay *relay);
void signal_relay_close(struct signal_relay *relay);

#endif
