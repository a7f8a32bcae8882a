/* Replays a graph while changing it in one way, and checks each result against the host's own.
 *
 * The graph is a diamond and then a child: `first`, then `left` beside `right`, then two more. All
 * mix a number into one cell, but `right`, which has another. */
#include "program.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { FIRST, LEFT, RIGHT, INNER, LAST, NODE_COUNT };
enum { ROUNDS = 3, ROUND_MS = 400, REPLAYS_A_WAIT = 10 };

static const uint64_t durations_ns[NODE_COUNT] = {20000, 60000, 100000, 40000, 10000};

static struct {
    uint64_t *cells, expected[2];
    uint64_t numbers[NODE_COUNT];
    bool skips_left;
    CUgraphNode nodes[NODE_COUNT], child;
    CUgraphExec executable;
    long replays;
} run;

struct launch {
    CUDA_KERNEL_NODE_PARAMS parameters;
    uint64_t values[3];
    void *pointers[3];
};

/* A node's shared memory tells it apart in the tape. */
static const CUDA_KERNEL_NODE_PARAMS *launch_of(struct launch *launch, int node)
{
    *launch = (struct launch){
        {gpu.mix, 1, 1, 1, 1, 1, 1, 16 * node, launch->pointers},
        {durations_ns[node], (uintptr_t)&run.cells[node == RIGHT], run.numbers[node]},
        {&launch->values[0], &launch->values[1], &launch->values[2]}};
    return &launch->parameters;
}

static CUgraph make_child(void)
{
    struct launch launch;
    CUgraph child;
    CUgraphNode inner, last;
    CHECK(cuGraphCreate(&child, 0));
    CHECK(cuGraphAddKernelNode(&inner, child, NULL, 0, launch_of(&launch, INNER)));
    CHECK(cuGraphAddKernelNode(&last, child, &inner, 1, launch_of(&launch, LAST)));
    return child;
}

static CUgraph make_graph(CUgraphNode *nodes, CUgraphNode *child, bool is_flat)
{
    struct launch launch;
    CUgraph graph;
    CHECK(cuGraphCreate(&graph, 0));
    CHECK(cuGraphAddKernelNode(&nodes[FIRST], graph, NULL, 0, launch_of(&launch, FIRST)));
    CHECK(cuGraphAddKernelNode(&nodes[LEFT], graph, nodes, 1, launch_of(&launch, LEFT)));
    CHECK(cuGraphAddKernelNode(&nodes[RIGHT], graph, nodes, 1, launch_of(&launch, RIGHT)));
    if (is_flat) {
        CHECK(
            cuGraphAddKernelNode(&nodes[INNER], graph, &nodes[LEFT], 2, launch_of(&launch, INNER)));
        CHECK(
            cuGraphAddKernelNode(&nodes[LAST], graph, &nodes[INNER], 1, launch_of(&launch, LAST)));
    } else {
        CUgraph inner = make_child();
        CHECK(cuGraphAddChildGraphNode(child, graph, &nodes[LEFT], 2, inner));
        CHECK(cuGraphDestroy(inner));
    }
    return graph;
}

static void add_memory_nodes(CUgraph graph)
{
    CUDA_MEM_ALLOC_NODE_PARAMS block = {.bytesize = 4096};
    block.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    block.poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUgraphNode allocation, release;
    CHECK(cuGraphAddMemAllocNode(&allocation, graph, NULL, 0, &block));
    CHECK(cuGraphAddMemFreeNode(&release, graph, &allocation, 1, block.dptr));
}

static void change(const char *kind)
{
    struct launch launch;
    CUgraphNode nodes[NODE_COUNT];
    CUgraph graph = NULL;
    if (strncmp(kind, "setter", strlen("setter")) == 0) {
        run.numbers[LEFT]++;
        CHECK(cuGraphExecKernelNodeSetParams(run.executable, run.nodes[LEFT],
                                             launch_of(&launch, LEFT)));
    } else if (strncmp(kind, "update", strlen("update")) == 0) {
        run.numbers[FIRST]++;
        graph = make_graph(nodes, NULL, true);
        CHECK(cuGraphExecUpdate(run.executable, graph, &(CUgraphExecUpdateResultInfo){0}));
    } else if (strcmp(kind, "child") == 0) {
        run.numbers[LAST]++;
        CHECK(cuGraphExecChildGraphNodeSetParams(run.executable, run.child, graph = make_child()));
    } else if (strcmp(kind, "disable") == 0) {
        run.skips_left = !run.skips_left;
        CHECK(cuGraphNodeSetEnabled(run.executable, run.nodes[LEFT], !run.skips_left));
    }
    if (graph)
        CHECK(cuGraphDestroy(graph));
}

static void replay(CUstream stream)
{
    CHECK(cuGraphLaunch(run.executable, stream));
    for (int node = 0; node < NODE_COUNT; node++)
        if (node != LEFT || !run.skips_left)
            run.expected[node == RIGHT] = run.expected[node == RIGHT] * 31 + run.numbers[node];
    run.replays++;
}

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A kind that ends in "-always" changes it before every replay, and else between rounds. With
 * "streams", every third replay goes to another stream. It prints how often `left` ran, and all. */
void step_changes(const char *kind)
{
    CUstream other;
    long left_runs = 0;
    CHECK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    CHECK(cuMemAllocHost((void **)&run.cells, sizeof run.expected));
    memcpy(run.cells, run.expected, sizeof run.expected);
    for (int node = 0; node < NODE_COUNT; node++)
        run.numbers[node] = 1000 * (uint64_t)(node + 1);
    bool has_memory = strcmp(kind, "memory") == 0;
    CUgraph graph = make_graph(run.nodes, &run.child, has_memory || strstr(kind, "update"));
    if (has_memory)
        add_memory_nodes(graph);
    CHECK(cuGraphInstantiateWithFlags(&run.executable, graph, 0));
    for (int round = 0; round < ROUNDS; round++) {
        for (long until_ms = now_ms() + ROUND_MS; now_ms() < until_ms;) {
            for (int i = 0; i < REPLAYS_A_WAIT; i++) {
                if (strstr(kind, "-always"))
                    change(kind);
                replay(strcmp(kind, "streams") == 0 && run.replays % 3 == 2 ? other : gpu.stream);
                left_runs += !run.skips_left;
            }
            CHECK(cuCtxSynchronize());
            CHECK(memcmp(run.cells, run.expected, sizeof run.expected) != 0);
        }
        change(kind);
    }
    CHECK(cuGraphExecDestroy(run.executable));
    CHECK(cuGraphDestroy(graph));
    printf("%ld %ld\n", left_runs, run.replays);
}
