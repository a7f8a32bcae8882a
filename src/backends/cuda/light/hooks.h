/* What happens around each call that the program makes of the driver. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_HOOKS_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_HOOKS_H

#include "backends/cuda/driver/call_table.h"
#include "functions.h"

/* `words` has MOST_ARGUMENTS. The program gets the driver's own result. */
CUresult hooks_take(struct driver_call *call, uint64_t *words);

#endif
