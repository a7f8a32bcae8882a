/* paths COUNT: launches from the end of seeded paths through frames of many shapes, and prints
 * each. Most paths come again, and many are as deep in the stack as others. */
#include "opencl/kernels.h"

#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
#define KEEP(memory) __asm__ volatile("" : : "r"(memory) : "memory")

enum { PATHS = 150, LONGEST = 6 };

static void (*const shapes[7])(const char *);

static inline __attribute__((always_inline)) void go_on(const char *path)
{
    if (*path)
        shapes[*path - 'a'](path + 1);
    else
        kernels_launch("fast", 0);
}

static APART void shape_a(const char *path)
{
    go_on(path);
    KEEP(1);
}

static APART void shape_b(const char *path)
{
    go_on(path);
    KEEP(2);
}

/* It leaves the return addresses of earlier paths in place, inside its own frame. */
static APART void shape_c(const char *path)
{
    KEEP(alloca(16 * (size_t)(rand() % 12)));
    go_on(path);
}

static APART void shape_d(const char *path)
{
    _Alignas(128) char aligned[128];
    KEEP(aligned);
    go_on(path);
}

static APART void shape_e(const char *path)
{
    _Alignas(64) char aligned[64];
    KEEP(aligned);
    KEEP(alloca(16 * (size_t)(rand() % 4)));
    go_on(path);
}

static APART void shape_f(const char *path)
{
    char large[200000];
    KEEP(large);
    go_on(path);
}

/* It has more than one way out, and keeps data in the frame pointer. */
static APART void shape_g(const char *path)
{
    int a = rand(), b = rand(), c = rand(), d = rand(), e = rand(), f = rand();
    if (__builtin_expect(a < 0, 1))
        return;
    go_on(path);
    __asm__ volatile("" : : "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f));
}

static void (*const shapes[7])(const char *) = {shape_a, shape_b, shape_c, shape_d,
                                                shape_e, shape_f, shape_g};

int main(int count, char **arguments)
{
    static char paths[PATHS][LONGEST + 1];
    unsigned seed = 1;
    for (int i = 0; i < PATHS; i++)
        for (int length = 1 + rand_r(&seed) % LONGEST; length--;)
            paths[i][length] = (char)('a' + rand_r(&seed) % 7);
    for (long left = count > 1 ? strtol(arguments[1], NULL, 10) : 0; left > 0; left--) {
        const char *path = paths[rand_r(&seed) % PATHS];
        puts(path);
        go_on(path);
    }
    kernels_wait();
    return 0;
}
