/* Starts a collector that the program cannot notice: it is no child, raises no SIGCHLD, holds none
 * of the program's descriptors and is outside its session. */
#include "base/hash.h"
#include "format/costs.h"
#include "format/gpu_libraries.h"
#include "runtime/state.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 64 << 10, MAX_DESCRIPTOR_TRIED = 1 << 16, MAX_VARIABLES = 256 };

/* Found on loading, because the path may be relative and the program may change folder. */
static char library_folder[PATH_MAX];

__attribute__((constructor)) static void find_library_folder(void)
{
    BE_A_GUEST;
    Dl_info library;
    if (dladdr(library_folder, &library) && realpath(library.dli_fname, library_folder))
        *strrchr(library_folder, '/') = 0;
    else
        library_folder[0] = 0;
}

bool installed_path(const char *relative, char *path, size_t size)
{
    return (size_t)snprintf(path, size, "%s/%s", library_folder, relative) < size &&
           access(path, F_OK) == 0;
}

struct spawning {
    char *const *arguments, *const *environment;
    int listener;
    char *inner_stack;
    pid_t collector;
    int failure;
};

/* These two share the program's memory, so they make nothing but system calls. */
static int become_collector(void *argument)
{
    struct spawning *spawning = argument;
    setsid();
    dup2(spawning->listener, COLLECTOR_LISTENER_DESCRIPTOR);
    fcntl(COLLECTOR_LISTENER_DESCRIPTOR, F_SETFD, 0);
    int null = open("/dev/null", O_RDWR);
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        dup2(null, descriptor);
#ifdef SYS_close_range
    if (syscall(SYS_close_range, COLLECTOR_LISTENER_DESCRIPTOR + 1, UINT_MAX, 0) != 0)
#endif
        for (int descriptor = COLLECTOR_LISTENER_DESCRIPTOR + 1; descriptor < MAX_DESCRIPTOR_TRIED;
             descriptor++)
            syscall(SYS_close, descriptor);
    execve(spawning->arguments[0], spawning->arguments, spawning->environment);
    spawning->failure = errno;
    _exit(127);
}

static int orphan_collector(void *argument)
{
    struct spawning *spawning = argument;
    spawning->collector =
        clone(become_collector, spawning->inner_stack, CLONE_VM | CLONE_VFORK | SIGCHLD, spawning);
    if (spawning->collector < 0)
        spawning->failure = errno;
    _exit(0);
}

/* These let every process read this one, for their messages. Naming the collector would undo that.
 */
static int admits_peers(struct dl_phdr_info *library, size_t size, void *unused)
{
    static const char *const beginnings[] = {"libmpi", "libuct", "libfabric", "libpsm"};
    (void)size, (void)unused;
    for (size_t i = 0; i < COUNT_OF(beginnings); i++)
        if (library_name_begins(library->dlpi_name, beginnings[i]))
            return true;
    return false;
}

static int run_detached(struct spawning *spawning)
{
    char *stacks = mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stacks == MAP_FAILED)
        return errno;
    spawning->inner_stack = stacks + STACK_BYTES;
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    /* With no exit signal, only a wait that asks for clones can see it. */
    pid_t middle =
        clone(orphan_collector, stacks + 2 * STACK_BYTES, CLONE_VM | CLONE_VFORK, spawning);
    if (middle < 0)
        spawning->failure = errno;
    else
        waitpid(middle, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    /* Under Yama only an ancestor may read our stacks, unless we name another. */
    if (!spawning->failure && !dl_iterate_phdr(admits_peers, NULL))
        prctl(PR_SET_PTRACER, spawning->collector, 0, 0, 0);
    munmap(stacks, 2 * STACK_BYTES);
    return spawning->failure;
}

/* Only what finds its libraries and its cache, or names the job: a preloaded library, for one, is
 * the program's.
 */
static void choose_variables(char **chosen)
{
    static const char costs[] = COSTS_VARIABLE "=";
    static const char *const prefixes[] = {
        "LD_LIBRARY_PATH=", "TZ=",   "WORLD_SIZE=",     "SLURM_", "PMI",      "OMPI_COMM_",
        "TORCHELASTIC_",    "HOME=", "XDG_CACHE_HOME=", costs,    "OCL_ICD_", "VK_ICD_FILENAMES=",
        "VK_DRIVER_FILES="};
    size_t count = 0;
    for (char **entry = environ; entry && *entry; entry++)
        for (size_t i = 0; i < COUNT_OF(prefixes) && count < MAX_VARIABLES; i++)
            if (strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0)
                chosen[count++] = *entry;
    chosen[count] = NULL;
}

/* We listen first and hand the socket over, so there is no waiting for the collector to be ready.
 */
int spawn_collector(const char *command, char *address, size_t size)
{
    snprintf(address, size, "%d-%016llx", (int)getpid(),
             (unsigned long long)hash_mix((uint64_t)ticks_now(), (uintptr_t)address));
    struct sockaddr_un name;
    socklen_t name_size = collector_address(address, true, &name);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return errno;

    char *environment[MAX_VARIABLES + 1];
    choose_variables(environment);
    struct spawning spawning = {
        .arguments = (char *[]){(char *)command, "collect", NULL},
        .environment = environment,
        .listener = listener,
    };
    int failure = bind(listener, (struct sockaddr *)&name, name_size) || listen(listener, SOMAXCONN)
                      ? errno
                      : run_detached(&spawning);
    close(listener);
    return failure;
}
