// compiled lines | children | ranges: a program as nvcc's users write them.
#include <cstring>
#include <nvtx3/nvToolsExt.h>
#include <thread>

constexpr unsigned long long CHILD_NS = 30000000;

__global__ void spin(unsigned long long ns)
{
    unsigned long long began, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - began < ns);
}

__global__ void parent()
{
    spin<<<1, 1>>>(CHILD_NS);
}

__global__ void after()
{
}

namespace blas
{
template <typename Number> __global__ void scale(Number *number)
{
    *number *= 2;
}
} // namespace blas

static __attribute__((noinline)) void lines()
{
    float *number, value = 1;
    cudaMalloc(&number, sizeof *number); // allocates
    for (int step = 0; step < 50; step++) {
        cudaMemcpy(number, &value, sizeof value, cudaMemcpyHostToDevice); // copies
        blas::scale<<<1, 1>>>(number);                                    // scales first
        blas::scale<<<1, 1>>>(number);                                    // scales again
        spin<<<1, 1>>>(2000000);                                          // spins
        while (cudaStreamQuery(nullptr) == cudaErrorNotReady)             // polls
            continue;
    }
    cudaFree(number);
}

static void children()
{
    for (int step = 0; step < 5; step++) {
        parent<<<1, 1>>>();
        after<<<1, 1>>>();
        cudaDeviceSynchronize();
    }
}

static void ranges()
{
    after<<<1, 1>>>();
    nvtxRangeId_t range = nvtxRangeStartA("wanted");
    std::thread([] { spin<<<1, 1>>>(1000); }).join();
    nvtxRangeEnd(range);
    std::thread([] { after<<<1, 1>>>(); }).join();
}

int main(int count, char **arguments)
{
    const char *scene = count > 1 ? arguments[1] : "";
    if (!strcmp(scene, "lines"))
        lines();
    if (!strcmp(scene, "children"))
        children();
    if (!strcmp(scene, "ranges"))
        ranges();
    return cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess;
}
