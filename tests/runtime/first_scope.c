/* first_scope FUNCTION: marks "main". When the runtime, setting itself up, first calls FUNCTION of
 * the C library, a signal comes, and its handler marks "handler". Prints how often that ran. */
#include <gputape/gputape.h>

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

static const char *awaited;
static volatile sig_atomic_t handled;

static void *reach(const char *function)
{
    if (awaited && strcmp(function, awaited) == 0) {
        awaited = NULL;
        raise(SIGUSR1);
    }
    return dlsym(RTLD_NEXT, function);
}

EXPORTED int madvise(void *address, size_t size, int advice);

int madvise(void *address, size_t size, int advice)
{
    return ((__typeof__(madvise) *)reach("madvise"))(address, size, advice);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): theirs are reserved. */
EXPORTED int pthread_key_create(pthread_key_t *key, void (*destroy)(void *))
{
    return ((__typeof__(pthread_key_create) *)reach("pthread_key_create"))(key, destroy);
}

static void on_signal(int number)
{
    (void)number;
    gputape_mark("handler");
    handled++;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    awaited = argv[1];
    gputape_mark("main");
    printf("%d\n", handled);
    return 0;
}
