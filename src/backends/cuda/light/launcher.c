#include "launcher.h"

#include "base/hash.h"
#include "base/once.h"
#include "budget.h"

#include <stdlib.h>
#include <string.h>

enum {
    KNOWN_KERNELS = 2048,
    KNOWN_STACKS = 4096,
    /* In the units of gtrt_now(): some milliseconds, or ten thousand stacks. */
    STACK_CREDIT = 1 << 23,
    LONGEST_EARNING = 1 << 21, /* a longer pause between launches earns no more */
};

struct launcher {
    uint64_t earlier_hashes[2];
    int64_t time, earned_until; /* as gtrt_now() */
    double stack_credit;
    bool has_borrowed;
    struct known_stack {
        uint32_t tag, stack;
    } stacks[KNOWN_STACKS];
    struct known_kernel {
        struct kernel_launch launch;
        uint32_t work;
    } kernels[KNOWN_KERNELS];
};

static pthread_key_t release_key;
static bool has_release_key;

static void release(void *launcher)
{
    thread.launcher = NULL;
    free(launcher);
    if (light.is_watching)
        queues_forget_thread();
}

static void create_release_key(void)
{
    has_release_key = pthread_key_create(&release_key, release) == 0;
}

struct launcher *launcher_self(void)
{
    static struct once once;
    if (LIKELY(thread.launcher))
        return thread.launcher;
    run_once(&once, create_release_key);
    if (has_release_key && (thread.launcher = calloc(1, sizeof *thread.launcher))) {
        thread.launcher->stack_credit = STACK_CREDIT;
        pthread_setspecific(release_key, thread.launcher);
    }
    return thread.launcher;
}

uint32_t launcher_kernel_work(struct launcher *self, const struct kernel_launch *launch,
                              uint64_t hash, const struct context *context)
{
    struct known_kernel *known = &self->kernels[(hash >> 32) % KNOWN_KERNELS];
    if (UNLIKELY(!known->work || memcmp(&known->launch, launch, sizeof *launch) != 0))
        *known = (struct known_kernel){*launch, kernel_work(launch, context)};
    return known->work;
}

void launcher_note_time(struct launcher *self, int64_t time)
{
    self->time = time;
}

static bool can_afford_stack(struct launcher *self)
{
    if (self->stack_credit <= 0) {
        self->stack_credit +=
            (double)LESSER(self->time - self->earned_until, LONGEST_EARNING) * budget_stack_share();
        self->earned_until = self->time;
    }
    return self->stack_credit > 0;
}

uint32_t launcher_stack(struct launcher *self, uint64_t hash, bool timed, bool *is_borrowed)
{
    uint64_t path = hash_mix(hash + RELAXED_LOAD(light.resumptions),
                             self->earlier_hashes[0] + 3 * self->earlier_hashes[1]);
    self->earlier_hashes[1] = self->earlier_hashes[0];
    self->earlier_hashes[0] = hash;
    struct known_stack *known = &self->stacks[path % KNOWN_STACKS];
    uint32_t tag = (uint32_t)(path >> 32) | 1;
    if (known->tag == tag && !timed && !can_afford_stack(self)) {
        gtrt_skip_stack();
        *is_borrowed = known->stack;
        if (UNLIKELY(known->stack && !self->has_borrowed)) {
            self->has_borrowed = true;
            gtrt_note(NOTE_INFO,
                      "Launches came too fast for each to have its stack taken. The others have "
                      "that of an earlier launch of the same kernel, after the same two kernels.");
        }
        return known->stack;
    }
    int64_t began = gtrt_now();
    *known = (struct known_stack){tag, gtrt_stack()};
    self->stack_credit -= (double)(gtrt_now() - began);
    self->stack_credit = GREATER(self->stack_credit, -STACK_CREDIT);
    *is_borrowed = false;
    return known->stack;
}
