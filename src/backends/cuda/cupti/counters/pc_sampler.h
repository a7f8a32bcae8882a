/* `--pc-sampling`: each multiprocessor notes where a warp is, on a timer, while kernels run as they
 * otherwise would. The hardware serves one context a device. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_PC_SAMPLER_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_PC_SAMPLER_H

#include "backends/cuda/cupti/counters/profiler.h"

/* Whether a launch must first call pc_sampler_follow(). It is cheap. */
bool pc_sampler_is_behind(uint32_t ordinal, bool wanted);
void pc_sampler_follow(uint32_t ordinal, CUcontext context, bool wanted);

/* The context is about to go. */
void pc_sampler_release(CUcontext context);

/* Reports all samples so far. That ends sampling until the next launch. */
bool pc_sampler_flush(int64_t deadline_ns);

#endif
