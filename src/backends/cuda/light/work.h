/* What a launch or a graph's node does, as the tape's work. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_WORK_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_WORK_H

#include "backends/cuda/driver/kernels.h"
#include "queues.h"

/* A copy, or a fill, which has no source. */
struct transfer {
    uint64_t bytes;
    uint8_t source, destination; /* enum memory_kind */
    bool is_fill;
};

/* For a function of the current context, which may be NULL. It loads code that a launch would. */
uint32_t kernel_work(const struct kernel_launch *launch, const struct context *context);

/* When a function's handle may have come to mean another. */
void kernels_forget(void);

struct transfer transfer_of_call(const struct driver_call *call, const uint64_t *words,
                                 const struct context *context);
struct transfer transfer_of_copy(const CUDA_MEMCPY3D *copy, const struct context *context);
uint32_t transfer_work(const struct transfer *transfer);

#endif
