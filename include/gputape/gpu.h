/* GPU zones for any API or engine. You write the timestamps; gputape says which query each one
 * goes to, checks them, puts them on the host's clock and records them.
 *
 *     uint64_t frame = gputape_gpu_frame_begin(gpu);
 *     write_timestamp(gputape_gpu_zone_begin(gpu, "shadows"));   // unless GPUTAPE_GPU_NO_QUERY
 *     ...
 *     write_timestamp(gputape_gpu_zone_end(gpu));
 *     uint32_t count = gputape_gpu_frame_end(gpu);
 *     submit();
 *     // Frames later, when queries 0 to count - 1 have been read back:
 *     gputape_gpu_frame_resolve(gpu, frame, ticks, count);
 *
 * Link with -lgputape. Every function takes NULL for `gpu`, may be called from any thread, and
 * never waits for the GPU. With nothing recording, no query is handed out. Names are copied. */
#ifndef GPUTAPE_GPU_H
#define GPUTAPE_GPU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUTAPE_GPU_API __attribute__((visibility("default")))

/* In place of a query: write no timestamp. */
#define GPUTAPE_GPU_NO_QUERY UINT32_MAX

/* One queue of a device, with its clock. */
struct gputape_gpu;

enum gputape_gpu_flag {
    /* The work runs on Vulkan. Where gputape's layer times it too, the zones are shown, but are not
     * counted as GPU time again. */
    GPUTAPE_GPU_ON_VULKAN = 1 << 0,
    /* Its operations belong to the API "webgpu" rather than "custom". */
    GPUTAPE_GPU_WEBGPU = 1 << 1,
};

/* Set `size` to sizeof(struct gputape_gpu_options). A field left 0 takes its default. */
struct gputape_gpu_options {
    size_t size;
    const char *device_name;   /* "GPU"; queues that give one name are of one device */
    const char *queue_name;    /* none */
    double period_ns;          /* of one tick: 1 */
    uint32_t valid_bits;       /* of a timestamp, from 16 to 64: 64 */
    uint32_t max_zones;        /* in a frame, each with two queries, up to 1,048,576: 256 */
    uint32_t frames_in_flight; /* begun and not yet resolved, up to 1,024: 8 */
    uint32_t flags;            /* enum gputape_gpu_flag */
};

/* `options` may be NULL. Returns NULL with errno ENOMEM, or EINVAL for a value out of range or
 * one that only a later release knows. */
GPUTAPE_GPU_API struct gputape_gpu *gputape_gpu_create(const struct gputape_gpu_options *options);

/* Frames still in flight are counted as lost. */
GPUTAPE_GPU_API void gputape_gpu_destroy(struct gputape_gpu *gpu);

/* The device's clock read `ticks` within `error_ns` of `monotonic_ns`, a time on CLOCK_MONOTONIC.
 * Give a fresh pair about every second, and more often than the counter wraps. With none, lengths
 * are still measured, but frames are placed by their submits and labelled as estimated. */
GPUTAPE_GPU_API void gputape_gpu_calibrate(struct gputape_gpu *gpu, uint64_t ticks,
                                           int64_t monotonic_ns, uint64_t error_ns);

/* Returns the frame's id, or 0 if it is not timed: nothing is recording, or too many frames are in
 * flight, which is counted. Each frame numbers its queries from 0. A frame that is still open is
 * counted as lost. */
GPUTAPE_GPU_API uint64_t gputape_gpu_frame_begin(struct gputape_gpu *gpu);

/* Zones nest on the thread that opens them. Both return the query to write a timestamp to. Zones
 * past `max_zones` get none, and are counted as lost. */
GPUTAPE_GPU_API uint32_t gputape_gpu_zone_begin(struct gputape_gpu *gpu, const char *name);
GPUTAPE_GPU_API uint32_t gputape_gpu_zone_end(struct gputape_gpu *gpu);

/* A pass, for APIs that take both queries at its beginning: the one returned, and the next. */
GPUTAPE_GPU_API uint32_t gputape_gpu_pass(struct gputape_gpu *gpu, const char *name);

/* Only for a frame of several submits: call it before the first. */
GPUTAPE_GPU_API void gputape_gpu_submit(struct gputape_gpu *gpu);

/* For a caller that hears of that submit only afterwards. From then on, frames count as launched at
 * their first zone, which places them less exactly unless the clock is calibrated. */
GPUTAPE_GPU_API void gputape_gpu_after_submit(struct gputape_gpu *gpu);

/* Call it before the frame's last submit. Returns how many queries the frame used. A zone left open
 * is counted, and reaches as far as the zones inside it; its second query is never written. */
GPUTAPE_GPU_API uint32_t gputape_gpu_frame_end(struct gputape_gpu *gpu);

/* Hands in a frame's raw timestamps, by query. Give 0 for one that is not available. With `ticks`
 * NULL the frame is counted as lost. An id that is not in flight is ignored. */
GPUTAPE_GPU_API void gputape_gpu_frame_resolve(struct gputape_gpu *gpu, uint64_t frame,
                                               const uint64_t *ticks, size_t count);

/* A value of the device's, now. `unit` may be NULL. */
GPUTAPE_GPU_API void gputape_gpu_plot(struct gputape_gpu *gpu, const char *name, double value,
                                      const char *unit);

/* Counts a frame that was not begun, for want of something of your own such as a buffer. */
GPUTAPE_GPU_API void gputape_gpu_frame_skip(struct gputape_gpu *gpu);

/* Puts a warning in the recording's health, once however often it is said. */
GPUTAPE_GPU_API void gputape_gpu_warn(const char *sentence);

#ifdef __cplusplus
}
#endif

#endif
