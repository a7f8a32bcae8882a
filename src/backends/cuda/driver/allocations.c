#include "allocations.h"

void allocation_record(const struct driver_call *call, const uint64_t *words, CUresult result,
                       uint32_t device, int64_t began)
{
    bool frees = call->kind == CALL_FREE, failed = result == CUDA_ERROR_OUT_OF_MEMORY && !frees;
    if (call->memory == MEMORY_UNKNOWN || (result != CUDA_SUCCESS && !failed))
        return;
    /* Results are read only where the call has written them. */
    const uint64_t *given = failed ? NULL : argument_pointer(call, words, 'o');
    const size_t *pitch = failed ? NULL : argument_pointer(call, words, 'q');
    uint64_t address = given ? *given : failed ? 0 : argument_word(call, words, 'a');
    uint64_t bytes = frees ? 0 : argument_bytes(call, words);
    uint64_t width = argument_word(call, words, 'n');
    if (pitch && width)
        bytes = bytes / width * *pitch;
    if (!address && !failed)
        return;
    enum memory_action action = frees ? MEMORY_FREE : failed ? MEMORY_FAILED : MEMORY_ALLOCATE;
    /* Another thread can get a freed address before the free returns, so a free takes the time of
     * its beginning. */
    gtrt_emit(RECORD(memory, .action = action, .time = frees ? began : gtrt_now(),
                     .address = address, .bytes = bytes, .device = device, .stack = gtrt_stack(),
                     .kind = call->memory));
}
