/* The code behind gputape/webgpu.h, which alone includes it. It is both C and C++. Nothing that is
 * first declared here is public. */
#ifndef GPUTAPE_WEBGPU_INLINE_H
#define GPUTAPE_WEBGPU_INLINE_H

#include "gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GPUTAPE_WEBGPU_MOST_ZONES_ = 2048, /* a query set holds 4,096 queries */
    GPUTAPE_WEBGPU_MOST_FRAMES_ = 64,
    GPUTAPE_WEBGPU_NATIVE_ENCODER_TIMESTAMPS_ = 0x00030024,
};

/* wgpu-native's own functions, under names that cannot clash with its header. Elsewhere NULL. */
extern uint32_t gputape_wgpu_version_(void) __asm__("wgpuGetVersion") __attribute__((weak));
extern float gputape_wgpu_period_(WGPUQueue queue) __asm__("wgpuQueueGetTimestampPeriod")
    __attribute__((weak));

enum gputape_webgpu_state_ {
    GPUTAPE_WEBGPU_FREE_,
    GPUTAPE_WEBGPU_ENCODED_,
    GPUTAPE_WEBGPU_MAPPING_,
    GPUTAPE_WEBGPU_MAPPED_,
    GPUTAPE_WEBGPU_FAILED_,
    GPUTAPE_WEBGPU_ABANDONED_, /* the timer has gone, and the map's callback frees it */
};

/* A map's callback may come on any thread, and after the timer has gone, so all that it does is
 * change `state`. */
struct gputape_webgpu_readback_ {
    int state;
    WGPUBuffer buffer;
    uint64_t frame;
    uint32_t query_count;
};

union gputape_webgpu_writes_ {
    gputape_webgpu_compute_writes compute;
    gputape_webgpu_render_writes render;
};

struct gputape_webgpu_zone_ {
    union gputape_webgpu_writes_ writes;
    int is_open;
};

struct gputape_webgpu {
    struct gputape_gpu *gpu;
    int encoder_timestamps, in_frame;
    WGPUQuerySet queries;
    WGPUBuffer resolved;
    struct gputape_webgpu_zone_ *zones;
    uint32_t readback_count, next_readback;
    struct gputape_webgpu_readback_ *open;
    struct gputape_webgpu_readback_ *readbacks[GPUTAPE_WEBGPU_MOST_FRAMES_];
};

/* One flag for the whole program, however many files include this. */
extern int gputape_webgpu_has_refused_;
__attribute__((weak)) int gputape_webgpu_has_refused_; /* NOLINT(misc-definitions-in-headers) */

static inline struct gputape_webgpu *gputape_webgpu_refuse_(const char *sentence)
{
    if (!__atomic_exchange_n(&gputape_webgpu_has_refused_, 1, __ATOMIC_RELAXED))
        fprintf(stderr, "gputape: %s\n", sentence);
    gputape_gpu_warn(sentence);
    return NULL;
}

static inline const char *gputape_webgpu_backend_name_(WGPUBackendType backend)
{
    if (backend == WGPUBackendType_Vulkan)
        return "Vulkan";
    if (backend == WGPUBackendType_Metal)
        return "Metal";
    if (backend == WGPUBackendType_D3D11 || backend == WGPUBackendType_D3D12)
        return "Direct3D";
    if (backend == WGPUBackendType_OpenGL || backend == WGPUBackendType_OpenGLES)
        return "OpenGL";
    return "another back end";
}

static inline struct gputape_gpu *
gputape_webgpu_declare_(WGPUAdapter adapter, const struct gputape_webgpu_options *options)
{
    WGPUAdapterInfo info;
    memset(&info, 0, sizeof info);
    wgpuAdapterGetInfo(adapter, &info);
    WGPUStringView model = info.device.data && info.device.length ? info.device : info.description;
    char name[256];
    snprintf(name, sizeof name, "%.*s (WebGPU on %s)", model.length < 200 ? (int)model.length : 200,
             model.data ? model.data : "", gputape_webgpu_backend_name_(info.backendType));

    struct gputape_gpu_options declared;
    memset(&declared, 0, sizeof declared);
    declared.size = sizeof declared;
    declared.device_name = name;
    declared.period_ns = options->period_ns;
    declared.max_zones = options->max_zones;
    declared.frames_in_flight = options->frames_in_flight;
    declared.flags = GPUTAPE_GPU_WEBGPU;
    if (info.backendType == WGPUBackendType_Vulkan)
        declared.flags |= GPUTAPE_GPU_ON_VULKAN;
    wgpuAdapterInfoFreeMembers(info);
    return gputape_gpu_create(&declared);
}

