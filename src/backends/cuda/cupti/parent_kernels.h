/* Knows the kernels that launch kernels themselves, which CUDA calls dynamic parallelism.
 *
 * CUPTI gives no record of what they launch, and ends them when their own threads end. They are
 * found in each cubin's call graph, as those that reach the driver's function for a launch. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_PARENT_KERNELS_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_PARENT_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void parent_kernels_find(const void *cubin, size_t size);

/* By the id of its mangled name. */
bool kernel_is_parent(uint32_t name);

#endif
