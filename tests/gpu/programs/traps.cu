/* Programs that a careless --light would hang, crash or change: traps NAME. Each checks its own
 * results, and prints how often `add` has run. */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_runtime.h>
#include <gputape/gputape.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define CHECK(call) check((call), #call, __LINE__)

static void check(int result, const char *call, int line)
{
    if (result) {
        fprintf(stderr, "%s failed with %d at line %d\n", call, result, line);
        exit(1);
    }
}

extern "C" __global__ void add(unsigned *count)
{
    atomicAdd(count, 1);
}

extern "C" __global__ void await_flag(volatile unsigned *flag)
{
    while (!*flag)
        continue;
}

/* It may start early, and must still see what the kernel before it wrote. */
extern "C" __global__ void follow(unsigned *count)
{
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
#endif
    *(volatile unsigned *)count += 1;
}

extern "C" __global__ void go_on(cudaGraphConditionalHandle handle, unsigned *count)
{
    cudaGraphSetConditional(handle, ++*count % 5 != 0);
}

static unsigned *count;
static cudaStream_t stream;
static const char *tape;

static void begin()
{
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaMalloc(&count, sizeof *count));
    CHECK(cudaMemset(count, 0, sizeof *count));
    CHECK(cudaDeviceSynchronize());
}

static unsigned expect(unsigned wanted)
{
    unsigned found;
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(&found, count, sizeof found, cudaMemcpyDeviceToHost));
    CHECK(found != wanted);
    return found;
}

static void add_many(unsigned times, cudaStream_t on)
{
    for (unsigned i = 0; i < times; i++)
        add<<<1, 1, 0, on>>>(count);
    CHECK(cudaGetLastError());
}

template <typename Body> static cudaGraphExec_t capture(Body body)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    body();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphDestroy(graph));
    return executable;
}

/* For long enough that it gets a twin. */
static unsigned replay(cudaGraphExec_t executable)
{
    const unsigned times = 300;
    for (unsigned i = 0; i < times; i++) {
        CHECK(cudaGraphLaunch(executable, stream));
        CHECK(cudaStreamSynchronize(stream));
        usleep(1500);
    }
    return times;
}

static unsigned threads()
{
    std::vector<std::thread> all;
    for (int i = 0; i < 8; i++)
        all.emplace_back([] {
            add_many(2000, 0);
            add_many(2000, cudaStreamPerThread);
        });
    for (auto &each : all)
        each.join();
    return expect(32000);
}

static unsigned *host_flag()
{
    unsigned *flag;
    CHECK(cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocMapped));
    *flag = 0;
    add_many(1, stream);
    expect(1);
    await_flag<<<1, 1, 0, stream>>>(flag);
    return flag;
}

/* Most of the launch queue is filled behind work that is released only afterwards. */
static unsigned held()
{
    unsigned *flag = host_flag();
    add_many(850, stream);
    *flag = 1;
    return expect(851);
}

/* And here launches block until another thread releases it. */
static unsigned full_queue()
{
    volatile unsigned *flag = host_flag();
    std::thread releaser([flag] {
        usleep(500000);
        *flag = 1;
    });
    add_many(5000, stream);
    releaser.join();
    return expect(5001);
}

/* A kernel from before the recording runs until after it. */
static unsigned endless()
{
    gputape_recording *recording;
    cudaStream_t other;
    CHECK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    unsigned *flag = host_flag();
    const char *options[] = {"--light", nullptr};
    CHECK(gputape_start(tape, options, &recording));
    add_many(100, other);
    CHECK(cudaStreamSynchronize(other));
    CHECK(gputape_stop(recording, 10000));
    *flag = 1;
    return expect(101) - 1;
}

static unsigned reset()
{
    unsigned total = 0;
    for (int round = 0; round < 3; round++) {
        add_many(500, stream);
        total += expect(500 + 20 * replay(capture([] { add_many(20, stream); })));
        CHECK(cudaDeviceReset());
        usleep(round * 150000);
        begin();
    }
    return total;
}

static unsigned forks()
{
    cudaGraphExec_t executable = capture([] { add_many(20, stream); });
    unsigned times = replay(executable);
    for (int i = 0; i < 5; i++) {
        int status;
        add_many(100, stream);
        if (!fork()) {
            add<<<1, 1, 0, stream>>>(count); /* which fails, as it does unrecorded */
            _exit(0);
        }
        CHECK(wait(&status) < 0 || status);
    }
    return expect(20 * (times + replay(executable)) + 500);
}

