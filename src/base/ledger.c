#include "base/ledger.h"

#include "base/macros.h"

#include <pthread.h>
#include <search.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

struct holding {
    void *object;
    void (*release)(void *object);
};

/* In the order of their release. The keys of the first two are holdings.
 */
enum kind { THREADS, OBJECTS, DESCRIPTORS, MEMORY, KIND_COUNT };

/* The trees are the C library's, since our containers cannot fail. */
struct ledger {
    pthread_mutex_t lock;
    void *trees[KIND_COUNT];
    atomic_bool failed;
};

static _Thread_local struct run {
    struct ledger *ledger;
    jmp_buf exit;
} *current;

static int compare_keys(const void *left, const void *right)
{
    return COMPARE((uintptr_t)left, (uintptr_t)right);
}

static int compare_holdings(const void *left, const void *right)
{
    return compare_keys(((const struct holding *)left)->object,
                        ((const struct holding *)right)->object);
}

static void release_holding(void *key)
{
    struct holding *holding = key;
    holding->release(holding->object);
    free(holding);
}

static void release_descriptor(void *key)
{
    close((int)(intptr_t)key);
}

static void keep(void *key)
{
    (void)key;
}

static const struct {
    int (*compare)(const void *left, const void *right);
    void (*release)(void *key), (*forget)(void *key);
} kinds[KIND_COUNT] = {
    [THREADS] = {compare_holdings, release_holding, free},
    [OBJECTS] = {compare_holdings, release_holding, free},
    [DESCRIPTORS] = {compare_keys, release_descriptor, keep},
    [MEMORY] = {compare_keys, free, keep},
};

struct ledger *ledger_open(void)
{
    struct ledger *ledger = calloc(1, sizeof *ledger);
    if (ledger)
        pthread_mutex_init(&ledger->lock, NULL);
    return ledger;
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        pthread_mutex_lock(&ledger->lock);
        void *tree = ledger->trees[kind];
        ledger->trees[kind] = NULL;
        pthread_mutex_unlock(&ledger->lock);
        tdestroy(tree, ledger->failed ? kinds[kind].release : kinds[kind].forget);
    }
    pthread_mutex_destroy(&ledger->lock);
    free(ledger);
}

bool ledger_run(struct ledger *ledger, void (*work)(void *context), void *context)
{
    if (!ledger) {
        work(context);
        return true;
    }
    struct run run, *const outer = current;
    run.ledger = ledger;
    current = &run;
    if (!setjmp(run.exit)) {
        ledger_check();
        work(context);
    }
    current = outer;
    return !run.ledger->failed;
}

struct ledger *ledger_current(void)
{
    return current ? current->ledger : NULL;
}

void ledger_fail(void)
{
    if (!current)
        return;
    current->ledger->failed = true;
    longjmp(current->exit, 1);
}

void ledger_check(void)
{
    if (current && current->ledger->failed)
        ledger_fail();
}

static void enter(enum kind kind, void *key)
{
    struct ledger *ledger = current->ledger;
    pthread_mutex_lock(&ledger->lock);
    bool entered = tsearch(key, &ledger->trees[kind], kinds[kind].compare) != NULL;
    pthread_mutex_unlock(&ledger->lock);
    if (entered)
        return;
    kinds[kind].release(key);
    ledger_fail();
}

static void strike(enum kind kind, const void *key)
{
    if (!current)
        return;
    struct ledger *ledger = current->ledger;
    pthread_mutex_lock(&ledger->lock);
    void **node = tfind(key, &ledger->trees[kind], kinds[kind].compare);
    void *found = node ? *node : NULL;
    if (node)
        tdelete(key, &ledger->trees[kind], kinds[kind].compare);
    pthread_mutex_unlock(&ledger->lock);
    if (found)
        kinds[kind].forget(found);
}

void *ledger_enter_memory(void *memory)
{
    if (current && memory)
        enter(MEMORY, memory);
    return memory;
}

void ledger_strike_memory(const void *memory)
{
    if (memory)
        strike(MEMORY, memory);
}

int ledger_enter_descriptor(int descriptor)
{
    if (current && descriptor >= 0)
        enter(DESCRIPTORS, (void *)(intptr_t)descriptor);
    return descriptor;
}

void ledger_strike_descriptor(int descriptor)
{
    strike(DESCRIPTORS, (void *)(intptr_t)descriptor);
}

static void enter_with_release(enum kind kind, void *object, void (*release)(void *object))
{
    if (!current)
        return;
    struct holding *holding = malloc(sizeof *holding);
    if (!holding) {
        release(object);
        ledger_fail();
        return;
    }
    *holding = (struct holding){object, release};
    enter(kind, holding);
}

void ledger_enter_object(void *object, void (*release)(void *object))
{
    enter_with_release(OBJECTS, object, release);
}

void ledger_enter_threads(void *owner, void (*stop)(void *owner))
{
    enter_with_release(THREADS, owner, stop);
}

void ledger_strike(const void *object_or_owner)
{
    struct holding key = {(void *)object_or_owner};
    strike(THREADS, &key);
    strike(OBJECTS, &key);
}
