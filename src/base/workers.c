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
/* A task this short is left to a thread that is at work anyway. */
#define BRIEF_NS (10 * MICROSECOND_NS)
enum { SPINS_A_LOOK = 128 };

/* An idle one watches only its own line of the cache, so a start disturbs no other. */
struct worker {
    struct workers *pool;
    pthread_t thread;
    pthread_cond_t wake;
    struct link link; /* among the idle */
    bool is_idle;
    atomic_bool is_called;
    struct task *task; /* that it is called for, unless a waiter has taken that meanwhile */
    char apart[CACHE_LINE_BYTES];
};

struct workers {
    size_t jobs;
    atomic_size_t queued; /* the queue's count, for waiters who spin */
    char apart[CACHE_LINE_BYTES];
    pthread_mutex_t lock; /* for the rest, for each worker, and for changing a task's state */
    pthread_cond_t done;
    struct list queue, drivers; /* of tasks for which no worker is called */
    struct list idle;           /* the last became so last */
    size_t count;
    bool closing;
    struct worker all[];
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

struct waiting {
    const struct workers *workers;
    const struct task *task;
};

static bool has_news(const void *subject)
{
    const struct waiting *waiting = subject;
    return waiting->workers->queued || waiting->task->state == TASK_IDLE;
}

static bool is_called(const void *worker)
{
    return ((const struct worker *)worker)->is_called;
}

static void spin_until(bool (*holds)(const void *), const void *subject)
{
    for (int64_t began_ns = clock_monotonic_ns(), spun_ns = 0; spun_ns < SPIN_NS;
         spun_ns = clock_monotonic_ns() - began_ns) {
        for (int i = 0; i < SPINS_A_LOOK; i++) {
            if (holds(subject))
                return;
            relax();
        }
        if (spun_ns > YIELD_AFTER_NS)
            sched_yield();
    }
}

/* From here to take_up(), each is entered and left with the lock held. */
static void await(struct workers *workers, bool (*holds)(const void *), const void *subject,
                  pthread_cond_t *signal)
{
    unlock(workers);
    spin_until(holds, subject);
    lock(workers);
    if (!holds(subject))
        pthread_cond_wait(signal, &workers->lock);
}

static struct list *list_of(struct workers *workers, const struct task *task)
{
    return task->drives ? &workers->drivers : &workers->queue;
}

static struct task *first_in(const struct list *list)
{
    return list_item(list->first, offsetof(struct task, link));
}

static void dequeue(struct workers *workers, struct task *task, enum task_state state)
{
    struct worker *worker = task->worker ? &workers->all[task->worker - 1] : NULL;
    if (worker && worker->task == task) {
        worker->task = NULL;
    } else {
        list_remove(list_of(workers, task), &task->link);
        workers->queued = workers->queue.count;
    }
    task->state = state;
}

static void call(struct worker *worker, struct task *task)
{
    if (worker->is_idle)
        list_remove(&worker->pool->idle, &worker->link);
    worker->is_idle = false;
    worker->task = task;
    worker->is_called = true;
    pthread_cond_signal(&worker->wake);
}

static void run_task(void *argument)
{
    struct task *task = argument;
    int64_t start_ns = clock_monotonic_ns();
    task->run(task);
    task->took_ns = GREATER(clock_monotonic_ns() - start_ns, 1);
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

static void *serve(void *argument)
{
    struct worker *self = argument;
    struct workers *workers = self->pool;
    lock(workers);
    while (!workers->closing) {
        struct task *task = self->task             ? self->task
                            : workers->queue.count ? first_in(&workers->queue)
                                                   : first_in(&workers->drivers);
        self->is_called = false;
        if (task) {
            take_up(workers, task);
            continue;
        }
        self->is_idle = true;
        list_append(&workers->idle, &self->link);
        while (!self->is_called)
            await(workers, is_called, self, &self->wake);
    }
    unlock(workers);
    return NULL;
}

/* If none can be had, those who wait do the work. */
static struct worker *add_worker(struct workers *workers)
{
    if (workers->count + 1 >= workers->jobs || workers->closing)
        return NULL;
    struct worker *worker = &workers->all[workers->count];
    sigset_t all, old;
    worker->pool = workers;
    worker->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool has_started = pthread_create(&worker->thread, NULL, serve, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    workers->count += has_started;
    return has_started ? worker : NULL;
}

/* The one that it had last has its state in the cache. Of the rest, the latest is still awake. */
static struct worker *find_worker(struct workers *workers, const struct task *task)
{
    if (task->worker && workers->all[task->worker - 1].is_idle)
        return &workers->all[task->worker - 1];
    struct worker *latest = list_item(workers->idle.last, offsetof(struct worker, link));
    return latest ? latest : add_worker(workers);
}

static void stop_threads(void *owner)
{
    struct workers *workers = owner;
    lock(workers);
    workers->closing = true;
    LIST_EACH (struct worker, worker, &workers->idle)
        call(worker, NULL);
    unlock(workers);
    for (size_t i = 0; i < workers->count; i++)
        pthread_join(workers->all[i].thread, NULL);
}

struct workers *workers_open(size_t jobs)
{
    jobs = jobs ? jobs : workers_usable_cores();
    jobs = LESSER(jobs, WORKERS_MOST_JOBS);
    if (jobs < 2)
        return NULL;
    struct workers *workers = memory_zeroed(1, sizeof *workers + jobs * sizeof *workers->all);
    workers->jobs = jobs;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->done, NULL);
    ledger_enter_threads(workers, stop_threads);
    return workers;
}

void workers_close(struct workers *workers)
{
    if (!workers)
        return;
    assert(!workers->queue.count && !workers->drivers.count);
    ledger_strike(workers);
    stop_threads(workers);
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
    bool is_brief = task->took_ns && task->took_ns < BRIEF_NS;
    struct worker *worker = is_brief ? NULL : find_worker(workers, task);
    if (worker) {
        task->worker = (size_t)(worker - workers->all) + 1;
        call(worker, task);
    } else {
        list_append(list_of(workers, task), &task->link);
        workers->queued = workers->queue.count;
    }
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
                take_up(workers, first_in(&workers->queue));
            else
                await(workers, has_news, &(struct waiting){workers, task}, &workers->done);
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