static inline WGPUBuffer gputape_webgpu_make_buffer_(WGPUDevice device, WGPUBufferUsage usage,
                                                     uint32_t query_count)
{
    WGPUBufferDescriptor descriptor;
    memset(&descriptor, 0, sizeof descriptor);
    descriptor.label.data = "gputape timestamps";
    descriptor.label.length = WGPU_STRLEN;
    descriptor.usage = usage;
    descriptor.size = query_count * sizeof(uint64_t);
    return wgpuDeviceCreateBuffer(device, &descriptor);
}

static inline int gputape_webgpu_make_ring_(struct gputape_webgpu *timer, WGPUDevice device,
                                            const struct gputape_webgpu_options *options)
{
    WGPUQuerySetDescriptor descriptor;
    memset(&descriptor, 0, sizeof descriptor);
    descriptor.type = WGPUQueryType_Timestamp;
    descriptor.count = 2 * options->max_zones;
    timer->queries = wgpuDeviceCreateQuerySet(device, &descriptor);
    timer->resolved = gputape_webgpu_make_buffer_(
        device, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc, descriptor.count);
    timer->zones = (struct gputape_webgpu_zone_ *)calloc(options->max_zones, sizeof *timer->zones);
    while (timer->readback_count < options->frames_in_flight) {
        struct gputape_webgpu_readback_ *readback =
            (struct gputape_webgpu_readback_ *)calloc(1, sizeof *readback);
        if (!readback)
            return 0;
        timer->readbacks[timer->readback_count++] = readback;
        readback->buffer = gputape_webgpu_make_buffer_(
            device, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, descriptor.count);
        if (!readback->buffer)
            return 0;
    }
    return timer->queries && timer->resolved && timer->zones;
}

static inline struct gputape_webgpu_options
gputape_webgpu_choose_(WGPUDevice device, const struct gputape_webgpu_options *given)
{
    struct gputape_webgpu_options options;
    memset(&options, 0, sizeof options);
    if (given)
        memcpy(&options, given, given->size < sizeof options ? given->size : sizeof options);
    options.max_zones = options.max_zones ? options.max_zones : 256;
    options.frames_in_flight = options.frames_in_flight ? options.frames_in_flight : 4;
    if (gputape_wgpu_version_)
        options.encoder_timestamps = (int)wgpuDeviceHasFeature(
            device, (WGPUFeatureName)GPUTAPE_WEBGPU_NATIVE_ENCODER_TIMESTAMPS_);
    if (options.period_ns == 0 && gputape_wgpu_period_) {
        WGPUQueue queue = wgpuDeviceGetQueue(device);
        options.period_ns = gputape_wgpu_period_(queue);
        wgpuQueueRelease(queue);
    } else if (options.period_ns == 0 && gputape_wgpu_version_) {
        gputape_gpu_warn("This wgpu-native does not tell the length of a timestamp's tick, so it "
                         "was taken as 1 ns. Set `period_ns` in gputape_webgpu_options.");
    }
    return options;
}

static inline struct gputape_webgpu *
gputape_webgpu_create(WGPUAdapter adapter, WGPUDevice device,
                      const struct gputape_webgpu_options *options)
{
    if (!adapter || !device || !wgpuDeviceHasFeature(device, WGPUFeatureName_TimestampQuery))
        return gputape_webgpu_refuse_("WebGPU passes are not timed, because the device lacks "
                                      "timestamps. Request WGPUFeatureName_TimestampQuery.");
    struct gputape_webgpu_options chosen = gputape_webgpu_choose_(device, options);
    if ((options && !options->size) || chosen.max_zones > GPUTAPE_WEBGPU_MOST_ZONES_ ||
        chosen.frames_in_flight > GPUTAPE_WEBGPU_MOST_FRAMES_ || !(chosen.period_ns >= 0))
        return gputape_webgpu_refuse_(
            "WebGPU passes are not timed, because gputape_webgpu_options is out of range. Set its "
            "size, at most 2048 zones and 64 frames in flight, and no negative period.");

    struct gputape_webgpu *timer = (struct gputape_webgpu *)calloc(1, sizeof *timer);
    if (timer) {
        timer->encoder_timestamps = chosen.encoder_timestamps;
        timer->gpu = gputape_webgpu_declare_(adapter, &chosen);
        if (timer->gpu && gputape_webgpu_make_ring_(timer, device, &chosen))
            return timer;
    }
    gputape_webgpu_destroy(timer);
    return gputape_webgpu_refuse_("WebGPU passes are not timed, for lack of memory.");
}

