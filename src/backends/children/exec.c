/* Stands before the C library's ways to start a program, which do not call each other by name. */
#include "backends/children/additions.h"

#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>
#include <stdbool.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* Declares `name`: the environment that the child is to get. */
#define COMPLETE(name, given, arguments)                                                           \
    size_t room_count = additions_room(given, arguments);                                          \
    char *const *(name) =                                                                          \
        room_count ? additions_apply(given, alloca(room_count * sizeof(char *))) : (given)

static struct {
    __typeof__(execve) *execve, *execvpe;
    __typeof__(execv) *execv, *execvp;
    __typeof__(fexecve) *fexecve;
    __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
} next;

/* Before glibc 2.36 dlsym gives the oldest version, which hands to a shell what it cannot run. */
static void *next_spawner(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name), *current = dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
    bool is_oldest = current && found == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5");
    dlerror();
    return is_oldest ? current : found;
}

/* On loading, since dlsym may hang after a fork. Another constructor may call us before that. */
__attribute__((constructor)) static void find_next(void)
{
    if (next.posix_spawnp)
        return;
    next.execve = dlsym(RTLD_NEXT, "execve");
    next.execvpe = dlsym(RTLD_NEXT, "execvpe");
    next.execv = dlsym(RTLD_NEXT, "execv");
    next.execvp = dlsym(RTLD_NEXT, "execvp");
    next.fexecve = dlsym(RTLD_NEXT, "fexecve");
    next.posix_spawn = next_spawner("posix_spawn");
    next.posix_spawnp = next_spawner("posix_spawnp");
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): theirs are reserved names. */

EXPORTED int execve(const char *path, char *const arguments[], char *const given[])
{
    find_next();
    COMPLETE(environment, given, arguments);
    return next.execve(path, arguments, environment);
}

EXPORTED int execvpe(const char *file, char *const arguments[], char *const given[])
{
    find_next();
    COMPLETE(environment, given, arguments);
    return next.execvpe(file, arguments, environment);
}

EXPORTED int fexecve(int descriptor, char *const arguments[], char *const given[])
{
    find_next();
    COMPLETE(environment, given, arguments);
    return next.fexecve(descriptor, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    find_next();
    COMPLETE(environment, environ, arguments);
    return room_count ? next.execve(path, arguments, environment) : next.execv(path, arguments);
}

EXPORTED int execvp(const char *file, char *const arguments[])
{
    find_next();
    COMPLETE(environment, environ, arguments);
    return room_count ? next.execvpe(file, arguments, environment) : next.execvp(file, arguments);
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const arguments[],
                         char *const given[])
{
    find_next();
    COMPLETE(environment, given, arguments);
    return next.posix_spawn(pid, path, actions, attributes, arguments, environment);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const arguments[],
                          char *const given[])
{
    find_next();
    COMPLETE(environment, given, arguments);
    return next.posix_spawnp(pid, file, actions, attributes, arguments, environment);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
