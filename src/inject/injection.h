/* What `record` and `doctor` know of one API or feature, from outside the traced process.
 *
 * Each file in injections/ defines `const struct injection injection_<file name>`; the build lists
 * them. An option's value reaches traced processes in an environment variable, where they read it
 * with gtrt_setting(). */
#ifndef GPUTAPE_INJECT_INJECTION_H
#define GPUTAPE_INJECT_INJECTION_H

#include "base/error.h"
#include "base/options.h"
#include "inject/environment.h"

#define TOOLS_VARIABLE "GPUTAPE_TOOLS"

struct injection_option {
    struct option_spec spec;
    const char *variable; /* set to the value, or to "1" if none is given */
    const char *choices;  /* "nodes|whole", or NULL for any value */
    char separator;       /* if not 0, the option repeats and this joins its values */
    bool needs_launcher;  /* a recording started from inside cannot take it */
};

enum diagnosis_state { DIAGNOSIS_READY, DIAGNOSIS_UNAVAILABLE, DIAGNOSIS_NOT_BUILT };

struct diagnosis {
    enum diagnosis_state state;
    char library[1024]; /* the vendor's library that would be used */
    char detail[1024];  /* versions and devices, or else why it cannot be recorded */
    char remedy[1024];
};

static inline void diagnosis_conclude(struct diagnosis *diagnosis, enum diagnosis_state state,
                                      const char *detail, const char *remedy)
{
    diagnosis->state = state;
    snprintf(diagnosis->detail, sizeof diagnosis->detail, "%s", detail);
    snprintf(diagnosis->remedy, sizeof diagnosis->remedy, "%s", remedy);
}

struct injection {
    const char *name;
    /* Where `--library NAME=PATH` goes, or NULL if it takes none. */
    const char *library_variable;
    const struct injection_option *options; /* ends with a zeroed entry; may be NULL */

    /* All hooks are optional. */

    /* Checks the options' variables together, and derives others from them, also for a recording
     * started from inside. False is a usage error. */
    bool (*settle_options)(struct environment *environment, struct error *error);
    /* Before `prepare`: may set a default that depends on the program, which ends with NULL. */
    void (*consider_command)(struct environment *environment, char *const *command);
    /* Sets what makes the program load us. The options' variables are already there. False is a
     * usage error: a missing API is none, since the program may not use it. */
    bool (*prepare)(struct environment *environment, struct error *error);
    /* The tape exists, and the program is about to start. False stops `record`. */
    bool (*tape_opened)(const struct environment *environment, const char *path,
                        struct error *error);
    void (*tape_closed)(void);
    /* For `doctor`, which calls it in a process of its own, under a time limit. */
    void (*diagnose)(const struct environment *environment, struct diagnosis *diagnosis);
};

extern const struct injection *const injections[]; /* ends with NULL */

#endif
