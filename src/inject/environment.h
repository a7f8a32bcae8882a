/* The environment that a traced program will get, and where our own files are. */
#ifndef GPUTAPE_INJECT_ENVIRONMENT_H
#define GPUTAPE_INJECT_ENVIRONMENT_H

#include "base/vector.h"

#include <stdbool.h>

struct environment {
    VECTOR(char *) entries;  /* "NAME=value" */
    struct buffer additions; /* as format/additions.h describes */
};

void environment_copy(struct environment *environment, char *const *entries);
void environment_free(struct environment *environment);

const char *environment_get(const struct environment *environment, const char *name);
void environment_set(struct environment *environment, const char *name, const char *value);
/* The same unless the user has given it a value. */
void environment_set_default(struct environment *environment, const char *name, const char *value);

/* Adds the variable that says what the changes so far were. */
void environment_list_additions(struct environment *environment);

/* Add to a list such as LD_PRELOAD, keeping the user's entries and never doubling ours. */
void environment_prepend(struct environment *environment, const char *name, const char *value,
                         char separator);
void environment_append(struct environment *environment, const char *name, const char *value,
                        char separator);

/* Adds a library to LD_PRELOAD, also where its path has a space, which that variable splits at. */
void environment_preload(struct environment *environment, const char *path);

/* The entries with NULL at their end, valid until the next change. */
char **environment_entries(struct environment *environment);

/* The absolute path of a file in lib/gputape/ beside this program's bin/, or NULL if it was not
 * built. The caller frees it. */
char *installed_file(const char *name);

#endif
