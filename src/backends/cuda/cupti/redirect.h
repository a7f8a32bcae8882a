/* Makes the program's calls of a library's functions arrive at ours. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_REDIRECT_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_REDIRECT_H

#include <stdbool.h>
#include <stddef.h>

struct redirection {
    const char *name;
    void *replacement;
    void *original; /* filled in; NULL if the library lacks the function */
};

/* Holds for calls already bound by the dynamic linker, and for all later bindings and look-ups.
 * Pointers that dlsym gave out earlier stay as they are. False if the system forbids it. */
bool redirect_library(void *handle, struct redirection *redirections, size_t count);

#endif
