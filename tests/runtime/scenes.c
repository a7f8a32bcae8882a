/* scenes STEP [ARGUMENT]...: plays steps in order, for tests of recording. See `steps` below. */
#include "fake_gpu.h"

#include <gputape/gputape.h>

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KERNEL_NS = 1000 };

static char **rest;
static gputape_recording *recordings[8];
static int recording_count;
static atomic_int stopping;

static long number(void)
{
    return strtol(*rest++, NULL, 10);
}

static void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

static void say_status(int status)
{
    printf("%d %s\n", status, status ? gputape_last_error() : "");
    fflush(stdout);
}

static void launch(void)
{
    const char *name = *rest++;
    for (long left = number(); left > 0; left--)
        fake_launch(name, KERNEL_NS);
}

static void launch_long(void)
{
    const char *name = *rest++;
    long milliseconds = number();
    fake_launch(name, milliseconds < 0 ? FAKE_NEVER_ENDS : milliseconds * 1000000);
}

static void begin(void)
{
    const char *name = *rest++;
    gputape_scope_begin(strcmp(name, "NULL") ? name : NULL);
}

static void end(void)
{
    gputape_scope_end();
}

static void set_number(void)
{
    const char *key = *rest++;
    gputape_scope_number(key, (double)number());
}

static void scopes(void)
{
    for (long left = number(); left > 0; left--) {
        GPUTAPE_SCOPE_BEGIN("tick");
        gputape_scope_end();
    }
}

/* About six bytes each that no compressor can shrink. */
static void noise(void)
{
    GPUTAPE_SCOPE_BEGIN("noise");
    for (long left = number(); left > 0; left--)
        gputape_scope_number("noise", drand48());
    gputape_scope_end();
}

static void nest(void)
{
    long depth = number();
    for (long i = 0; i < depth; i++)
        GPUTAPE_SCOPE_BEGIN("level");
    for (long i = 0; i < depth; i++)
        gputape_scope_end();
}

static void distinct_names(void)
{
    long first = number();
    for (long left = number(); left > 0; left--) {
        char name[32];
        snprintf(name, sizeof name, "name %ld", first++);
        gputape_mark(name);
    }
}

static void long_name(void)
{
    size_t length = (size_t)number();
    char *name = memset(calloc(1, length + 1), 'x', length);
    gputape_mark(name);
    free(name);
}

static void *be_short_lived(void *index)
{
    char name[32];
    snprintf(name, sizeof name, "worker %d", (int)(intptr_t)index);
    GPUTAPE_SCOPE_BEGIN("job");
    /* The system's name counts too, even when it is given after the first record. */
    if ((intptr_t)index % 2)
        gputape_thread_name(name);
    else
        prctl(PR_SET_NAME, name);
    fake_launch("job", KERNEL_NS);
    gputape_scope_end();
    return NULL;
}

static void threads(void)
{
    enum { AT_ONCE = 10 };
    pthread_t made[AT_ONCE];
    for (long first = 0, count = number(); first < count; first += AT_ONCE) {
        for (long i = 0; i < AT_ONCE; i++)
            pthread_create(&made[i], NULL, be_short_lived, (void *)(intptr_t)(first + i));
        for (long i = 0; i < AT_ONCE; i++)
            pthread_join(made[i], NULL);
    }
}

static void *keep_recording(void *count)
{
    for (long *made = count; !stopping || !*made; ++*made) {
        GPUTAPE_SCOPE_BEGIN("background");
        fake_launch("background", KERNEL_NS);
        gputape_scope_end();
        usleep(20);
    }
    return NULL;
}

static void be_child(int index)
{
    GPUTAPE_SCOPE_BEGIN("child");
    for (int i = 0; i < 100; i++)
        fake_launch("child", KERNEL_NS);
    fake_wait();
    gputape_scope_end();
    gputape_scope_end();
    if (index % 3 == 1)
        _exit(0);
    if (index % 3 == 2)
        raise(SIGTERM);
    exit(0);
}

/* Prints how many kernels the thread launched meanwhile. */
static void forks(void)
{
    long count = 0;
    pthread_t thread;
    pthread_create(&thread, NULL, keep_recording, &count);
    GPUTAPE_SCOPE_BEGIN("parent");
    for (int index = 0; index < 8; index++) {
        usleep(2000);
        if (!fork())
            be_child(index);
    }
    for (int status; wait(&status) > 0;)
        if (status && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM))
            errx(1, "a child ended with %#x", status);
    gputape_scope_end();
    stopping = 1;
    pthread_join(thread, NULL);
    printf("%ld\n", count);
}

