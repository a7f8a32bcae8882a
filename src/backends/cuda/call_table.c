#include "call_table.h"

#include "library.h"

#define ID(function) CUPTI_DRIVER_TRACE_CBID_##function
#define AT(function, argument) offsetof(function##_params, argument)

#define ROW(id, function, ...) [id] = {.name = {#function}, .role = ROLE_RECORDED, __VA_ARGS__}
#define CALL(function, call_kind) ROW(ID(function), function, .kind = (call_kind))

/* A call, and its twin for programs built with per-thread default streams. */
#define TWINS(function, twin, ...)                                                                 \
    ROW(ID(function), function, __VA_ARGS__),                                                      \
        ROW(ID(function##twin), function, .per_thread = true, __VA_ARGS__)

#define ON_STREAM(function, ...)                                                                   \
    TWINS(function, _ptsz, .stream_source = STREAM_ARGUMENT, .stream_at = AT(function, hStream),   \
          __VA_ARGS__)

#define ON_DEFAULT(function, ...)                                                                  \
    TWINS(function, _ptds, .stream_source = STREAM_DEFAULT, __VA_ARGS__)

/* A copy between devices may go in two steps, and a copy of many rows may turn out empty. */
#define COPY(function, ...) ON_DEFAULT(function, .size_at = AT(function, ByteCount), __VA_ARGS__)
#define ASYNC_COPY(function, ...)                                                                  \
    ON_STREAM(function, .size_at = AT(function, ByteCount), __VA_ARGS__)
#define ONE .one_operation = true
#define SEVERAL .one_operation = false
#define BLOCKING .flags = CALL_BLOCKING
#define OPTIONAL .flags = CALL_OPTIONAL

#define DISPATCH .dispatches = true
#define OLD_LAUNCH(function) ROW(ID(function), function, DISPATCH)

#define FILLS(bits)                                                                                \
    ON_DEFAULT(cuMemsetD##bits##_v2, ONE, .size_at = AT(cuMemsetD##bits##_v2, N)),                 \
        ON_STREAM(cuMemsetD##bits##Async, ONE, .size_at = AT(cuMemsetD##bits##Async, N)),          \
        ON_DEFAULT(cuMemsetD2D##bits##_v2, OPTIONAL),                                              \
        ON_STREAM(cuMemsetD2D##bits##Async, OPTIONAL)

/* Calls newer than some headers go by their numbers, which never change. */
#define NEWER_COPY(id, function) ROW(id, function, OPTIONAL), ROW((id) + 1, function, OPTIONAL)

/* These paste at once, since cuda.h makes the oldest names stand for newer ones. */
#define GRAPH_BUILD(function, call_role)                                                           \
    [CUPTI_DRIVER_TRACE_CBID_##                                                                    \
        function] = {.name = {#function}, .role = (call_role), .kind = CALL_COMPILE}

_Static_assert(CALL_LAUNCH == 0, "a row with no kind is a launch");

struct call_entry call_table[CALL_TABLE_SIZE] = {
    ON_STREAM(cuLaunchKernel, DISPATCH, ONE),
    ON_STREAM(cuLaunchCooperativeKernel, DISPATCH, ONE),
    TWINS(cuLaunchKernelEx, _ptsz, DISPATCH, ONE, .stream_source = STREAM_CONFIGURATION),
    ON_STREAM(cuGraphLaunch, DISPATCH, .flags = CALL_GRAPH),
    OLD_LAUNCH(cuLaunchCooperativeKernelMultiDevice),
    OLD_LAUNCH(cuLaunch),
    OLD_LAUNCH(cuLaunchGrid),
    OLD_LAUNCH(cuLaunchGridAsync),

    COPY(cuMemcpy, BLOCKING),
    COPY(cuMemcpyHtoD_v2, ONE, BLOCKING),
    COPY(cuMemcpyDtoH_v2, ONE, BLOCKING),
    COPY(cuMemcpyDtoD_v2, SEVERAL),
    COPY(cuMemcpyPeer, SEVERAL),
    COPY(cuMemcpyHtoA_v2, BLOCKING),
    COPY(cuMemcpyAtoH_v2, BLOCKING),
    COPY(cuMemcpyDtoA_v2, SEVERAL),
    COPY(cuMemcpyAtoD_v2, SEVERAL),
    COPY(cuMemcpyAtoA_v2, SEVERAL),
    ASYNC_COPY(cuMemcpyAsync, SEVERAL),
    ASYNC_COPY(cuMemcpyHtoDAsync_v2, ONE),
    ASYNC_COPY(cuMemcpyDtoHAsync_v2, ONE),
    ASYNC_COPY(cuMemcpyDtoDAsync_v2, SEVERAL),
    ASYNC_COPY(cuMemcpyPeerAsync, SEVERAL),
    ASYNC_COPY(cuMemcpyHtoAAsync_v2, SEVERAL),
    ASYNC_COPY(cuMemcpyAtoHAsync_v2, SEVERAL),
    ON_DEFAULT(cuMemcpy2D_v2, .flags = CALL_BLOCKING | CALL_OPTIONAL),
    ON_DEFAULT(cuMemcpy2DUnaligned_v2, .flags = CALL_BLOCKING | CALL_OPTIONAL),
    ON_DEFAULT(cuMemcpy3D_v2, .flags = CALL_BLOCKING | CALL_OPTIONAL),
    ON_DEFAULT(cuMemcpy3DPeer, OPTIONAL),
    ON_STREAM(cuMemcpy2DAsync_v2, OPTIONAL),
    ON_STREAM(cuMemcpy3DAsync_v2, OPTIONAL),
    ON_STREAM(cuMemcpy3DPeerAsync, OPTIONAL),
    NEWER_COPY(776, cuMemcpyBatchAsync),
    NEWER_COPY(778, cuMemcpy3DBatchAsync),
    NEWER_COPY(796, cuMemcpyBatchAsync),
    NEWER_COPY(798, cuMemcpy3DBatchAsync),
    NEWER_COPY(837, cuMemcpyWithAttributesAsync),
    NEWER_COPY(839, cuMemcpy3DWithAttributesAsync),
    FILLS(8),
    FILLS(16),
    FILLS(32),

    CALL(cuCtxSynchronize, CALL_WAIT),
    ROW(800, cuCtxSynchronize, .kind = CALL_WAIT),
    CALL(cuEventSynchronize, CALL_WAIT),
    ON_STREAM(cuStreamSynchronize, .kind = CALL_WAIT),
    ON_STREAM(cuStreamWaitEvent, .kind = CALL_QUEUE_WAIT),

    CALL(cuMemAlloc_v2, CALL_ALLOCATE),
    CALL(cuMemAllocPitch_v2, CALL_ALLOCATE),
    CALL(cuMemAllocManaged, CALL_ALLOCATE),
    CALL(cuMemAllocHost_v2, CALL_ALLOCATE),
    CALL(cuMemHostAlloc, CALL_ALLOCATE),
    CALL(cuMemHostRegister_v2, CALL_ALLOCATE),
    CALL(cuMemCreate, CALL_ALLOCATE),
    CALL(cuMemMap, CALL_ALLOCATE),
    CALL(cuArrayCreate_v2, CALL_ALLOCATE),
    CALL(cuArray3DCreate_v2, CALL_ALLOCATE),
    ON_STREAM(cuMemAllocAsync, .kind = CALL_ALLOCATE),
    ON_STREAM(cuMemAllocFromPoolAsync, .kind = CALL_ALLOCATE),
    CALL(cuMemFree_v2, CALL_FREE),
    CALL(cuMemFreeHost, CALL_FREE),
    CALL(cuMemHostUnregister, CALL_FREE),
    CALL(cuMemUnmap, CALL_FREE),
    CALL(cuMemRelease, CALL_FREE),
    CALL(cuArrayDestroy, CALL_FREE),
    ON_STREAM(cuMemFreeAsync, .kind = CALL_FREE),

    CALL(cuModuleLoad, CALL_COMPILE),
    CALL(cuModuleLoadData, CALL_COMPILE),
    CALL(cuModuleLoadDataEx, CALL_COMPILE),
    CALL(cuModuleLoadFatBinary, CALL_COMPILE),
    CALL(cuModuleGetFunction, CALL_COMPILE),
    CALL(cuLibraryLoadData, CALL_COMPILE),
    CALL(cuLibraryLoadFromFile, CALL_COMPILE),
    CALL(cuLibraryGetModule, CALL_COMPILE),
    CALL(cuLibraryGetKernel, CALL_COMPILE),
    CALL(cuLinkAddData_v2, CALL_COMPILE),
    CALL(cuLinkAddFile_v2, CALL_COMPILE),
    CALL(cuLinkComplete, CALL_COMPILE),
    GRAPH_BUILD(cuGraphInstantiate, ROLE_INSTANTIATE),
    GRAPH_BUILD(cuGraphInstantiate_v2, ROLE_INSTANTIATE),
    GRAPH_BUILD(cuGraphInstantiateWithFlags, ROLE_INSTANTIATE),
    GRAPH_BUILD(cuGraphInstantiateWithParams, ROLE_INSTANTIATE),
    GRAPH_BUILD(cuGraphInstantiateWithParams_ptsz, ROLE_INSTANTIATE),
    GRAPH_BUILD(cuGraphExecUpdate, ROLE_UPDATE),
    GRAPH_BUILD(cuGraphExecUpdate_v2, ROLE_UPDATE),

    [ID(cuStreamCreate)] = {.role = ROLE_MAKES_STREAMS},
    [ID(cuStreamCreateWithPriority)] = {.role = ROLE_MAKES_STREAMS},
    [ID(cuDevicePrimaryCtxRetain)] = {.role = ROLE_MAKES_STREAMS},
    [ID(cuCtxCreate_v2)] = {.role = ROLE_MAKES_STREAMS},
    [ID(cuCtxCreate_v3)] = {.role = ROLE_MAKES_STREAMS},
    [743] = {.role = ROLE_MAKES_STREAMS}, /* cuGreenCtxCreate */
    [757] = {.role = ROLE_MAKES_STREAMS}, /* cuCtxCreate_v4 */
    [758] = {.role = ROLE_MAKES_STREAMS}, /* cuGreenCtxStreamCreate */

    [ID(cuStreamDestroy_v2)] = {.role = ROLE_STREAM_DESTROY},
    [ID(cuProfilerStart)] = {.role = ROLE_PROFILER_START},
    [ID(cuProfilerStop)] = {.role = ROLE_PROFILER_STOP},
};
