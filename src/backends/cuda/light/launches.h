/* The program's launches of kernels, copies, fills and graphs. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_LAUNCHES_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_LAUNCHES_H

#include "backends/cuda/driver/call_table.h"
#include "functions.h"

/* Makes such a call, and records it. */
CUresult launches_take(struct driver_call *call, uint64_t *words);

/* The stream that a call works on, which is never NULL, or else NULL if it has none. */
CUstream stream_of_call(const struct driver_call *call, const uint64_t *words);

#endif
