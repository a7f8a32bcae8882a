/* Where the rest of the runtime meets the tools. But for the first, these are called only if
 * gtrt_has_tools(). */
#ifndef GPUTAPE_RUNTIME_TOOLS_TAPS_H
#define GPUTAPE_RUNTIME_TOOLS_TAPS_H

#include "runtime/tool_hooks.h"

#pragma GCC visibility push(hidden)

#define TOOLS_VARIABLE "GPUTAPE_TOOLS"

enum { MAX_TOOLS = 8, EXTERNAL_ID_DEPTH = 32, PENDING_COUNTERS = 64, MAX_SCOPE_BYTES = 1024 };

/* A launch whose call is going on. */
struct open_launch {
    uint64_t id; /* 0 if the call is no launch */
    enum api api;
    uint32_t name, rounds;
    int64_t start_ns;
    char scope[MAX_SCOPE_BYTES];
};

/* What a thread has launched, until whoever reports the work takes it over. */
struct launch_log {
    char *_Atomic bytes;
    _Atomic size_t written;
    /* The reader's, on a cache line of their own: */
    _Alignas(64) _Atomic size_t read;
    struct pending_launch *open[LIMIT_CALL_DEPTH + 1];
};

/* The tools' part of a thread's state. */
struct tool_thread {
    struct launch_log log;
    struct open_launch launches[LIMIT_CALL_DEPTH + 1]; /* by the depth of their calls */
    uint32_t external_depth[MAX_TOOLS];
    uint32_t counter_count; /* of the next operation */
    uint64_t external_ids[MAX_TOOLS][EXTERNAL_ID_DEPTH];
    struct {
        uint32_t name;
        double value;
    } counters[PENDING_COUNTERS];
};

struct thread;

/* While the process connects: loads the tools named, or in a forked child makes them work again. */
void tools_start(void);

void tools_announce_thread(uint32_t component, const char *name, bool made);

/* With the ring's lock held, and then without. */
void tools_keep_definition(const struct record *definition);
void tools_announce_device(uint32_t id);

void tools_launch_begin(struct thread *thread, enum api api, uint32_t name, uint64_t key);
void tools_call_end(struct thread *thread, uint32_t depth, uint32_t operations);
void tools_scope(uint32_t name, uint64_t tid, bool ends);
void tools_counter(struct thread *thread, uint32_t name, double value);
void tools_record(const struct record *record);

#pragma GCC visibility pop

#endif
