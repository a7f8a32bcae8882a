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
#define SPIN_NS (400 * MICROSECOND_NS)
/* After this, any other thread that wants the core has it first. */
#define YIELD_AFTER_NS (20 * MICROSECOND_NS)
enum { SPINS_A_LOOK = 128 };

struct workers {
    size_t jobs;
    pthread_mutex_t lock; /* for the rest, and for changing a task's state */
    pthread_cond_t started, done;
    struct list queue, drivers;
    atomic_size_t queued, queued_drivers; /* their counts, for those who spin */
    size_t thread_count, starts;
    size_t free_count; /* threads with no task */
    atomic_bool closing;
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

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Nobody holds it for long, so sleeping for it is the last resort. */
static void lock(struct workers *workers)
{
    for (int tries = 0; tries < SPINS_A_LOOK; tries++) {
        if (pthread_mutex_trylock(&workers->lock) == 0)
            return;
        relax();
    }
    pthread_mutex_lock(&workers->lock);
}

static void unlock(struct workers *workers)
{
    pthread_mutex_unlock(&workers->lock);
}

/* Whether there is a task to take up, or the one that is awaited, if any, is done. */
static bool has_news(const struct workers *workers, const struct task *awaited)
{
    if (awaited)
        return workers->queued || awaited->state == TASK_IDLE;
    return workers->queued || workers->queued_drivers || workers->closing;
}

static void spin_for_news(const struct workers *workers, const struct task *awaited)
{
    for (int64_t began_ns = clock_monotonic_ns(), spun_ns = 0; spun_ns < SPIN_NS;
         spun_ns = clock_monotonic_ns() - began_ns) {
        for (int i = 0; i < SPINS_A_LOOK; i++) {
            if (has_news(workers, awaited))
                return;
            relax();
        }
        if (spun_ns > YIELD_AFTER_NS)
            sched_yield();
    }
}

/* From here to first_queued(), each is entered and left with the lock held. */
static void await_news(struct workers *workers, const struct task *awaited)
{
    size_t starts = workers->starts;
    unlock(workers);
    spin_for_news(workers, awaited);
    lock(workers);
    /* While tasks keep coming, one that has lost them to others goes on spinning. */
    if (workers->starts != starts || has_news(workers, awaited))
        return;
    pthread_cond_wait(awaited ? &workers->done : &workers->started, &workers->lock);
}

static void count_queued(struct workers *workers)
{
    workers->queued = workers->queue.count;
    workers->queued_drivers = workers->drivers.count;
}

static void dequeue(struct workers *workers, struct task *task, enum task_state state)
{
    list_remove(task->drives ? &workers->drivers : &workers->queue, &task->link);
    count_queued(workers);
    task->state = state;
}

static void run_task(void *task)
{
    ((struct task *)task)->run(task);
}

static void take_up(struct workers *workers, struct task *task)
{
    dequeue(workers, task, TASK_RUNNING);
    unlock(workers);
    ledger_run(task->ledger, run_task, task);
    lock(workers);
    task->state = TASK_IDLE;
    pthread_cond_broadcast(&workers->done);
}

static struct task *first_queued(const struct workers *workers)
{
    const struct list *list = workers->queue.count ? &workers->queue : &workers->drivers;
    return list_item(list->first, offsetof(struct task, link));
}

static void *serve(void *argument)
{
    struct workers *workers = argument;
    lock(workers);
    while (!workers->closing) {
        if (!first_queued(workers)) {
            await_news(workers, NULL);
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
    pthread_cond_broadcast(&workers->started);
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
    pthread_cond_init(&workers->started, NULL);
    pthread_cond_init(&workers->done, NULL);
    ledger_enter_threads(workers, stop_threads);
    return workers;
}

void workers_close(struct workers *workers)
{
    if (!workers)
        return;
    assert(!first_queued(workers));
    ledger_strike(workers);
    stop_threads(workers);
    pthread_cond_destroy(&workers->started);
    pthread_cond_destroy(&workers->done);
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
    list_append(task->drives ? &workers->drivers : &workers->queue, &task->link);
    if (workers->queue.count + workers->drivers.count > workers->free_count &&
        workers->thread_count + 1 < workers->jobs && !workers->closing)
        add_thread(workers);
    workers->starts++;
    count_queued(workers);
    pthread_cond_signal(&workers->started);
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
        if (!wanted && task->state == TASK_QUEUED)
            dequeue(workers, task, TASK_IDLE);
        while (task->state != TASK_IDLE) {
            if (task->state == TASK_QUEUED)
                take_up(workers, task);
            else if (workers->queue.count)
                take_up(workers, first_queued(workers));
            else
                await_news(workers, task);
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
