/* What the kernel says that a thread is doing, from /proc. */
#ifndef GPUTAPE_COLLECT_SAMPLING_THREAD_STATE_H
#define GPUTAPE_COLLECT_SAMPLING_THREAD_STATE_H

#include "collect/process_facts.h"
#include "collect/sampling/registers.h"

enum thread_file { THREAD_TIMES, THREAD_CALL, THREAD_STAT, THREAD_FILE_COUNT };

/* Zeroed but for its ids. */
struct thread_files {
    pid_t pid, tid;
    int descriptors[THREAD_FILE_COUNT]; /* 0 if it is not kept open, and -1 if it cannot be read */
};

/* Each lags: by a clock tick while it runs, and by all of a wait that has not ended. */
struct thread_times {
    int64_t cpu_ns, queued_ns, runs;
};

/* False where the kernel does not count them. */
bool thread_read_times(struct thread_files *files, struct thread_times *times);

struct thread_activity {
    enum { THREAD_GONE, THREAD_RUNNABLE, THREAD_BLOCKED } state;
    bool knows_call;
    uint32_t wait;              /* the `enum sample_flag` for what it is blocked in, or 0 */
    uint64_t futex;             /* that it waits on, or 0 */
    struct registers registers; /* where it is blocked */
};

struct thread_activity thread_read_activity(struct thread_files *files);

struct process_name thread_name(const struct thread_files *files);

/* Its id in its own namespace. */
uint32_t thread_own_tid(const struct thread_files *files);

void thread_files_close(struct thread_files *files);

#endif
