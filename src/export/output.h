/* A file that appears whole or not at all: it is written under another name, which is removed on
 * failure, exit or a fatal signal. "-", a pipe or a device is written directly. One at a time. */
#ifndef GPUTAPE_EXPORT_OUTPUT_H
#define GPUTAPE_EXPORT_OUTPUT_H

#include "base/error.h"

#include <stdio.h>
#include <sys/types.h>

/* Who may read a file. */
struct audience {
    mode_t mode;
    gid_t group; /* the one that `mode` speaks of */
};

struct output {
    FILE *stream; /* compresses if the name ends in ".gz" */
    char *path;
    char *draft_path; /* NULL if it is written directly */
    struct audience audience;
};

bool output_is_gzip(const char *path);

/* The file is open to no more than `audience`, the umask and the file that it replaces allow. */
bool output_open(struct output *output, const char *path, struct audience audience,
                 struct error *error);

/* Each ends the output. */
bool output_commit(struct output *output, struct error *error);
void output_abandon(struct output *output);

#endif
