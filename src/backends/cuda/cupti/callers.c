#include "callers.h"

#include "base/once.h"
#include "runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

_Thread_local struct caller *this_caller;

static struct caller *_Atomic callers;
static pthread_key_t release_key;
static bool has_release_key;

static void release(void *state)
{
    struct caller *self = state;
    this_caller = NULL;
    /* The per-thread stream of the next owner is another one. */
    memset(self->queues, 0, sizeof self->queues);
    self->open_call = 0;
    self->launching = false;
    self->taken = false;
}

static void create_release_key(void)
{
    has_release_key = pthread_key_create(&release_key, release) == 0;
}

static struct caller *reuse_or_add(void)
{
    struct caller *caller;
    for (caller = callers; caller; caller = caller->next)
        if (!atomic_exchange(&caller->taken, true))
            return caller;
    if (!(caller = aligned_alloc(_Alignof(struct caller), sizeof *caller)))
        return NULL;
    *caller = (struct caller){.taken = true, .next = callers};
    while (!atomic_compare_exchange_weak(&callers, &caller->next, caller))
        continue;
    return caller;
}

struct caller *caller_claim(void)
{
    static struct once once;
    run_once(&once, create_release_key);
    this_caller = reuse_or_add();
    if (this_caller && has_release_key)
        pthread_setspecific(release_key, this_caller);
    return this_caller;
}

int64_t callers_settled_time(void)
{
    int64_t settled = gtrt_now();
    for (struct caller *caller = callers; caller; caller = caller->next) {
        int64_t began = caller->launching ? caller->launch_time : settled;
        settled = LESSER(settled, began);
    }
    return settled;
}
