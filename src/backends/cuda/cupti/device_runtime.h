/* Whether the program is linked with CUDA's device runtime, without which no kernel launches
 * another. Only then are its modules looked into: for that CUPTI keeps a copy of each, which takes
 * 90 MB under PyTorch. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_DEVICE_RUNTIME_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_DEVICE_RUNTIME_H

#include <stdbool.h>

/* Looks through the files that are loaded now. It takes the loader's lock. */
void device_runtime_seek(void);
bool device_runtime_is_found(void);

#endif
