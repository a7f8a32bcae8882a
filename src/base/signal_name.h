/* The names of the signals that end programs. The C library has them only from glibc 2.32. */
#ifndef GPUTAPE_BASE_SIGNAL_NAME_H
#define GPUTAPE_BASE_SIGNAL_NAME_H

#include "base/macros.h"

#include <signal.h>

/* NULL for any other number. */
static inline const char *signal_name(long number)
{
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS),
    };
#undef NAMED
    return number > 0 && (size_t)number < COUNT_OF(names) ? names[number] : NULL;
}

#endif
