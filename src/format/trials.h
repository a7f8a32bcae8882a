/* Between `gputape calibrate` and the small programs that it times, one traced and one not.
 *
 * Such a program takes a device's UUID or name, or "" for the first, and the number of a processor.
 * It sends a `trial_device` before it takes any of the device's memory. Then for each byte that it
 * gets, it sends a `trial_round`. It runs each trial in a scope of that trial's name. */
#ifndef GPUTAPE_FORMAT_TRIALS_H
#define GPUTAPE_FORMAT_TRIALS_H

#define TRIAL_PROGRAM_START "gputape-trials-"

enum { TRIAL_DESCRIPTOR = 3, SMALL_GRAPH_NODES = 32, LARGE_GRAPH_NODES = 288 };

enum trial {
    /* The host's time for one of these: */
    TRIAL_LAUNCH,
    TRIAL_COLD_LAUNCH, /* after other work has filled the processor's caches */
    TRIAL_CALL,        /* a wait for an idle queue */
    TRIAL_SCOPE,
    TRIAL_ROUND_TRIP, /* a launch and a wait for it */
    TRIAL_SMALL_REPLAY,
    TRIAL_LARGE_REPLAY,
    /* From one start to the next, on a device that is never idle: */
    TRIAL_KERNEL,
    TRIAL_NODE,
    TRIAL_COUNT
};

static inline const char *trial_name(enum trial trial)
{
    static const char *const names[TRIAL_COUNT] = {
        "launch",       "cold launch",  "call",   "scope", "round trip",
        "small replay", "large replay", "kernel", "node",
    };
    return names[trial];
}

struct trial_device {
    char uuid[40]; /* as a tape has it, or empty */
};

struct trial_round {
    double ns[TRIAL_COUNT]; /* 0 where the API has no such thing */
};

#endif
