/* A stand-in for libcuda.so.1: devices, streams, memory and launches. */
#include "standin.h"

#include <cudaProfiler.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEVICES = 2, MAX_DEVICE_BYTES = 1 << 30, WORK_NS = 1000 };

struct CUfunc_st {
    char name[64];
};

_Atomic bool standin_makes_context, standin_is_starting;
_Atomic unsigned standin_streams_in_making;
_Atomic uint64_t standin_tidies_until_ns;

static const struct tool *_Atomic attached;
static _Atomic uint32_t last_correlation, last_context, last_stream = 6;
static _Atomic uint64_t next_address = 0x7f0000000000;
static _Atomic bool started;
static uint64_t overlap_ns;
static void *_Atomic pinned;
static _Thread_local CUcontext current;
static _Thread_local uint32_t correlation;
/* If a call's callback is switched off while it runs, all later calls of its thread get its id. */
static _Thread_local bool stuck;
static uint64_t sticks_at, lag_every;

bool standin_attach(const struct tool *tool)
{
    const struct tool *none = NULL;
    return atomic_compare_exchange_strong(&attached, &none, tool) || none == tool;
}

void standin_call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (attached)
        attached->call_back(domain, id, data);
}

void standin_enter(struct call *call, CUpti_CallbackId id, const char *name, const void *arguments)
{
    const cuLaunchKernel_params *launched =
        id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel ? arguments : NULL;
    stuck |= sticks_at && correlation >= sticks_at;
    correlation = stuck ? correlation : ++last_correlation;
    if (lag_every && correlation % lag_every == 0) /* as if the thread were preempted */
        usleep(20000);
    *call = (struct call){id,
                          {.callbackSite = CUPTI_API_ENTER,
                           .functionName = name,
                           .functionParams = arguments,
                           .symbolName = launched ? launched->f->name : NULL,
                           .context = current,
                           .contextUid = current ? current->id : 0,
                           .correlationData = &call->shared_word,
                           .correlationId = correlation},
                          .heard = attached && attached->hears(id)};
    standin_call_back(CUPTI_CB_DOMAIN_DRIVER_API, id, &call->data);
}

CUresult standin_leave(struct call *call, CUresult result)
{
    call->data.callbackSite = CUPTI_API_EXIT;
    call->data.functionReturnValue = &result;
    stuck |= call->heard && !attached->hears(call->id);
    standin_call_back(CUPTI_CB_DOMAIN_DRIVER_API, call->id, &call->data);
    return result;
}

void standin_execute(CUstream stream, struct execution *execution)
{
    execution->stream = stream;
    execution->correlation = correlation;
    if (execution->work) {
        uint64_t now_ns = standin_clock_ns(CLOCK_MONOTONIC) + WORK_NS;
        uint64_t free_ns = stream->busy_until_ns - (stream->busy_until_ns ? overlap_ns : 0);
        uint64_t duration_ns = execution->work->duration_ns;
        execution->start_ns = now_ns > free_ns ? now_ns : free_ns;
        stream->busy_until_ns = execution->start_ns + (duration_ns ? duration_ns : WORK_NS);
    }
    execution->end_ns = stream->busy_until_ns;
    if (attached)
        attached->executed(execution);
}

CUresult standin_submit(CUstream stream, const struct work *work)
{
    stream = stream ? stream : current->default_stream;
    if (stream->capture)
        standin_add_node(stream->capture, work);
    else if (work->name || work->bytes)
        standin_execute(stream, &(struct execution){.work = work});
    return CUDA_SUCCESS;
}

static CUresult wait_for(CUstream stream)
{
    uint64_t until_ns = (stream ? stream : current->default_stream)->busy_until_ns;
    struct timespec until = {until_ns / 1000000000, until_ns % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL))
        continue;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags)
{
    (void)Flags;
    if (atomic_exchange(&started, true))
        return CUDA_SUCCESS;
    last_correlation = standin_setting("STANDIN_FIRST_CORRELATION", 0);
    lag_every = standin_setting("STANDIN_LAG_EVERY", 0);
    sticks_at = standin_setting("STANDIN_STICKS_AT", 0);
    overlap_ns = standin_setting("STANDIN_OVERLAP_NS", 0);
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_LAZY) : NULL;
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (initialize)
        initialize();
    standin_is_starting = true;
    usleep(standin_setting("STANDIN_START_MS", 0) * 1000);
    standin_is_starting = false;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)standin_setting("STANDIN_DRIVER_VERSION", 13000);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = error ? "an error of the stand-in" : "no error";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    snprintf(name, len, "Stand-in GPU %d", dev);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev)
{
    for (size_t i = 0; i < sizeof uuid->bytes; i++)
        uuid->bytes[i] = (char)(0x11 * i + (i ? 0 : dev));
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice dev)
{
    (void)dev;
    *bytes = MAX_DEVICE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    (void)dev;
    *pi = attrib == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT       ? 132
          : attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9
          : attrib == CU_DEVICE_ATTRIBUTE_WARP_SIZE                ? 32
                                                                   : 0;
    return CUDA_SUCCESS;
}

