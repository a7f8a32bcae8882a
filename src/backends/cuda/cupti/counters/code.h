/* The program's device code, from which sampled addresses get their lines. Whatever a sample needs
 * to be read elsewhere goes into the tape: its source file and its code object. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_CODE_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_CODE_H

#include "backends/cuda/cupti/counters/profiler.h"

/* Keeps a copy of a module that is being loaded. Any thread may call it. */
void code_keep(const void *cubin, size_t size);

/* The rest is for one thread at a time. */

/* Fills in a sample's function, code and line. */
void code_locate(const CUpti_PCSamplingPCData *place, struct pc_sample_record *sample);

/* What follows may go to another tape. */
void code_forget_reported(void);

#endif
