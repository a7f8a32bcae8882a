/* Between the stand-ins for NVIDIA's driver and for CUPTI. They behave as the real ones did on an
 * H100, as far as our tests go, and run no device code.
 *
 * Variables named STANDIN_* plant faults; each is read where it takes effect. */
#ifndef GPUTAPE_TESTS_CUDA_STANDIN_H
#define GPUTAPE_TESTS_CUDA_STANDIN_H

#include <cupti.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_NODES = 1024 };

struct CUctx_st {
    uint32_t id, device;
    struct CUstream_st *default_stream;
};

struct CUstream_st {
    uint32_t id;
    struct CUctx_st *context;
    uint64_t busy_until_ns;
    struct CUgraph_st *capture;
};

struct work {
    CUpti_ActivityKind kind; /* of a kernel, copy or fill; else it is a child graph */
    const char *name;
    unsigned grid[3], block[3], shared_bytes;
    uint8_t direction, source, destination;
    uint64_t bytes, duration_ns;
    struct CUgraph_st *child;
};

struct CUgraphNode_st {
    uint64_t id;
    struct work work;
};

struct CUgraph_st {
    uint32_t id, count;
    struct CUgraphNode_st *nodes[MAX_NODES];
};

/* Times are CLOCK_MONOTONIC. */
struct execution {
    const struct work *work; /* NULL for a whole graph */
    const struct CUstream_st *stream;
    uint32_t correlation, graph;
    uint64_t node, start_ns, end_ns;
};

struct tool {
    void (*call_back)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
    bool (*hears)(CUpti_CallbackId id);
    void (*executed)(const struct execution *execution);
};

/* The driver takes one tool. False if it has another. */
bool standin_attach(const struct tool *tool);

/* Where the real CUPTI may crash or deadlock, the stand-ins abort. Where it may miss a context,
 * they always do. */
extern _Atomic bool standin_makes_context, standin_is_starting;
extern _Atomic unsigned standin_streams_in_making;
extern _Atomic uint64_t standin_tidies_until_ns;

/* For the driver's own files. */
void standin_call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
CUresult standin_submit(CUstream stream, const struct work *work);
void standin_execute(CUstream stream, struct execution *execution);
struct CUgraphNode_st *standin_add_node(CUgraph graph, const struct work *work);
CUgraph standin_new_graph(void);

struct call {
    CUpti_CallbackId id;
    CUpti_CallbackData data;
    uint64_t shared_word;
    bool heard;
};

void standin_enter(struct call *call, CUpti_CallbackId id, const char *name, const void *arguments);
CUresult standin_leave(struct call *call, CUresult result);

#define ENTER(function, ...)                                                                       \
    struct call call;                                                                              \
    function##_params arguments = {__VA_ARGS__};                                                   \
    standin_enter(&call, CUPTI_DRIVER_TRACE_CBID_##function, #function, &arguments)
#define ENTER_BARE(function)                                                                       \
    struct call call;                                                                              \
    standin_enter(&call, CUPTI_DRIVER_TRACE_CBID_##function, #function, NULL)
#define LEAVE(result) standin_leave(&call, result)

static inline uint64_t standin_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static inline uint64_t standin_setting(const char *variable, uint64_t usual)
{
    const char *value = getenv(variable);
    return value ? strtoull(value, NULL, 0) : usual;
}

#endif
