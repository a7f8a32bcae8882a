/* What tracing costs, as measured where the tape was made. Tapes store these names.
 *
 * Each figure is a process's property "cost.<api>.<name>". Its value is two whole numbers of
 * nanoseconds: the figure, and how far off it may be. One that is absent was not measured, and the
 * property "cost.<api>.missing" may say why. The figures are for the recording's own engine and
 * options. Those of stacks, modules and operators hold for any API, and are "cost.<name>". */
#ifndef GPUTAPE_FORMAT_COSTS_H
#define GPUTAPE_FORMAT_COSTS_H

enum cost {
    /* Added to a host thread by the vendor's tracing and our hooks, for each: */
    COST_LAUNCH,      /* launch that is no replay, in a tight loop, */
    COST_COLD_LAUNCH, /* and after other work has filled the processor's caches */
    COST_CALL,        /* other recorded call, such as a wait */
    COST_REPLAY,      /* launch of a graph, */
    COST_REPLAY_NODE, /* and node of it: all inside the call, and before the first node starts */
    /* Added to a host thread besides, for each: */
    COST_STACK,    /* call that has a stack of its own: just before the call's start */
    COST_SCOPE,    /* scope, beginning and end together, */
    COST_MODULE,   /* but for a SCOPE_MODULE this, */
    COST_OPERATOR, /* and for a SCOPE_OPERATOR or SCOPE_BACKWARD this */
    /* Added on the device, from one start to the next, to work that is queued back to back: */
    COST_KERNEL, /* on a queue */
    COST_NODE,   /* in a graph */
    /* Added from a launch's start to the end of a wait for it on an idle queue, in all: */
    COST_ROUND_TRIP,

    /* Not costs, but what holds without tracing. From one start to the next, back to back, less the
     * recorded length, so they may be below 0: */
    COST_UNTRACED_KERNEL_GAP,
    COST_UNTRACED_NODE_GAP,
    /* The host's time in the API itself: */
    COST_UNTRACED_LAUNCH,
    COST_UNTRACED_REPLAY,
    COST_UNTRACED_REPLAY_NODE,
    COST_UNTRACED_ROUND_TRIP, /* less the recorded length */

    /* The lengths that a tape has for those two launches. A real one lies between them. */
    COST_RECORDED_LAUNCH,
    COST_RECORDED_COLD_LAUNCH,
    COST_COUNT
};

#define COST_KEY_START "cost."

/* Set to "off", no cost is measured or taken from the cache. */
#define COSTS_VARIABLE "GPUTAPE_COSTS"

static inline const char *cost_name(enum cost cost)
{
    static const char *const names[COST_COUNT] = {
        "launch",
        "cold_launch",
        "call",
        "replay",
        "replay_node",
        "stack",
        "scope",
        "module",
        "operator",
        "kernel",
        "node",
        "round_trip",
        "untraced_kernel_gap",
        "untraced_node_gap",
        "untraced_launch",
        "untraced_replay",
        "untraced_replay_node",
        "untraced_round_trip",
        "recorded_launch",
        "recorded_cold_launch",
    };
    return names[cost];
}

#endif
