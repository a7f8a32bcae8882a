#include "collect/old_tape.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

enum { LOCK_TRIES = 50 };

static bool is_held_by_another(int descriptor, int operation)
{
    return flock(descriptor, operation | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool tape_lock(int descriptor, const char *path)
{
    /* A reader holds it for a moment, to see whether the tape grows. */
    int tries = 0;
    for (; tries < LOCK_TRIES && is_held_by_another(descriptor, LOCK_EX); tries++)
        clock_sleep_ns(MILLISECOND_NS);
    bool locked = tries < LOCK_TRIES && file_is_at(descriptor, path);
    errno = EBUSY;
    return locked;
}

bool tape_has_writer(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool held = is_held_by_another(descriptor, LOCK_SH);
    close(descriptor);
    return held;
}

static void forget(struct old_tape *old)
{
    free(old->path);
    free(old->hidden_path);
    *old = (struct old_tape){0};
}

bool old_tape_set_aside(struct old_tape *old, const char *path)
{
    /* A link is to stay one, so it is the target that moves. */
    char *target = realpath(path, NULL);
    if (!target)
        return errno == ENOENT;
    /* NFS locks only what is open for writing. */
    int descriptor = open(target, (access(target, W_OK) ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    int folder_length = (int)(strrchr(target, '/') - target);
    *old = (struct old_tape){target,
                             text_format("%.*s/.gputape-replaced-%d-%llx", folder_length, target,
                                         (int)getpid(), (unsigned long long)clock_monotonic_ns())};
    bool moved =
        descriptor >= 0 && tape_lock(descriptor, target) && rename(target, old->hidden_path) == 0;
    /* A file that has just gone was moved by another recorder. */
    int failure = errno == ENOENT ? EBUSY : errno;
    if (descriptor >= 0)
        close(descriptor);
    if (!moved)
        forget(old);
    errno = failure;
    return moved;
}

void old_tape_delete(struct old_tape *old)
{
    if (old->path)
        unlink(old->hidden_path);
    forget(old);
}

bool old_tape_put_back(struct old_tape *old)
{
    bool back = old->path && rename(old->hidden_path, old->path) == 0;
    forget(old);
    return back;
}
