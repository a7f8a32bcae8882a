#include "cli/child.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int refuse(const char *program, int failure, struct error *error)
{
    if (failure == ENOENT && !strchr(program, '/'))
        error_set(error, "cannot run '%s': it is not on the PATH%s", program,
                  access(program, F_OK) == 0 ? "; to run the file here, put ./ before it" : "");
    else
        error_set(error, "cannot run '%s': %s", program, strerror(failure));
    return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int why_not_runnable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOTDIR ? ENOENT : errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return access(path, X_OK) == 0 ? 0 : errno;
}

int child_check(const char *program, struct error *error)
{
    const char *folders = getenv("PATH");
    int failure = ENOENT;
    if (strchr(program, '/'))
        failure = why_not_runnable(program);
    else if (!folders)
        failure = 0; /* the C library has a default, which starting it will try */
    for (bool more = folders && *program && !strchr(program, '/'); more && failure;) {
        int length = (int)strcspn(folders, ":");
        char *path = text_format("%.*s%s%s", length, folders, length ? "/" : "", program);
        int here = why_not_runnable(path);
        failure = !here || (here == EACCES && access(path, F_OK) == 0) ? here : failure;
        free(path);
        more = folders[length];
        folders += length + more;
    }
    return failure ? refuse(program, failure, error) : 0;
}

bool child_prepare(struct child *child, bool follow_descendants, struct error *error)
{
    *child = (struct child){.follows_descendants = follow_descendants};
    sigset_t taken;
    sigemptyset(&taken);
    signal_relay_add_signals(&taken);
    sigaddset(&taken, SIGCHLD);
    /* A closed pipe and a file past its limit are to be errors, not our death. */
    sigaddset(&taken, SIGPIPE);
    sigaddset(&taken, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &taken, &child->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->on_child);
    /* Orphans come to us, to be followed or counted. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* Each traced process takes a descriptor. */
    getrlimit(RLIMIT_NOFILE, &child->descriptor_limit);
    rlim_t most = child->descriptor_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    child->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    return child->signals >= 0 || error_set(error, "cannot take signals: %s", strerror(errno));
}

int child_start(struct child *child, char **arguments, char **environment, struct error *error)
{
    int report[2], failure = 0;
    if (pipe2(report, O_CLOEXEC) != 0 || (child->pid = fork()) < 0) {
        error_set(error, "cannot start a process: %s", strerror(errno));
        return EXIT_OWN_FAILURE;
    }
    if (!child->pid) {
        sigaction(SIGCHLD, &child->on_child, NULL);
        setrlimit(RLIMIT_NOFILE, &child->descriptor_limit);
        sigprocmask(SIG_SETMASK, &child->mask, NULL);
        execvpe(arguments[0], arguments, environment);
        failure = errno;
        (void)!write(report[1], &failure, sizeof failure);
        _exit(EXIT_NOT_FOUND);
    }
    close(report[1]);
    while (read(report[0], &failure, sizeof failure) < 0 && errno == EINTR)
        continue;
    close(report[0]);
    if (!failure) {
        signal_relay_open(&child->relay, child->pid, arguments);
        return 0;
    }
    waitpid(child->pid, NULL, 0);
    child->pid = 0;
    if (failure == ENOENT && child_check(arguments[0], error) == 0 && getenv("PATH")) {
        error_set(error, "cannot run '%s': its interpreter or loader is missing", arguments[0]);
        return EXIT_NOT_FOUND;
    }
    return refuse(arguments[0], failure, error);
}

static void take_signals(struct child *child)
{
    struct signalfd_siginfo signal;
    while (read(child->signals, &signal, sizeof signal) == sizeof signal) {
        int number = (int)signal.ssi_signo;
        if (child->pid && number != SIGCHLD && number != SIGPIPE && number != SIGXFSZ)
            signal_relay_hold(&child->relay, &signal);
        if (!child->pid && (number == SIGINT || number == SIGTERM || number == SIGHUP))
            child->follows_descendants = false;
        child->interrupted |= !child->pid && number == SIGINT;
    }
}

static void take_end(struct child *child, int status)
{
    child->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    child->status = child->signal ? 128 + child->signal : WEXITSTATUS(status);
    signal_relay_close(&child->relay);
    /* Ctrl-C that the program has dealt with is not ours. */
    take_signals(child);
    child->pid = 0;
}

bool child_is_running(struct child *child)
{
    take_signals(child);
    if (child->pid)
        signal_relay_pass_on_due(&child->relay);
    /* As a subreaper or a container's first process, we have orphans to reap too. */
    int status;
    pid_t ended;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
        if (ended == child->pid)
            take_end(child, status);
    return child->pid || (child->follows_descendants && ended == 0);
}

static size_t count_children(void)
{
    char path[64], pids[4096];
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    snprintf(path, sizeof path, "/proc/self/task/%d/children", (int)getpid());
    size_t count = 0;
    for (size_t i = file_read_small(path, pids, sizeof pids); i > 0; i--)
        count += pids[i - 1] == ' ';
    return count;
}

size_t child_count_orphans(void)
{
    /* Helpers such as Python's resource tracker end a moment after their parent. */
    for (int tries = 0; tries < 8 && count_children(); tries++)
        clock_sleep_ns(5 * MILLISECOND_NS);
    return count_children();
}

void child_release(struct child *child)
{
    take_signals(child);
    close(child->signals);
    sigaddset(&child->mask, SIGPIPE);
    sigaddset(&child->mask, SIGXFSZ);
    sigprocmask(SIG_SETMASK, &child->mask, NULL);
}

int child_end_likewise(const struct child *child)
{
    int number = child->signal ? child->signal : child->interrupted ? SIGINT : 0;
    if (!number)
        return child->status;
    /* A core of ours would take the place of the program's. */
    prctl(PR_SET_DUMPABLE, 0);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    return 128 + number;
}
