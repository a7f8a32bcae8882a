/* What tools are told of CUDA. Call these only if gtrt_has_tools(). */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_TOOLS_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_TOOLS_H

#include "backends/cuda/driver/kernels.h"
#include "call_entries.h"

/* A thread's recent kernels, which saves hashing their long names at every launch. */
enum { REMEMBERED_KERNELS = 32 };

struct kernel_memory {
    struct remembered_kernel {
        struct kernel_launch launch;
        uint32_t work;
    } kernels[REMEMBERED_KERNELS];
};

/* Takes the entry of a call that launches a kernel or a graph. */
void tools_enqueue(struct kernel_memory *memory, const struct call_entry *entry,
                   const CUpti_CallbackData *call, uint32_t queue);

void tools_code_changed(bool loaded, const CUpti_ResourceData *resource);

#endif
