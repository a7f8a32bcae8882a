/* Creates the file that `-o` asks for. */
#ifndef GPUTAPE_COLLECT_TAPE_PATH_H
#define GPUTAPE_COLLECT_TAPE_PATH_H

#include "base/error.h"
#include "collect/old_tape.h"

#include <stdint.h>

struct tape_naming {
    const char *wanted;  /* a file, a folder, or NULL for a new name in the working folder */
    const char *program; /* for a new name */
    int32_t rank;        /* likewise; -1 for none */
    bool force;
    bool segments;        /* `wanted` is a folder for a flight recorder's files */
    struct old_tape *old; /* gets what `force` replaces; with NULL that is deleted at once */
};

/* Returns its descriptor and sets `path`, which the caller frees; or returns -1. */
int tape_path_create(const struct tape_naming *naming, char **path, struct error *error);

/* A file that does not exist yet, for its owner alone: a tape holds source and command lines. */
int tape_path_create_new(const char *path);

/* Makes the folders before the path's last slash. */
bool tape_path_make_folders(const char *folder);

#endif
