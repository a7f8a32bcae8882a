/* Between two launches, it computes in one function and sleeps in another. It has frame pointers,
 * as the C library has in some distributions. */
#include "opencl/kernels.h"

#include <time.h>

static volatile unsigned long sink;

static __attribute__((noinline)) void grind(void)
{
    for (unsigned long i = 0; i < 200000; i++)
        sink += i * i;
}

static __attribute__((noinline)) void compute(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
        grind();
}

static __attribute__((noinline)) void doze(void)
{
    nanosleep(&(struct timespec){.tv_sec = 1}, NULL); /* dozing */
}

int main(void)
{
    kernels_launch("fast", 0);
    kernels_wait();
    doze();
    compute();
    kernels_launch("fast", 0);
    kernels_wait();
    return 0;
}
