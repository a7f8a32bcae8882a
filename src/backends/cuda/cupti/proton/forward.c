/* A libcupti.so for Proton, which would else load a second CUPTI that could not work beside the
 * first. Looking up one of its functions gives that of the CUPTI in use. */
#include "format/cuda_entry_points.h"

typedef void (*any_function)(void);

#define FORWARD(function)                                                                          \
    __attribute__((used)) static any_function resolve_##function(void)                             \
    {                                                                                              \
        return gputape_cuda_cupti_function(#function);                                             \
    }                                                                                              \
    CUDA_EXPORT void function(void) __attribute__((ifunc("resolve_" #function)));

#include "cupti_functions.def"
