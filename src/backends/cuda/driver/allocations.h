/* Turns the driver's allocations and frees into memory records. */
#ifndef GPUTAPE_BACKENDS_CUDA_DRIVER_ALLOCATIONS_H
#define GPUTAPE_BACKENDS_CUDA_DRIVER_ALLOCATIONS_H

#include "call_table.h"
#include "library.h"

/* Takes a ROLE_MEMORY call that has returned, before its end is recorded. */
void allocation_record(const struct driver_call *call, const uint64_t *words, CUresult result,
                       uint32_t device, int64_t began);

#endif
