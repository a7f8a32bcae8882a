/* Work that waits for other work. Each kernel has a number, which is the width of its grid. */
#include "program.h"

#include <stdlib.h>

enum { SHORT_NS = 20000, LONG_NS = 3000000 };

static void run(unsigned number, CUstream stream, uint64_t duration_ns)
{
    CHECK(
        cuLaunchKernel(gpu.spin, number, 1, 1, 1, 1, 1, 0, stream, (void *[]){&duration_ns}, NULL));
}

static CUevent event_on(CUstream stream)
{
    CUevent event;
    CHECK(cuEventCreate(&event, 0));
    CHECK(cuEventRecord(event, stream));
    return event;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

void step_waits(const char *unused)
{
    (void)unused;
    CUstream side, blocking;
    CHECK(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    CHECK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    run(1, side, LONG_NS);
    CUevent event = event_on(side);
    run(2, side, SHORT_NS);
    run(3, gpu.stream, SHORT_NS);
    CHECK(cuStreamWaitEvent(gpu.stream, event, 0));
    run(4, gpu.stream, SHORT_NS);
    CHECK(cuEventRecord(event, gpu.stream));
    run(5, gpu.stream, SHORT_NS);
    CHECK(cuEventSynchronize(event));

    CHECK(cuLaunchHostFunc(side, do_nothing, NULL));
    run(6, side, 10ul * LONG_NS);
    for (event = event_on(side); cuEventQuery(event) == CUDA_ERROR_NOT_READY;)
        continue;
    run(7, NULL, SHORT_NS);
    run(8, blocking, SHORT_NS);
    CHECK(cuStreamSynchronize(blocking));
    CHECK(cuCtxSynchronize());
}

static CUgraphNode add_kernel(CUgraph graph, unsigned number, const CUgraphNode *after,
                              size_t count)
{
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS kernel = {
        gpu.spin, number, 1, 1, 1, 1, 1, 0, (void *[]){&(uint64_t){SHORT_NS}}};
    CHECK(cuGraphAddKernelNode(&node, graph, after, count, &kernel));
    return node;
}

/* 1, then 2 and a copy beside 3, then 4. */
static CUgraph capture_diamond(void)
{
    CUgraph graph;
    CUstream side;
    CHECK(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    run(1, gpu.stream, SHORT_NS);
    CHECK(cuStreamWaitEvent(side, event_on(gpu.stream), 0));
    run(2, side, SHORT_NS);
    CHECK(cuMemcpyDtoDAsync(gpu.memory, gpu.memory + 4096, 256, side));
    run(3, gpu.stream, SHORT_NS);
    CHECK(cuStreamWaitEvent(gpu.stream, event_on(side), 0));
    run(4, gpu.stream, SHORT_NS);
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    return graph;
}

/* 5 and 6, an empty node, the diamond beside 7, a host function, and then 8. */
static CUgraph build_around(CUgraph diamond)
{
    CUgraph graph;
    CUgraphNode empty, host, middle[2];
    CHECK(cuGraphCreate(&graph, 0));
    CUgraphNode first[] = {add_kernel(graph, 5, NULL, 0), add_kernel(graph, 6, NULL, 0)};
    CHECK(cuGraphAddEmptyNode(&empty, graph, first, 2));
    CHECK(cuGraphAddChildGraphNode(&middle[0], graph, &empty, 1, diamond));
    middle[1] = add_kernel(graph, 7, &empty, 1);
    CHECK(cuGraphAddHostNode(&host, graph, middle, 2, &(CUDA_HOST_NODE_PARAMS){do_nothing}));
    add_kernel(graph, 8, &host, 1);
    return graph;
}

void step_branches(const char *replays)
{
    CUgraph graphs[2] = {capture_diamond()};
    CUgraphExec executables[2];
    graphs[1] = build_around(graphs[0]);
    for (size_t i = 0; i < 2; i++) {
        CHECK(cuGraphInstantiateWithFlags(&executables[i], graphs[i], 0));
        CHECK(cuGraphDestroy(graphs[i]));
    }
    for (long i = 2 * strtol(replays, NULL, 0); i > 0; i--) {
        CHECK(cuGraphLaunch(executables[i % 2], gpu.stream));
        CHECK(cuStreamSynchronize(gpu.stream));
    }
}
