/* The file that `--force` replaces. It is only set aside at first, so that it can be put back if
 * the program does not start. */
#ifndef GPUTAPE_COLLECT_OLD_TAPE_H
#define GPUTAPE_COLLECT_OLD_TAPE_H

#include <stdbool.h>

/* A zeroed one stands for none. */
struct old_tape {
    char *path, *hidden_path;
};

/* Takes a writer's lock on a file, if that is still the one at `path`. Else errno is EBUSY. */
bool tape_lock(int descriptor, const char *path);

/* Whether a recorder holds that lock. */
bool tape_has_writer(const char *path);

/* True if `path` is now free. errno is EBUSY if a recorder is writing the file. */
bool old_tape_set_aside(struct old_tape *old, const char *path);

/* Each of these leaves none. */
void old_tape_delete(struct old_tape *old);
bool old_tape_put_back(struct old_tape *old);

#endif