/* It leaves with work running. */
static unsigned leaves()
{
    unsigned total = expect(20 * replay(capture([] { add_many(20, stream); })));
    add_many(900, stream);
    return total + 900;
}

static unsigned programmatic()
{
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    auto chain = [&] {
        cudaLaunchConfig_t configuration = {1, 1, 0, stream, &early, 1};
        for (int i = 0; i < 200; i++)
            CHECK(cudaLaunchKernelEx(&configuration, follow, count));
    };
    chain();
    expect(200 * (1 + replay(capture(chain))));
    return 0;
}

static unsigned conditional()
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t node;
    cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    loop.conditional.type = cudaGraphCondTypeWhile;
    loop.conditional.size = 1;
    CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
    CHECK(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr,
                                        0, cudaStreamCaptureModeGlobal));
    go_on<<<1, 1, 0, stream>>>(loop.conditional.handle, count);
    CHECK(cudaStreamEndCapture(stream, nullptr));
    CHECK(cudaGraphInstantiate(&executable, graph));
    expect(5 * replay(executable));
    return 0;
}

/* Copies, fills, host functions, events and a second stream, all in one graph. */
static unsigned mixed()
{
    static unsigned calls;
    unsigned *scratch, *pinned;
    cudaStream_t side;
    cudaEvent_t fork, join;
    CHECK(cudaMalloc(&scratch, 4096) || cudaMallocHost(&pinned, sizeof *pinned) ||
          cudaStreamCreate(&side));
    CHECK(cudaEventCreate(&fork) || cudaEventCreate(&join));
    unsigned times = replay(capture([&] {
        CHECK(cudaMemsetAsync(scratch, 0, 4096, stream) || cudaEventRecord(fork, stream));
        CHECK(cudaStreamWaitEvent(side, fork));
        add_many(3, side);
        add_many(4, stream);
        CHECK(cudaLaunchHostFunc(side, [](void *) { calls++; }, nullptr));
        CHECK(cudaEventRecord(join, side) || cudaStreamWaitEvent(stream, join));
        CHECK(cudaMemcpyAsync(pinned, count, sizeof *count, cudaMemcpyDeviceToHost, stream));
    }));
    CHECK(calls != times || *pinned != 7 * times);
    return expect(7 * times);
}

/* Another thread goes on launching and waiting while this one captures, again and again. */
static unsigned captures()
{
    std::thread other([] {
        cudaStream_t own;
        cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
        CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
        CHECK(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
        for (int i = 0; i < 300; i++, usleep(2000))
            add_many(10, own);
    });
    for (int i = 0; i < 30; i++) {
        add_many(5, stream);
        cudaGraphExec_t executable = capture([] {
            add_many(5, stream);
            usleep(20000);
        });
        CHECK(cudaGraphLaunch(executable, stream) || cudaGraphExecDestroy(executable));
    }
    other.join();
    return expect(3300);
}

static size_t fill_device(std::vector<void *> &blocks)
{
    size_t total = 0;
    for (size_t size = size_t(16) << 30; size >= 2 << 20; size /= 2)
        for (void *block; cudaMalloc(&block, size) == cudaSuccess; total += size)
            blocks.push_back(block);
    cudaGetLastError();
    return total;
}

/* With its graphs hot, it prints the MiB that are free, and those that it can really have. */
static unsigned full_device()
{
    std::vector<cudaGraphExec_t> graphs;
    std::vector<void *> blocks;
    unsigned total = 0;
    for (int i = 0; i < 12; i++)
        graphs.push_back(capture([] { add_many(1500, stream); }));
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 60; i++)
            for (cudaGraphExec_t graph : graphs) {
                CHECK(cudaGraphLaunch(graph, stream) || cudaStreamSynchronize(stream));
                total += 1500;
            }
        size_t free, all;
        CHECK(cudaMemGetInfo(&free, &all));
        if (!round)
            fprintf(stderr, "%zu %zu\n", free >> 20, fill_device(blocks) >> 20);
    }
    return expect(total);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        unsigned (*run)();
    } traps[] = {{"threads", threads},
                 {"held", held},
                 {"full-queue", full_queue},
                 {"endless", endless},
                 {"reset", reset},
                 {"forks", forks},
                 {"leaves", leaves},
                 {"programmatic", programmatic},
                 {"conditional", conditional},
                 {"mixed", mixed},
                 {"captures", captures},
                 {"full-device", full_device}};
    tape = argv[argc - 1];
    begin();
    for (auto &trap : traps)
        if (strcmp(argv[1], trap.name) == 0)
            return printf("%u\n", trap.run()) < 0;
    return 2;
}
