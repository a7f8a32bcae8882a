#include "opencl/kernels.h"

static void relax(void)
{
    kernels_launch("fast", 0); /* relaxes */
    kernels_wait();            /* waits */
}

int main(void)
{
    for (int i = 0; i < 3; i++)
        relax(); /* steps */
    return 0;
}
