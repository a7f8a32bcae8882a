/* CUPTI and the driver, found at run time. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIBRARY_H
#define GPUTAPE_BACKENDS_CUDA_LIBRARY_H

#include <cupti.h>
#include <limits.h>
#include <stdbool.h>

#define CUPTI_FUNCTIONS(X)                                                                         \
    X(cuptiActivityDisable)                                                                        \
    X(cuptiActivityDisableContext)                                                                 \
    X(cuptiActivityEnable)                                                                         \
    X(cuptiActivityEnableContext)                                                                  \
    X(cuptiActivityFlushAll)                                                                       \
    X(cuptiActivityGetNextRecord)                                                                  \
    X(cuptiActivityGetNumDroppedRecords)                                                           \
    X(cuptiActivityRegisterCallbacks)                                                              \
    X(cuptiActivityRegisterTimestampCallback)                                                      \
    X(cuptiActivitySetAttribute)                                                                   \
    X(cuptiComputeCapabilitySupported)                                                             \
    X(cuptiEnableCallback)                                                                         \
    X(cuptiGetContextId)                                                                           \
    X(cuptiGetDeviceId)                                                                            \
    X(cuptiGetGraphId)                                                                             \
    X(cuptiGetGraphNodeId)                                                                         \
    X(cuptiGetResultString)                                                                        \
    X(cuptiGetStreamIdEx)                                                                          \
    X(cuptiSubscribe)                                                                              \
    X(cuptiUnsubscribe)

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuCtxGetCurrent)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDeviceTotalMem_v2)                                                                         \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuGraphGetNodes)                                                                             \
    X(cuInit)

/* CUDA 13's header declares this only through a macro. */
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device); // NOLINT

#define LIBRARY_MEMBER(function) __typeof__(function) *function; // NOLINT

struct driver {
    DRIVER_FUNCTIONS(LIBRARY_MEMBER)
    int version; /* 13000 for CUDA 13.0 */
};

/* The functions are CUPTI's own, also once the program's calls have been redirected. */
struct cupti {
    CUPTI_FUNCTIONS(LIBRARY_MEMBER)
    void *handle;
    char path[PATH_MAX];
    char version[32];
    uint32_t api_version;
    const char *reason;     /* why this copy was chosen */
    char passed_over[1024]; /* the copies that could not be used, and why */
};

extern struct driver driver;
extern struct cupti cupti;

/* These do nothing once they have succeeded. The caller keeps two from running at once. */
bool driver_load(void);
bool cupti_load(const char *requested_path);

const char *cupti_result_text(CUptiResult result);

#endif