/* No fork handler runs. */
static void raw_fork(void)
{
    if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) {
        gputape_mark("raw child");
        _exit(0);
    }
    wait(NULL);
}

static void close_descriptors(void)
{
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        close(descriptor);
}

static void replace(void)
{
    execv("/proc/self/exe", rest - 1);
}

static void on_alarm(int number)
{
    (void)number;
    stopping++;
    GPUTAPE_SCOPE_BEGIN("handler");
    gputape_scope_end();
}

/* Prints how many scopes were made, and how many of them in the handler. */
static void interrupted(void)
{
    long count = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (errno = EDOM; stopping < 200; count++) {
        GPUTAPE_SCOPE_BEGIN("tick");
        gputape_scope_end();
        for (volatile int i = 0; i < 200; i++)
            continue;
    }
    if (errno != EDOM)
        errx(1, "errno was changed");
    signal(SIGALRM, SIG_IGN);
    printf("%ld %d\n", count + stopping, stopping);
}

static void on_terminate(int number)
{
    (void)number;
    (void)!write(STDOUT_FILENO, "handled\n", strlen("handled\n"));
}

static void handle_termination(void)
{
    signal(SIGTERM, on_terminate);
}

/* Takes "PATH[,OPTION...]". */
static void start(void)
{
    const char *words[16] = {0};
    for (int i = 0; i < 15; i++)
        words[i] = strsep(rest, ",");
    rest++;
    say_status(gputape_start(words[0], words + 1, &recordings[recording_count++ % 8]));
}

static gputape_recording *recording(void)
{
    return recordings[number()];
}

static void pause_recording(void)
{
    say_status(gputape_pause(recording()));
}

static void resume(void)
{
    say_status(gputape_resume(recording()));
}

static void flush(void)
{
    gputape_recording *chosen = recording();
    say_status(gputape_flush(chosen, (int)number()));
}

static void stop(void)
{
    gputape_recording *chosen = recording();
    say_status(gputape_stop(chosen, (int)number()));
}

static void trigger(void)
{
    say_status(gputape_trigger(*rest++));
}

/* Takes how many steps, and the number of one that takes two seconds longer. */
static void train(void)
{
    long count = number(), slow = number();
    for (long step = 0; step < count; step++) {
        char name[32];
        snprintf(name, sizeof name, "step %ld", step);
        gputape_scope_begin(name);
        for (int i = 0; i < 20; i++)
            fake_launch("gemm", KERNEL_NS);
        if (step == slow)
            fake_launch("planted", 2000000000);
        usleep(1000);
        fake_wait();
        gputape_scope_end();
    }
}

static void say_active(void)
{
    say(GPUTAPE_IS_ACTIVE_() ? "active" : "inactive");
}

static void say_children(void)
{
    say(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD ? "no children" : "a child");
}

/* Says "ready", and waits for a line. */
static void meet(void)
{
    char line[16];
    say("ready");
    while (!fgets(line, sizeof line, stdin) && errno == EINTR)
        clearerr(stdin);
}

static void sleep_ms(void)
{
    usleep((useconds_t)number() * 1000);
}

static void leave_threads(void)
{
    pthread_exit(NULL);
}

static void die(void)
{
    raise(SIGKILL);
}

static const struct {
    const char *name;
    void (*play)(void);
} steps[] = {
    {"launch", launch},
    {"long", launch_long},
    {"wait", fake_wait},
    {"begin", begin},
    {"end", end},
    {"number", set_number},
    {"scopes", scopes},
    {"nest", nest},
    {"names", distinct_names},
    {"long-name", long_name},
    {"threads", threads},
    {"forks", forks},
    {"raw-fork", raw_fork},
    {"close", close_descriptors},
    {"exec", replace},
    {"interrupted", interrupted},
    {"handle", handle_termination},
    {"start", start},
    {"pause", pause_recording},
    {"resume", resume},
    {"flush", flush},
    {"stop", stop},
    {"active", say_active},
    {"children", say_children},
    {"meet", meet},
    {"sleep", sleep_ms},
    {"die", die},
    {"noise", noise},
    {"trigger", trigger},
    {"train", train},
    {"fault", fake_fault},
    {"no-memory", fake_run_out_of_memory},
    {"pthread-exit", leave_threads},
};

int main(int argc, char **argv)
{
    (void)argc;
    for (rest = argv + 1; *rest;) {
        size_t i = 0;
        while (i < sizeof steps / sizeof *steps && strcmp(steps[i].name, *rest) != 0)
            i++;
        if (i == sizeof steps / sizeof *steps)
            errx(2, "there is no step %s", *rest);
        rest++;
        steps[i].play();
    }
    return 0;
}