static inline void gputape_webgpu_on_map_(WGPUMapAsyncStatus status, WGPUStringView message,
                                          void *context, void *unused)
{
    (void)message;
    (void)unused;
    struct gputape_webgpu_readback_ *readback = (struct gputape_webgpu_readback_ *)context;
    int state =
        status == WGPUMapAsyncStatus_Success ? GPUTAPE_WEBGPU_MAPPED_ : GPUTAPE_WEBGPU_FAILED_;
    if (__atomic_exchange_n(&readback->state, state, __ATOMIC_ACQ_REL) == GPUTAPE_WEBGPU_ABANDONED_)
        free(readback);
}

static inline int gputape_webgpu_state_of_(const struct gputape_webgpu_readback_ *readback)
{
    return __atomic_load_n(&readback->state, __ATOMIC_ACQUIRE);
}

/* Hands in the frames whose maps have ended, oldest first. */
static inline void gputape_webgpu_collect_(struct gputape_webgpu *timer)
{
    for (uint32_t i = 0; i < timer->readback_count; i++) {
        struct gputape_webgpu_readback_ *readback =
            timer->readbacks[(timer->next_readback + i) % timer->readback_count];
        int state = gputape_webgpu_state_of_(readback);
        if (state != GPUTAPE_WEBGPU_MAPPED_ && state != GPUTAPE_WEBGPU_FAILED_)
            continue;
        size_t size = readback->query_count * sizeof(uint64_t);
        const void *ticks = state == GPUTAPE_WEBGPU_MAPPED_
                                ? wgpuBufferGetConstMappedRange(readback->buffer, 0, size)
                                : NULL;
        gputape_gpu_frame_resolve(timer->gpu, readback->frame, (const uint64_t *)ticks,
                                  readback->query_count);
        if (state == GPUTAPE_WEBGPU_MAPPED_)
            wgpuBufferUnmap(readback->buffer);
        readback->state = GPUTAPE_WEBGPU_FREE_;
    }
}

static inline void gputape_webgpu_destroy(struct gputape_webgpu *timer)
{
    if (!timer)
        return;
    gputape_webgpu_collect_(timer);
    gputape_gpu_destroy(timer->gpu);
    for (uint32_t i = 0; i < timer->readback_count; i++) {
        struct gputape_webgpu_readback_ *readback = timer->readbacks[i];
        WGPUBuffer buffer = readback->buffer;
        if (__atomic_exchange_n(&readback->state, GPUTAPE_WEBGPU_ABANDONED_, __ATOMIC_ACQ_REL) !=
            GPUTAPE_WEBGPU_MAPPING_)
            free(readback);
        if (buffer)
            wgpuBufferRelease(buffer);
    }
    if (timer->resolved)
        wgpuBufferRelease(timer->resolved);
    if (timer->queries)
        wgpuQuerySetRelease(timer->queries);
    free(timer->zones);
    free(timer);
}

static inline void gputape_webgpu_frame_begin(struct gputape_webgpu *timer)
{
    if (!timer)
        return;
    gputape_webgpu_collect_(timer);
    struct gputape_webgpu_readback_ *readback = timer->readbacks[timer->next_readback];
    timer->in_frame = 1;
    timer->open = NULL;
    if (gputape_webgpu_state_of_(readback) != GPUTAPE_WEBGPU_FREE_) {
        gputape_gpu_frame_skip(timer->gpu);
        return;
    }
    readback->frame = gputape_gpu_frame_begin(timer->gpu);
    if (readback->frame)
        timer->open = readback;
}

