/* The host profile's sums: for each thread and stack, how the time went and how much of it the
 * process's GPU work was not running. */
#ifndef GPUTAPE_ANALYSIS_HOST_TIME_H
#define GPUTAPE_ANALYSIS_HOST_TIME_H

#include "analysis/call_tree.h"
#include "analysis/own_code.h"
#include "format/host_sample.h"

struct host_sums {
    int64_t total_ns, ns[HOST_STATE_COUNT], gpu_idle_ns;
    uint64_t samples;
    uint32_t flags; /* of any of them */
};

struct host_entry {
    const struct thread *thread, *holder;
    const struct stack *stack, *native, *holder_stack;
    struct host_sums sums;
    const char *title; /* of its thread, which like ones share; set when the fold finishes */
};

struct host_time {
    VECTOR(struct host_entry *) entries;
    const struct own_code *own_code;
    bool has_gpu_work, has_stacks;
};

/* Its state begins with a struct host_time. */
extern const struct fold host_time_fold;

/* What people call a thread that was seen at this stack. It lasts as long as the fold. */
const char *host_time_title(struct host_time *time, const struct thread *thread,
                            const struct stack *stack);

/* Whether it is only a helper waiting for work, as most of a program's threads always are. */
bool host_entry_is_idle(const struct host_time *time, const struct host_entry *entry);

/* Fills a zeroed tree: threads, their frames, and as leaves the states, whose `key` says which. */
void host_time_tree(const struct host_time *time, bool with_idle, struct call_tree *tree);

void host_sums_add(struct host_sums *sums, const struct host_sums *more);

const char *host_state_phrase(enum host_state state);

#endif
