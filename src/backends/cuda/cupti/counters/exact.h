/* `--counters-exact`: each chosen kernel runs alone, between two readings of the counters. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_EXACT_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_EXACT_H

#include "backends/cuda/cupti/counters/profiler.h"

/* Around a launch of one kernel, on its thread. */
void exact_begin(const CUpti_CallbackData *call, uint32_t ordinal, const char *setting);
void exact_end(const CUpti_CallbackData *call);

bool exact_describe(struct operation_record *operation, uint32_t name);

/* Lets go of a context's counters, or with NULL of any. */
void exact_release(CUcontext context);

#endif
