/* CUDA's part of the program that tracing's cost is measured on. */
#include "backends/cuda/driver/library.h"
#include "backends/trials/trials.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONG_CYCLES = 40000, NODE_CYCLES = 4000, THREADS = 128 };

/* `spin` runs for so many of the device's cycles. */
static const char code[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                           ".visible .entry least() { ret; }\n"
                           ".visible .entry spin(.param .u64 cycles) {\n"
                           "  .reg .u64 until, now, wait; .reg .pred early;\n"
                           "  ld.param.u64 wait, [cycles];\n"
                           "  mov.u64 until, %clock64; add.u64 until, until, wait;\n"
                           "again: mov.u64 now, %clock64;\n"
                           "  setp.lt.u64 early, now, until; @early bra again;\n"
                           "  ret;\n"
                           "}\n";

#define TRIAL_FUNCTIONS(X)                                                                         \
    X(cuCtxSetCurrent)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuGraphAddKernelNode_v2)                                                                     \
    X(cuGraphCreate)                                                                               \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuLaunchKernel)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuStreamCreate)                                                                              \
    X(cuStreamSynchronize)

static struct {
    TRIAL_FUNCTIONS(TRIAL_MEMBER)
} cuda;

static CUstream stream;
static CUfunction least, spin;
static CUgraphExec small_graph, large_graph;
static unsigned blocks;

const bool trials_have_graphs = true;

/* Seeing only one device, CUDA starts sooner and leaves the others alone. */
void trials_find_device(const char *wanted, struct trial_device *found)
{
    char visible[64];
    snprintf(visible, sizeof visible, "GPU-%s", wanted);
    if (*wanted)
        setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    TRIAL_CHECK(!driver_load());
#define LOAD(function) TRIAL_CHECK(!(cuda.function = dlsym(driver.handle, #function)));
    TRIAL_FUNCTIONS(LOAD)
#undef LOAD
    CUuuid uuid;
    TRIAL_CHECK(driver.cuInit(0));
    TRIAL_CHECK(driver.cuDeviceGetUuid_v2(&uuid, 0));
    trials_name_uuid(found, (const unsigned char *)uuid.bytes);
}

static CUgraphExec make_chain(int length)
{
    CUgraph graph;
    CUgraphExec executable;
    CUgraphNode last = NULL, next;
    CUDA_KERNEL_NODE_PARAMS kernel = {
        spin, blocks, 1, 1, THREADS, 1, 1, 0, (void *[]){&(uint64_t){NODE_CYCLES}}};
    TRIAL_CHECK(cuda.cuGraphCreate(&graph, 0));
    for (int i = 0; i < length; i++, last = next)
        TRIAL_CHECK(cuda.cuGraphAddKernelNode_v2(&next, graph, i ? &last : NULL, i > 0, &kernel));
    TRIAL_CHECK(cuda.cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

void trials_prepare(void)
{
    CUcontext context;
    CUmodule module;
    int multiprocessors;
    TRIAL_CHECK(
        driver.cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
    blocks = (unsigned)multiprocessors;
    TRIAL_CHECK(cuda.cuDevicePrimaryCtxRetain(&context, 0));
    TRIAL_CHECK(cuda.cuCtxSetCurrent(context));
    TRIAL_CHECK(cuda.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    TRIAL_CHECK(cuda.cuModuleLoadData(&module, code));
    TRIAL_CHECK(cuda.cuModuleGetFunction(&least, module, "least"));
    TRIAL_CHECK(cuda.cuModuleGetFunction(&spin, module, "spin"));
    small_graph = make_chain(SMALL_GRAPH_NODES);
    large_graph = make_chain(LARGE_GRAPH_NODES);
}

static void launch(enum trial_work work)
{
    if (work == WORK_LEAST)
        TRIAL_CHECK(cuda.cuLaunchKernel(least, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    else if (work == WORK_LONG)
        TRIAL_CHECK(cuda.cuLaunchKernel(spin, blocks, 1, 1, THREADS, 1, 1, 0, stream,
                                        (void *[]){&(uint64_t){LONG_CYCLES}}, NULL));
    else
        TRIAL_CHECK(
            cuda.cuGraphLaunch(work == WORK_SMALL_GRAPH ? small_graph : large_graph, stream));
}

void trials_launch(enum trial_work work, int count)
{
    for (int i = 0; i < count; i++)
        launch(work);
}

void trials_wait(void)
{
    TRIAL_CHECK(cuda.cuStreamSynchronize(stream));
}
