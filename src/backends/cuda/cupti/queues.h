/* The tape's queues and clock, for CUPTI's numbers. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_QUEUES_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_QUEUES_H

#include "library.h"

uint32_t device_of_context(CUcontext context);
uint32_t queue_define(uint32_t ordinal, uint32_t context, uint32_t stream);
uint32_t queue_of_stream(CUcontext context, CUstream stream, bool per_thread);

/* The clock that CUPTI is given, in nanoseconds. Its own is the wall clock, which can step. */
uint64_t device_clock_read(void);
void device_clock_calibrate(void);

#endif