static CUstream new_stream(CUcontext context)
{
    standin_streams_in_making++;
    if (standin_clock_ns(CLOCK_MONOTONIC) < standin_tidies_until_ns)
        abort();
    usleep(standin_setting("STANDIN_STREAM_US", 0));
    /* As with the real driver, a new stream may get the address of a destroyed one. */
    CUstream stream = malloc(sizeof *stream);
    *stream = (struct CUstream_st){.id = ++last_stream, .context = context};
    standin_streams_in_making--;
    return stream;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    ENTER(cuStreamCreate, phStream, Flags);
    *phStream = new_stream(current);
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuStreamDestroy_v2(CUstream hStream)
{
    ENTER(cuStreamDestroy_v2, hStream);
    free(hStream);
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    static struct CUctx_st contexts[DEVICES];
    ENTER(cuDevicePrimaryCtxRetain, pctx, dev);
    *pctx = &contexts[dev];
    if (!contexts[dev].id) {
        standin_makes_context = true;
        usleep(standin_setting("STANDIN_CONTEXT_MS", 0) * 1000);
        standin_makes_context = false;
        contexts[dev] = (struct CUctx_st){.id = ++last_context, .device = dev};
        contexts[dev].default_stream = new_stream(*pctx);
        standin_call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
                          &(CUpti_ResourceData){.context = *pctx});
    }
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    current = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    *pctx = current;
    return started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    ENTER(cuStreamSynchronize, hStream);
    return LEAVE(wait_for(hStream));
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    (void)Flags;
    *phEvent = NULL;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER(cuEventRecord, hEvent, hStream);
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    ENTER(cuStreamWaitEvent, hStream, hEvent, Flags);
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(cuModuleLoadData, module, image);
    static _Atomic uint32_t last_module;
    CUpti_ModuleResourceData loaded = {++last_module, strlen(image), image};
    standin_call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED,
                      &(CUpti_ResourceData){.context = current, .resourceDescriptor = &loaded});
    *module = NULL;
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ENTER(cuModuleGetFunction, hfunc, hmod, name);
    *hfunc = malloc(sizeof **hfunc);
    snprintf((*hfunc)->name, sizeof(*hfunc)->name, "%s", name);
    return LEAVE(CUDA_SUCCESS);
}

/* A kernel with an argument runs for that many nanoseconds. */
CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    ENTER(cuLaunchKernel, f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,
          sharedMemBytes, hStream, kernelParams, extra);
    struct work work = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                        .name = f->name,
                        .grid = {gridDimX, gridDimY, gridDimZ},
                        .block = {blockDimX, blockDimY, blockDimZ},
                        .shared_bytes = sharedMemBytes,
                        .duration_ns = kernelParams ? *(uint64_t *)kernelParams[0] : 0};
    return LEAVE(gridDimX ? standin_submit(hStream, &work) : CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemAlloc_v2(CUdeviceptr *dptr, size_t bytesize)
{
    ENTER(cuMemAlloc_v2, dptr, bytesize);
    if (bytesize > MAX_DEVICE_BYTES)
        return LEAVE(CUDA_ERROR_OUT_OF_MEMORY);
    *dptr = atomic_fetch_add(&next_address, bytesize);
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuMemFree_v2(CUdeviceptr dptr)
{
    ENTER(cuMemFree_v2, dptr);
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuMemAllocHost_v2(void **pp, size_t bytesize)
{
    ENTER(cuMemAllocHost_v2, pp, bytesize);
    pinned = *pp = malloc(bytesize);
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuMemFreeHost(void *p)
{
    ENTER(cuMemFreeHost, p);
    free(p);
    return LEAVE(CUDA_SUCCESS);
}

static CUresult copy(CUstream stream, uint8_t direction, const void *host, size_t bytes)
{
    uint8_t device = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    uint8_t other =
        host == pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    struct work work = {
        .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
        .direction = direction,
        .source = direction == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD ? other : device,
        .destination = direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? other : device,
        .bytes = bytes,
    };
    return standin_submit(stream, &work);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    ENTER(cuMemcpyHtoD_v2, dstDevice, srcHost, ByteCount);
    copy(NULL, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, srcHost, ByteCount);
    return LEAVE(wait_for(NULL));
}

CUresult cuMemcpyDtoHAsync_v2(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                              CUstream hStream)
{
    ENTER(cuMemcpyDtoHAsync_v2, dstHost, srcDevice, ByteCount, hStream);
    return LEAVE(copy(hStream, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, dstHost, ByteCount));
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                              CUstream hStream)
{
    ENTER(cuMemcpyDtoDAsync_v2, dstDevice, srcDevice, ByteCount, hStream);
    return LEAVE(copy(hStream, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, NULL, ByteCount));
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream)
{
    ENTER(cuMemsetD32Async, dstDevice, ui, N, hStream);
    struct work work = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                        .destination = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                        .bytes = 4 * N};
    return LEAVE(standin_submit(hStream, &work));
}

CUresult cuProfilerStart(void)
{
    ENTER_BARE(cuProfilerStart);
    return LEAVE(CUDA_SUCCESS);
}

CUresult cuProfilerStop(void)
{
    ENTER_BARE(cuProfilerStop);
    return LEAVE(CUDA_SUCCESS);
}
