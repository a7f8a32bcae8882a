/* The one pool of threads that reading uses.
 *
 * A task is started, and later waited for. Whoever waits works meanwhile, so a task may wait for
 * another, and with no pool at all (NULL) each runs inside the wait for it. No result may depend on
 * which thread ran a task, or when. Tasks run under their starter's ledger, so a task must not lie
 * on a stack that a jump could leave. */
#ifndef GPUTAPE_BASE_WORKERS_H
#define GPUTAPE_BASE_WORKERS_H

#include "base/list.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { WORKERS_MOST_JOBS = 1024 };

enum task_state { TASK_IDLE, TASK_QUEUED, TASK_RUNNING };

/* Zero it, and set `run`. It stays with one pool. */
struct task {
    void (*run)(struct task *task);
    /* It waits for tasks that it has not started. Inside one of those it would wait for ever, so
     * only a thread with no task takes it up, or whoever waits for it. */
    bool drives;
    int64_t took_ns; /* the last time that it ran in a pool */
    size_t worker;   /* the last that was called for it, from 1 */
    struct link link;
    struct ledger *ledger;
    _Atomic enum task_state state;
};

/* The cores that this process may use, by its affinity and its control group's quota. */
size_t workers_usable_cores(void);

/* `jobs` counts the caller's thread, and 0 is the usable cores. One job gives NULL. Threads start
 * as tasks need them. */
struct workers *workers_open(size_t jobs);
void workers_close(struct workers *workers); /* all tasks must have been waited for */
size_t workers_jobs(const struct workers *workers);

/* Tasks are taken up in the order of their starts, and those that drive after the others. */
void task_start(struct workers *workers, struct task *task);
void task_wait(struct workers *workers, struct task *task); /* takes one that is idle */

/* As task_wait(), but one that has not begun never will. */
void task_cancel(struct workers *workers, struct task *task);

#endif
