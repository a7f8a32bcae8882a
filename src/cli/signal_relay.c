#include "cli/signal_relay.h"

#include "base/clock.h"
#include "base/macros.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOLD_NS (50 * MILLISECOND_NS)
#define WITNESS_NAME "tape-witness"

enum { ANSWER_LIMIT_SECONDS = 2, NOT_PENDING = -1 };

void signal_relay_add_signals(sigset_t *set)
{
    static const int usual[] = {SIGHUP,   SIGINT,  SIGQUIT, SIGTERM,   SIGUSR1, SIGUSR2, SIGALRM,
                                SIGWINCH, SIGXCPU, SIGABRT, SIGVTALRM, SIGPROF, SIGIO,   SIGPWR};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        sigaddset(set, usual[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(set, number);
}

/* Takes all pending signals of a number. Gives the last one's sender. */
static pid_t take_pending(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pid_t sender = NOT_PENDING;
    for (siginfo_t signal; sigtimedwait(&set, &signal, &(struct timespec){0}) > 0;)
        sender = signal.si_pid;
    return sender;
}

/* A pattern given to `pkill` must match the witness only if it matches the program too. */
static void rename_witness(char **command)
{
    prctl(PR_SET_NAME, WITNESS_NAME);
    size_t room = (size_t)(*command - program_invocation_name);
    memset(program_invocation_name, 0, room);
    memccpy(program_invocation_name, WITNESS_NAME, 0, room - 1);
}

static _Noreturn void be_witness(int socket, char **command)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    rename_witness(command);
    /* It must hold neither the tape's lock nor a pipe. Ours are the lowest descriptors. */
    for (int descriptor = 0; descriptor < FD_SETSIZE; descriptor++)
        if (descriptor != socket)
            close(descriptor);
    for (int number; recv(socket, &number, sizeof number, 0) == sizeof number;) {
        pid_t sender = take_pending(number);
        send(socket, &sender, sizeof sender, MSG_NOSIGNAL);
    }
    _exit(0);
}

void signal_relay_open(struct signal_relay *relay, pid_t program, char **command)
{
    *relay = (struct signal_relay){.program = program};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t witness = fork();
    if (!witness) {
        close(ends[0]);
        be_witness(ends[1], command);
    }
    close(ends[1]);
    if (witness < 0) {
        close(ends[0]);
        return;
    }
    struct timeval limit = {.tv_sec = ANSWER_LIMIT_SECONDS};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    relay->witness = witness;
    relay->socket = ends[0];
}

void signal_relay_hold(struct signal_relay *relay, const struct signalfd_siginfo *signal)
{
    struct held_signal *held = &relay->held[signal->ssi_signo];
    bool is_our_own_limit = signal->ssi_signo == SIGXCPU && signal->ssi_code == SI_KERNEL;
    if (!held->due_ns && !is_our_own_limit && (pid_t)signal->ssi_pid != relay->program)
        *held = (struct held_signal){clock_monotonic_ns() + HOLD_NS, (pid_t)signal->ssi_pid};
}

static bool went_to_group(struct signal_relay *relay, int number, pid_t sender)
{
    pid_t seen;
    if (relay->witness && send(relay->socket, &number, sizeof number, MSG_NOSIGNAL) > 0 &&
        recv(relay->socket, &seen, sizeof seen, 0) == sizeof seen)
        return seen == sender;
    signal_relay_close(relay);
    /* The terminal signals the whole group, except that a hang-up goes to the session's leader. */
    return !sender && (number != SIGHUP || getsid(0) != getpid());
}

void signal_relay_pass_on_due(struct signal_relay *relay)
{
    int64_t now_ns = clock_monotonic_ns();
    for (int number = 1; number < NSIG; number++) {
        struct held_signal *held = &relay->held[number];
        if (!held->due_ns || now_ns < held->due_ns)
            continue;
        held->due_ns = 0;
        bool to_group = went_to_group(relay, number, held->sender);
        /* The witness may have answered for one that we have yet to read. */
        if (to_group)
            take_pending(number);
        if (!to_group || getpgid(relay->program) != getpgrp())
            kill(relay->program, number);
    }
}

void signal_relay_close(struct signal_relay *relay)
{
    if (!relay->witness)
        return;
    close(relay->socket);
    /* If it was killed and reaped, its number may be another process's. */
    if (waitpid(relay->witness, NULL, WNOHANG) == 0) {
        kill(relay->witness, SIGKILL);
        waitpid(relay->witness, NULL, 0);
    }
    relay->witness = 0;
}
