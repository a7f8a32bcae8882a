/* What a call says of the kernel that it launches, and the names of work. */
#ifndef GPUTAPE_BACKENDS_CUDA_DRIVER_KERNELS_H
#define GPUTAPE_BACKENDS_CUDA_DRIVER_KERNELS_H

#include "call_table.h"
#include "library.h"

/* It has no padding, so it can be compared and hashed as bytes. */
struct kernel_launch {
    CUfunction function; /* or a CUkernel; NULL if the call does not say */
    uint32_t grid[3], block[3], shared_bytes;
    uint32_t scope; /* for its user: what else must be equal */
};

#define KERNEL_SIZES(sizes)                                                                        \
    {(sizes)->gridDimX, (sizes)->gridDimY, (sizes)->gridDimZ},                                     \
        {(sizes)->blockDimX, (sizes)->blockDimY, (sizes)->blockDimZ}, (sizes)->sharedMemBytes

/* Takes a ROLE_KERNEL call. The oldest ones give no sizes. */
static inline struct kernel_launch kernel_launch_of(const struct driver_call *call,
                                                    const uint64_t *words)
{
    if (call->arguments[0] == 'c' && words[0])
        return (struct kernel_launch){(CUfunction)words[1],
                                      KERNEL_SIZES((const CUlaunchConfig *)words[0])};
    if (call->arguments[0] == 'f' && call->one_operation)
        return (struct kernel_launch){(CUfunction)words[0],
                                      {(uint32_t)words[1], (uint32_t)words[2], (uint32_t)words[3]},
                                      {(uint32_t)words[4], (uint32_t)words[5], (uint32_t)words[6]},
                                      (uint32_t)words[7]};
    return (struct kernel_launch){argument_pointer(call, words, 'f')};
}

/* A work record with a launch's sizes, and the fields given. */
#define KERNEL_WORK(launch, ...)                                                                   \
    RECORD(work, .kind = OPERATION_KERNEL, .grid_x = (launch)->grid[0],                            \
           .grid_y = (launch)->grid[1], .grid_z = (launch)->grid[2],                               \
           .block_x = (launch)->block[0], .block_y = (launch)->block[1],                           \
           .block_z = (launch)->block[2], __VA_ARGS__)

/* Counts one more piece of code under a name, within a group such as a context. The first has no
 * `code`, and the next are "build 2" and so on. Callers take turns. */
uint32_t kernel_next_build(uint32_t name, uint32_t group);

/* "Memcpy HtoD" and its like. */
uint32_t copy_name(bool from_device, bool to_device, bool between_devices);

/* For a replay that is timed whole. */
uint32_t graph_name(uint32_t number);

#endif
