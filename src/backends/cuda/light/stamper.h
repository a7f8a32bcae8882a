/* A context's means of timing: three tiny kernels of ours, and host memory that they write to.
 *
 * Loading code waits for all of a context's kernels, and meanwhile blocks its launches. That would
 * hang a program whose running kernel awaits a later one. So a stamper is set up only while its
 * context is known to be idle and its launches are held back. Freeing either part waits too, so
 * both stay until the context ends. The memory is our own mapping, and outlives even that. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_STAMPER_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_STAMPER_H

#include "calibration.h"
#include "state.h"

enum {
    STAMPER_SAMPLES = 4096,
    STAMPER_TWIN_CELLS = 1 << 14,
    PING_STAMPS = 17,
};

/* How a gate ended. Each way puts another delay between the stamps. */
enum passage { PASSAGE_OPEN, PASSAGE_WAITED, PASSAGE_GAVE_UP, PASSAGE_COUNT };

/* The device writes all but `is_open`. Stamps are in nanoseconds, and never 0. */
struct sample_cell {
    _Alignas(CACHE_LINE_BYTES) volatile uint64_t start;
    volatile uint64_t end, is_open, passage;
};

struct stamper_memory {
    struct sample_cell samples[STAMPER_SAMPLES], blocker;
    volatile uint64_t twin_cells[STAMPER_TWIN_CELLS], ping[PING_STAMPS];
};

enum sample_state { SAMPLE_FREE, SAMPLE_CLAIMED, SAMPLE_QUEUED, SAMPLE_STARTED };
enum sample_kind {
    SAMPLE_KERNEL,
    SAMPLE_ONE_BLOCK,
    SAMPLE_TRANSFER,
    SAMPLE_UNGATED,
    SAMPLE_CALIBRATION
};

struct sample {
    _Atomic uint8_t state; /* the launching thread owns it until it is queued, and then polls do */
    uint8_t kind;
    uint32_t queue;
    uint64_t launch, hash;
};

enum stamper_state { STAMPER_NEW, STAMPER_BUSY, STAMPER_READY, STAMPER_UNABLE };

struct stamper {
    _Atomic uint8_t state;
    bool launches_block; /* as under CUDA_LAUNCH_BLOCKING */
    CUfunction gate, stamp, least;
    CUdeviceptr device_memory;
    struct stamper_memory *memory;
    _Atomic uint32_t sample_count;

    pthread_mutex_t lock;
    _Atomic uint32_t unready_launches;
    _Atomic int64_t retry_at_ns;
    CUevent idle_event;

    CUstream stream;
    CUgraphExec ping;
    bool ping_is_out;
    _Atomic int64_t pinged_ns;
    atomic_bool launches_pair_clock; /* the next timed one is asked to */
    int64_t hop_ns;                  /* from one stamp to the next in a graph */
    uint32_t clock;
    struct calibration calibrations[PASSAGE_COUNT]; /* of the stamps around the least kernel */
    struct sample samples[STAMPER_SAMPLES];
};

struct context;

/* For a new context. */
void stamper_reset(struct stamper *stamper);

/* Before a launch in a context whose stamper is not ready: sets it up, if that is safe now. If this
 * returns true, the launch must be followed by stamper_launched(). */
bool stamper_prepare(struct context *context);
void stamper_launched(struct stamper *stamper);

static inline bool stamper_is_ready(const struct stamper *stamper)
{
    return atomic_load_explicit(&stamper->state, memory_order_acquire) == STAMPER_READY;
}

static inline CUdeviceptr stamper_address(const struct stamper *stamper, const volatile void *cell)
{
    return stamper->device_memory + (size_t)((const volatile char *)cell - (char *)stamper->memory);
}

/* The gate writes `start` once the host has opened it, or after `limit_ns`: it cannot hang. */
CUresult stamper_launch_gate(const struct stamper *stamper, CUstream stream,
                             struct sample_cell *cell, uint64_t limit_ns);
CUresult stamper_launch_stamp(const struct stamper *stamper, CUstream stream,
                              volatile uint64_t *cell);
CUresult stamper_add_stamp(const struct stamper *stamper, CUgraph graph, const CUgraphNode *after,
                           size_t count, volatile uint64_t *cell, CUgraphNode *added);

/* Ties the device's clock to the host's, if that has not been done lately. */
void stamper_pair_clock(struct context *context);
/* Before a timed launch: does so where that could not be done from our own thread. */
void stamper_pair_clock_in_launch(struct context *context);

/* What the stamps' calibration can be wrong by, in a kernel of this length. */
static inline uint32_t stamp_error_ns(int64_t hop_ns, int64_t length_ns)
{
    return (uint32_t)LESSER(hop_ns / 8 + length_ns / 50, INT32_MAX);
}

#endif
