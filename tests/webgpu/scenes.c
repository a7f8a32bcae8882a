/* webgpu_scenes SCENE: misuses gputape/webgpu.h in one way, between frames that are right. */
#include "setup.h"

#include <gputape/webgpu.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_HELD = 8 };

static struct setup setup;
static struct gputape_webgpu *timer;

/* What happens to the maps that the timer asks for. */
static enum { MAPS_WORK, MAPS_FAIL, MAPS_HELD } maps;
static struct held_map {
    WGPUBuffer buffer;
    size_t size;
    WGPUBufferMapCallbackInfo callback;
} held[MOST_HELD];
static size_t held_count;

__typeof__(wgpuBufferMapAsync) __real_wgpuBufferMapAsync, __wrap_wgpuBufferMapAsync;

WGPUFuture __wrap_wgpuBufferMapAsync(WGPUBuffer buffer, WGPUMapMode mode, size_t offset,
                                     size_t size, WGPUBufferMapCallbackInfo callback)
{
    if (maps == MAPS_WORK)
        return __real_wgpuBufferMapAsync(buffer, mode, offset, size, callback);
    if (maps == MAPS_FAIL)
        callback.callback(WGPUMapAsyncStatus_Error, TEXT("planted"), callback.userdata1, NULL);
    else
        held[held_count++] = (struct held_map){buffer, size, callback};
    return (WGPUFuture){0};
}

__typeof__(wgpuCreateInstance) __real_wgpuCreateInstance, __wrap_wgpuCreateInstance;

/* Unlike the example, it has flags of its own, in memory that cannot be written. */
WGPUInstance __wrap_wgpuCreateInstance(const WGPUInstanceDescriptor *descriptor)
{
    enum { VULKAN = 1 << 0, DISCARD_LABELS = 1 << 2 };
    static const WGPUInstanceExtras extras = {
        {NULL, (WGPUSType)WGPUSType_InstanceExtras}, VULKAN, DISCARD_LABELS};
    (void)descriptor;
    return __real_wgpuCreateInstance(&(WGPUInstanceDescriptor){&extras.chain});
}

static void pass(WGPUCommandEncoder encoder, const char *name)
{
    WGPUComputePassDescriptor descriptor = {
        .label = TEXT(name), .timestampWrites = gputape_webgpu_compute_pass(timer, name)};
    WGPUComputePassEncoder computing = wgpuCommandEncoderBeginComputePass(encoder, &descriptor);
    wgpuComputePassEncoderSetPipeline(computing, setup.pipeline);
    wgpuComputePassEncoderSetBindGroup(computing, 0, setup.bindings, 0, NULL);
    wgpuComputePassEncoderDispatchWorkgroups(computing, 1, 1, 1);
    wgpuComputePassEncoderEnd(computing);
    wgpuComputePassEncoderRelease(computing);
}

static WGPUCommandEncoder begin_frame(void)
{
    gputape_webgpu_frame_begin(timer);
    return wgpuDeviceCreateCommandEncoder(setup.device, NULL);
}

static void submit_frame(WGPUCommandEncoder encoder)
{
    gputape_webgpu_frame_end(timer, encoder);
    setup_submit(&setup, encoder);
    gputape_webgpu_after_submit(timer);
}

static void end_frame(WGPUCommandEncoder encoder)
{
    submit_frame(encoder);
    wgpuDevicePoll(setup.device, true, NULL);
}

static void right_frame(const char *name)
{
    WGPUCommandEncoder encoder = begin_frame();
    gputape_webgpu_zone_begin(timer, encoder, "zone");
    pass(encoder, name);
    gputape_webgpu_zone_end(timer, encoder);
    end_frame(encoder);
}

static void too_many(void)
{
    WGPUCommandEncoder encoder = begin_frame();
    for (int i = 0; i < 6; i++)
        pass(encoder, "many");
    gputape_webgpu_zone_begin(timer, encoder, "no room");
    gputape_webgpu_zone_end(timer, encoder);
    end_frame(encoder);
}

static void left_open(void)
{
    WGPUCommandEncoder encoder = begin_frame();
    gputape_webgpu_zone_begin(timer, encoder, "open");
    pass(encoder, "inside");
    end_frame(encoder);
}

static void failed_map(void)
{
    maps = MAPS_FAIL;
    right_frame("failed");
    maps = MAPS_WORK;
}

static void busy_ring(void)
{
    maps = MAPS_HELD;
    for (int i = 0; i < 5; i++)
        right_frame("busy");
    maps = MAPS_WORK;
    for (size_t i = 0; i < held_count; i++)
        wgpuBufferMapAsync(held[i].buffer, WGPUMapMode_Read, 0, held[i].size, held[i].callback);
    wgpuDevicePoll(setup.device, true, NULL);
}

/* The first submit has long finished when the timer hears of it, as if the thread had been put off.
 */
static void two_submits(void)
{
    for (int i = 0; i < 3; i++) {
        WGPUCommandEncoder encoder = begin_frame();
        pass(encoder, "first");
        setup_submit(&setup, encoder);
        wgpuDevicePoll(setup.device, true, NULL);
        usleep(50000);
        gputape_webgpu_after_submit(timer);
        encoder = wgpuDeviceCreateCommandEncoder(setup.device, NULL);
        pass(encoder, "second");
        end_frame(encoder);
    }
}

static void open_timer(void)
{
    struct gputape_webgpu_options options = {sizeof options, .max_zones = 4, .frames_in_flight = 2};
    timer = gputape_webgpu_create(setup.adapter, setup.device, &options);
}

/* Nothing polls between the map and the shutdown, so its callback comes afterwards. */
static void shutdown_in_flight(void)
{
    WGPUCommandEncoder encoder = begin_frame();
    pass(encoder, "in flight");
    submit_frame(encoder);
    gputape_webgpu_destroy(timer);
    wgpuDevicePoll(setup.device, true, NULL);
    open_timer();
}

static void open_again(void)
{
    gputape_webgpu_destroy(timer);
    open_timer();
}

static const struct {
    const char *name;
    void (*run)(void);
    enum timestamps timestamps;
} scenes[] = {
    {"too_many", too_many, ENCODER_TIMESTAMPS},
    {"left_open", left_open, ENCODER_TIMESTAMPS},
    {"failed_map", failed_map, ENCODER_TIMESTAMPS},
    {"busy_ring", busy_ring, ENCODER_TIMESTAMPS},
    {"two_submits", two_submits, ENCODER_TIMESTAMPS},
    {"shutdown", shutdown_in_flight, ENCODER_TIMESTAMPS},
    {"pass_timestamps", open_again, PASS_TIMESTAMPS},
    {"no_timestamps", open_again, NO_TIMESTAMPS},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) != 0)
            continue;
        setup = setup_open(scenes[i].timestamps);
        open_timer();
        right_frame("before");
        scenes[i].run();
        right_frame("after");
        gputape_webgpu_destroy(timer);
        printf("checksum %08x\n", setup_checksum(&setup));
        setup_close(&setup);
        return 0;
    }
    fputs("No such scene.\n", stderr);
    return 2;
}