static inline const gputape_webgpu_compute_writes *
gputape_webgpu_compute_pass(struct gputape_webgpu *timer, const char *name)
{
    uint32_t query = timer ? gputape_gpu_pass(timer->gpu, name) : GPUTAPE_GPU_NO_QUERY;
    if (query == GPUTAPE_GPU_NO_QUERY)
        return NULL;
    gputape_webgpu_compute_writes *writes = &timer->zones[query / 2].writes.compute;
    writes->querySet = timer->queries;
    writes->beginningOfPassWriteIndex = query;
    writes->endOfPassWriteIndex = query + 1;
    return writes;
}

static inline const gputape_webgpu_render_writes *
gputape_webgpu_render_pass(struct gputape_webgpu *timer, const char *name)
{
    uint32_t query = timer ? gputape_gpu_pass(timer->gpu, name) : GPUTAPE_GPU_NO_QUERY;
    if (query == GPUTAPE_GPU_NO_QUERY)
        return NULL;
    gputape_webgpu_render_writes *writes = &timer->zones[query / 2].writes.render;
    writes->querySet = timer->queries;
    writes->beginningOfPassWriteIndex = query;
    writes->endOfPassWriteIndex = query + 1;
    return writes;
}

static inline void gputape_webgpu_stamp_(struct gputape_webgpu *timer, WGPUCommandEncoder encoder,
                                         uint32_t query)
{
    if (query == GPUTAPE_GPU_NO_QUERY)
        return;
    timer->zones[query / 2].is_open = query % 2 == 0;
    wgpuCommandEncoderWriteTimestamp(encoder, timer->queries, query);
}

static inline void gputape_webgpu_zone_begin(struct gputape_webgpu *timer,
                                             WGPUCommandEncoder encoder, const char *name)
{
    if (!timer || !timer->encoder_timestamps)
        return;
    gputape_webgpu_stamp_(timer, encoder, gputape_gpu_zone_begin(timer->gpu, name));
}

static inline void gputape_webgpu_zone_end(struct gputape_webgpu *timer, WGPUCommandEncoder encoder)
{
    if (!timer || !timer->encoder_timestamps)
        return;
    gputape_webgpu_stamp_(timer, encoder, gputape_gpu_zone_end(timer->gpu));
}

static inline void gputape_webgpu_frame_end(struct gputape_webgpu *timer,
                                            WGPUCommandEncoder encoder)
{
    if (!timer)
        return;
    struct gputape_webgpu_readback_ *readback = timer->open;
    uint32_t count = gputape_gpu_frame_end(timer->gpu);
    timer->in_frame = 0;
    timer->open = NULL;
    if (!readback || !count)
        return;
    /* Some drivers wait for ever to resolve a query that was never written. */
    for (uint32_t query = 1; query < count; query += 2)
        if (timer->zones[query / 2].is_open)
            gputape_webgpu_stamp_(timer, encoder, query);
    wgpuCommandEncoderResolveQuerySet(encoder, timer->queries, 0, count, timer->resolved, 0);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, timer->resolved, 0, readback->buffer, 0,
                                         count * sizeof(uint64_t));
    readback->query_count = count;
    readback->state = GPUTAPE_WEBGPU_ENCODED_;
    timer->next_readback = (timer->next_readback + 1) % timer->readback_count;
}

static inline void gputape_webgpu_after_submit(struct gputape_webgpu *timer)
{
    if (!timer)
        return;
    if (timer->in_frame)
        gputape_gpu_after_submit(timer->gpu);
    for (uint32_t i = 0; i < timer->readback_count; i++) {
        struct gputape_webgpu_readback_ *readback = timer->readbacks[i];
        if (gputape_webgpu_state_of_(readback) != GPUTAPE_WEBGPU_ENCODED_)
            continue;
        WGPUBufferMapCallbackInfo callback;
        memset(&callback, 0, sizeof callback);
        callback.mode = WGPUCallbackMode_AllowSpontaneous;
        callback.callback = gputape_webgpu_on_map_;
        callback.userdata1 = readback;
        readback->state = GPUTAPE_WEBGPU_MAPPING_;
        wgpuBufferMapAsync(readback->buffer, WGPUMapMode_Read, 0,
                           readback->query_count * sizeof(uint64_t), callback);
    }
    gputape_webgpu_collect_(timer);
}

static inline void gputape_webgpu_plot(struct gputape_webgpu *timer, const char *name, double value,
                                       const char *unit)
{
    if (timer)
        gputape_gpu_plot(timer->gpu, name, value, unit);
}

#endif
