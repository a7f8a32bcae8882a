#include "base/workers.h"

#include "base/clock.h"
#include "base/ledger.h"
#include "base/macros.h"
#include "base/memory.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* The next task usually comes sooner than a sleeping thread would wake. */
#define SPIN_NS (300 * MICROSECOND_NS)

struct workers {
    size_t jobs;
    pthread_mutex_t lock; /* for the rest, and for changing a task's state */
    pthread_cond_t changed;
    struct list queue;
    atomic_size_t changes; /* counts what a waiting thread must look at */
    size_t thread_count, free_count, sleeper_count;
    bool closing;
    pthread_t threads[];
};

static size_t cores_in_quota(void)
{
    char text[64] = "", *rest;
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return SIZE_MAX;
    bool read = fgets(text, sizeof text, file);
    fclose(file);
    unsigned long quota = strtoul(text, &rest, 10), period = strtoul(rest, NULL, 10);
    return read && quota && period ? (quota + period - 1) / period : SIZE_MAX;
}

size_t workers_usable_cores(void)
{
    cpu_set_t cores;
    size_t count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
    size_t quota = cores_in_quota();
    return LESSER(count, quota);
}

static void lock(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
}

static void unlock(struct workers *workers)
{
    pthread_mutex_unlock(&workers->lock);
}

/* This and the next two are entered and left with the lock held. */
static void announce_change(struct workers *workers)
{
    workers->changes++;
    if (workers->sleeper_count)
        pthread_cond_broadcast(&workers->changed);
}

static void await_change(struct workers *workers)
{
    size_t seen = workers->changes;
    unlock(workers);
    for (int64_t until_ns = clock_monotonic_ns() + SPIN_NS;
         workers->changes == seen && clock_monotonic_ns() < until_ns;)
        sched_yield();
    lock(workers);
    workers->sleeper_count++;
    while (workers->changes == seen)
        pthread_cond_wait(&workers->changed, &workers->lock);
    workers->sleeper_count--;
}

static void run_task(void *task)
{
    ((struct task *)task)->run(task);
}

static void take_up(struct workers *workers, struct task *task)
{
    list_remove(&workers->queue, &task->link);
    task->state = TASK_RUNNING;
    unlock(workers);
    ledger_run(task->ledger, run_task, task);
    lock(workers);
    task->state = TASK_IDLE;
    announce_change(workers);
}

static struct task *first_queued(const struct workers *workers)
{
    return list_item(workers->queue.first, offsetof(struct task, link));
}

static void *serve(void *argument)
{
    struct workers *workers = argument;
    lock(workers);
    while (!workers->closing) {
        if (!workers->queue.count) {
            await_change(workers);
            continue;
        }
        workers->free_count--;
        take_up(workers, first_queued(workers));
        workers->free_count++;
    }
    unlock(workers);
    return NULL;
}

/* If none can be had, those who wait do the work. */
static void add_thread(struct workers *workers)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    if (pthread_create(&workers->threads[workers->thread_count], NULL, serve, workers) == 0) {
        workers->thread_count++;
        workers->free_count++;
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void stop_threads(void *owner)
{
    struct workers *workers = owner;
    lock(workers);
    workers->closing = true;
    announce_change(workers);
    unlock(workers);
    for (size_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
}

struct workers *workers_open(size_t jobs)
{
    jobs = jobs ? jobs : workers_usable_cores();
    jobs = LESSER(jobs, WORKERS_MOST_JOBS);
    if (jobs < 2)
        return NULL;
    struct workers *workers = memory_zeroed(1, sizeof *workers + jobs * sizeof *workers->threads);
    workers->jobs = jobs;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    ledger_enter_threads(workers, stop_threads);
    return workers;
}

void workers_close(struct workers *workers)
{
    if (!workers)
        return;
    assert(!workers->queue.count);
    ledger_strike(workers);
    stop_threads(workers);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

size_t workers_jobs(const struct workers *workers)
{
    return workers ? workers->jobs : 1;
}

void task_start(struct workers *workers, struct task *task)
{
    assert(task->state == TASK_IDLE);
    task->ledger = ledger_current();
    task->state = TASK_QUEUED;
    if (!workers)
        return;
    lock(workers);
    list_append(&workers->queue, &task->link);
    if (workers->queue.count > workers->free_count && workers->thread_count + 1 < workers->jobs &&
        !workers->closing)
        add_thread(workers);
    announce_change(workers);
    unlock(workers);
}

static void see_out(struct workers *workers, struct task *task, bool wanted)
{
    if (!workers) {
        bool is_due = wanted && task->state == TASK_QUEUED;
        task->state = TASK_IDLE;
        if (is_due)
            task->run(task);
        return;
    }
    if (task->state != TASK_IDLE) {
        lock(workers);
        if (!wanted && task->state == TASK_QUEUED) {
            list_remove(&workers->queue, &task->link);
            task->state = TASK_IDLE;
        }
        while (task->state != TASK_IDLE) {
            if (task->state == TASK_QUEUED)
                take_up(workers, task);
            else if (workers->queue.count > workers->free_count)
                take_up(workers, first_queued(workers));
            else
                await_change(workers);
        }
        unlock(workers);
    }
    ledger_check();
}

void task_wait(struct workers *workers, struct task *task)
{
    see_out(workers, task, true);
}

void task_cancel(struct workers *workers, struct task *task)
{
    see_out(workers, task, false);
}
