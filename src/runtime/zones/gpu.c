/* gputape/gpu.h. A frame is one launch: span 0 is the frame itself, and span n + 1 is the zone that
 * owns queries 2n and 2n + 1. */
#include <gputape/gpu.h>

#include "base/macros.h"
#include "base/once.h"
#include "runtime/in_flight.h"
#include "runtime/zones/batch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_ZONES = 256,
    MOST_ZONES = 1 << 20,
    DEFAULT_FRAMES = 8,
    MOST_FRAMES = 1024,
    LEAST_VALID_BITS = 16,
    MOST_ENCODERS = 256,
    KNOWN_FLAGS = GPUTAPE_GPU_ON_VULKAN | GPUTAPE_GPU_WEBGPU,
};

struct zone_frame {
    uint64_t id;     /* 0 if it is free */
    uint32_t ticket; /* of work in flight, from its launch until it is free */
    uint32_t capacity;
    int64_t first_zone_ns;
    struct batch batch;
};

/* A thread with zones open. */
struct encoder {
    pthread_t thread;
    uint32_t innermost; /* as a span's parent */
    uint32_t untimed;   /* zones open inside that one which got no query */
};

struct gputape_gpu {
    struct gputape_gpu *next;
    struct gputape_gpu_options options; /* owns its names */
    uint64_t number;
    uint32_t generation, device;
    struct device_clock clock;
    struct track track;
    uint32_t frame_work, sequence_name;

    bool in_frame;
    bool launches_at_first_zone; /* since submits have come unannounced */
    struct zone_frame *open;     /* NULL also in a frame that is not timed */
    uint64_t last_frame, zones_lost;
    uint32_t encoder_count;
    struct encoder encoders[MOST_ENCODERS];
    struct zone_frame frames[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gputape_gpu *gpus;
static uint64_t gpus_made;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void)
{
    pthread_atfork(take_lock, release_lock, release_lock);
}

static enum api api_of(const struct gputape_gpu *gpu)
{
    return gpu->options.flags & GPUTAPE_GPU_WEBGPU ? API_WEBGPU : API_CUSTOM;
}

static bool read_options(const struct gputape_gpu_options *given,
                         struct gputape_gpu_options *options)
{
    *options = (struct gputape_gpu_options){0};
    if (given) {
        if (given->size < sizeof given->size)
            return false;
        memcpy(options, given, LESSER(given->size, sizeof *options));
        for (size_t at = sizeof *options; at < given->size; at++)
            if (((const char *)given)[at])
                return false;
    }
    options->device_name = options->device_name ? options->device_name : "GPU";
    options->period_ns = options->period_ns != 0 ? options->period_ns : 1;
    options->valid_bits = options->valid_bits ? options->valid_bits : 64;
    options->max_zones = options->max_zones ? options->max_zones : DEFAULT_ZONES;
    options->frames_in_flight =
        options->frames_in_flight ? options->frames_in_flight : DEFAULT_FRAMES;
    return options->period_ns >= 1e-6 && options->period_ns <= 1e9 &&
           options->valid_bits >= LEAST_VALID_BITS && options->valid_bits <= 64 &&
           options->max_zones <= MOST_ZONES && options->frames_in_flight <= MOST_FRAMES &&
           !(options->flags & ~(uint32_t)KNOWN_FLAGS);
}

static void free_gpu(struct gputape_gpu *gpu)
{
    for (uint32_t i = 0; i < gpu->options.frames_in_flight; i++)
        free(gpu->frames[i].batch.spans);
    free((char *)gpu->options.device_name);
    free((char *)gpu->options.queue_name);
    free(gpu);
}

struct gputape_gpu *gputape_gpu_create(const struct gputape_gpu_options *options)
{
    static struct once once;
    struct gputape_gpu_options chosen;
    if (!read_options(options, &chosen)) {
        errno = EINVAL;
        return NULL;
    }
    struct gputape_gpu *gpu =
        calloc(1, sizeof *gpu + chosen.frames_in_flight * sizeof *gpu->frames);
    if (!gpu)
        return NULL;
    gpu->options = chosen;
    gpu->options.device_name = strdup(chosen.device_name);
    gpu->options.queue_name = strdup(chosen.queue_name ? chosen.queue_name : "");
    if (!gpu->options.device_name || !gpu->options.queue_name) {
        free_gpu(gpu);
        errno = ENOMEM;
        return NULL;
    }
    /* The runtime's own fork handlers come first, so that locks are taken in one order. */
    gtrt_attached();
    run_once(&once, guard_forks);
    take_lock();
    gpu->number = ++gpus_made;
    gpu->next = gpus;
    gpus = gpu;
    release_lock();
    return gpu;
}

static void release_frame(struct zone_frame *frame)
{
    if (frame->ticket)
        gtrt_in_flight_remove(frame->ticket, 1);
    frame->id = frame->ticket = 0;
}

/* Also those of timers that are never used again, which would hold the watermark back. */
static void release_earlier_frames(void)
{
    for (struct gputape_gpu *gpu = gpus; gpu; gpu = gpu->next) {
        if (gpu->generation == gtrt_generation())
            continue;
        gpu->open = NULL;
        for (uint32_t i = 0; i < gpu->options.frames_in_flight; i++)
            release_frame(&gpu->frames[i]);
    }
}

/* Makes the definitions for the present recording. What an earlier one left is forgotten. */
static bool join_recording(struct gputape_gpu *gpu)
{
    if (!gtrt_attached())
        return false;
    if (gpu->device && gpu->generation == gtrt_generation())
        return true;
    const struct gputape_gpu_options *options = &gpu->options;
    release_earlier_frames();
    gpu->generation = gtrt_generation();
    uint32_t name = gtrt_name(options->device_name);
    gpu->device = gtrt_define(RECORD(device, .api = api_of(gpu), .name = name));
    gtrt_device_clock_define(&gpu->clock, api_of(gpu), options->valid_bits, options->period_ns);
    gpu->track = (struct track){gtrt_define(
        RECORD(queue, .device = gpu->device, .clock = gpu->clock.id, .number = gpu->number))};
    if (*options->queue_name)
        gtrt_property(gpu->track.queue, "name", "%s", options->queue_name);
    gpu->sequence_name = *options->queue_name ? gtrt_name(options->queue_name) : name;
    gpu->frame_work = gtrt_define(RECORD(work, .kind = OPERATION_ZONE, .name = GTRT_NAME("frame")));
    return true;
}

static void lose_frame(struct zone_frame *frame, const char *why)
{
    gtrt_lose(why, 1);
    release_frame(frame);
}

void gputape_gpu_destroy(struct gputape_gpu *gpu)
{
    if (!gpu)
        return;
    take_lock();
    release_earlier_frames();
    struct gputape_gpu **link = &gpus;
    while (*link != gpu)
        link = &(*link)->next;
    *link = gpu->next;
    if (gpu->device && gpu->generation == gtrt_generation()) {
        for (uint32_t i = 0; i < gpu->options.frames_in_flight; i++)
            if (gpu->frames[i].id)
                lose_frame(&gpu->frames[i], "frames in flight at shutdown");
        gtrt_in_flight_report(api_of(gpu));
    }
    release_lock();
    free_gpu(gpu);
}

void gputape_gpu_calibrate(struct gputape_gpu *gpu, uint64_t ticks, int64_t monotonic_ns,
                           uint64_t error_ns)
{
    if (!gpu)
        return;
    struct clock_reading reading = {ticks, monotonic_ns, (int64_t)LESSER(error_ns, UINT32_MAX)};
    int64_t now_ns = gtrt_monotonic_ns();
    take_lock();
    if (monotonic_ns <= 0 || monotonic_ns > now_ns + SECOND_NS)
        gtrt_note(NOTE_WARNING, "gputape_gpu_calibrate() was given a time that is not on "
                                "CLOCK_MONOTONIC, and ignored it. Pass that clock's nanoseconds.");
    else if (join_recording(gpu))
        gtrt_device_clock_calibrate(&gpu->clock, &reading);
    release_lock();
}

static struct span *add_span(struct zone_frame *frame)
{
    struct batch *batch = &frame->batch;
    if (batch->span_count == frame->capacity) {
        uint32_t capacity = GREATER(2 * frame->capacity, 16);
        int saved_errno = errno;
        struct span *spans = realloc(batch->spans, capacity * sizeof *spans);
        errno = saved_errno;
        if (!spans)
            return NULL;
        batch->spans = spans;
        frame->capacity = capacity;
    }
    return &batch->spans[batch->span_count++];
}

static struct zone_frame *find_frame(struct gputape_gpu *gpu, uint64_t id)
{
    for (uint32_t i = 0; i < gpu->options.frames_in_flight; i++)
        if (gpu->frames[i].id == id)
            return &gpu->frames[i];
    return NULL;
}

static struct zone_frame *open_frame(struct gputape_gpu *gpu)
{
    struct zone_frame *frame = find_frame(gpu, 0);
    if (!frame)
        return NULL;
    frame->batch = (struct batch){.begun_ns = gtrt_monotonic_ns(), .spans = frame->batch.spans};
    struct span *whole = add_span(frame);
    if (!whole)
        return NULL;
    *whole = (struct span){.work = gpu->frame_work,
                           .traits = SPAN_STARTS_WITH_CHILDREN | SPAN_ENDS_WITH_CHILDREN};
    frame->id = ++gpu->last_frame;
    return frame;
}

static uint64_t begin_frame(struct gputape_gpu *gpu, bool timed)
{
    if (!gpu)
        return 0;
    take_lock();
    gpu->in_frame = join_recording(gpu) && gtrt_recording();
    if (gpu->open)
        lose_frame(gpu->open, "frames never ended");
    gpu->encoder_count = 0;
    gpu->open = gpu->in_frame && timed ? open_frame(gpu) : NULL;
    if (gpu->in_frame && !gpu->open)
        gtrt_count("frames skipped", 1);
    uint64_t id = gpu->open ? gpu->open->id : 0;
    release_lock();
    return id;
}

uint64_t gputape_gpu_frame_begin(struct gputape_gpu *gpu)
{
    return begin_frame(gpu, true);
}

void gputape_gpu_frame_skip(struct gputape_gpu *gpu)
{
    begin_frame(gpu, false);
}

/* Takes the lock if it returns true. */
static bool enter_frame(struct gputape_gpu *gpu)
{
    if (!gpu)
        return false;
    take_lock();
    if (gpu->open && gpu->generation == gtrt_generation())
        return true;
    release_lock();
    return false;
}

static struct encoder *find_encoder(struct gputape_gpu *gpu)
{
    for (uint32_t i = 0; i < gpu->encoder_count; i++)
        if (pthread_equal(gpu->encoders[i].thread, pthread_self()))
            return &gpu->encoders[i];
    return NULL;
}

static uint32_t first_query(uint32_t position_plus_one)
{
    return 2 * (position_plus_one - 2);
}

static void launch_frame(struct gputape_gpu *gpu)
{
    struct zone_frame *frame = gpu->open;
    if (frame->batch.launch || frame->batch.span_count == 1)
        return;
    frame->batch.launch = gtrt_launch_id();
    frame->ticket = gtrt_in_flight_add(api_of(gpu));
    frame->batch.launched = host_moment_now();
    gtrt_launch_begin(api_of(gpu), GTRT_NAME("submit"), frame->batch.launch);
    gtrt_call_end(gpu->track.queue, OPERATIONS_UNKNOWN, 0);
    frame->batch.submitted_ns = gtrt_monotonic_ns();
}

/* Returns the new span as a parent, or 0. */
static uint32_t add_zone(struct gputape_gpu *gpu, const struct encoder *encoder, const char *name,
                         enum operation_kind kind)
{
    struct batch *batch = &gpu->open->batch;
    struct span *span = batch->span_count <= gpu->options.max_zones ? add_span(gpu->open) : NULL;
    if (!span) {
        gpu->zones_lost++;
        return 0;
    }
    uint32_t name_id = gtrt_name(name && *name ? name : "unnamed");
    *span = (struct span){.work = gtrt_define(RECORD(work, .kind = kind, .name = name_id)),
                          .parent = encoder ? encoder->innermost : 1};
    if (batch->span_count == 2)
        gpu->open->first_zone_ns = gtrt_monotonic_ns();
    if (gpu->launches_at_first_zone)
        launch_frame(gpu);
    return batch->span_count;
}

uint32_t gputape_gpu_zone_begin(struct gputape_gpu *gpu, const char *name)
{
    if (!enter_frame(gpu))
        return GPUTAPE_GPU_NO_QUERY;
    struct encoder *encoder = find_encoder(gpu);
    if (!encoder && gpu->encoder_count < MOST_ENCODERS) {
        encoder = &gpu->encoders[gpu->encoder_count++];
        *encoder = (struct encoder){.thread = pthread_self(), .innermost = 1};
    }
    uint32_t zone = encoder && !encoder->untimed ? add_zone(gpu, encoder, name, OPERATION_ZONE) : 0;
    if (zone) {
        gpu->open->batch.spans[zone - 1].traits = SPAN_ENDS_WITH_CHILDREN;
        encoder->innermost = zone;
    } else if (!encoder || encoder->untimed++) {
        gpu->zones_lost++;
    }
    release_lock();
    return zone ? first_query(zone) : GPUTAPE_GPU_NO_QUERY;
}

uint32_t gputape_gpu_zone_end(struct gputape_gpu *gpu)
{
    if (!enter_frame(gpu))
        return GPUTAPE_GPU_NO_QUERY;
    uint32_t query = GPUTAPE_GPU_NO_QUERY;
    struct encoder *encoder = find_encoder(gpu);
    if (!encoder) {
        gtrt_count("zone ends with no beginning", 1);
    } else if (encoder->untimed) {
        encoder->untimed--;
    } else {
        struct span *span = &gpu->open->batch.spans[encoder->innermost - 1];
        query = first_query(encoder->innermost) + 1;
        span->traits = 0;
        encoder->innermost = span->parent;
    }
    if (encoder && encoder->innermost == 1 && !encoder->untimed)
        *encoder = gpu->encoders[--gpu->encoder_count];
    release_lock();
    return query;
}

uint32_t gputape_gpu_pass(struct gputape_gpu *gpu, const char *name)
{
    if (!enter_frame(gpu))
        return GPUTAPE_GPU_NO_QUERY;
    uint32_t pass = add_zone(gpu, find_encoder(gpu), name, OPERATION_PASS);
    release_lock();
    return pass ? first_query(pass) : GPUTAPE_GPU_NO_QUERY;
}

void gputape_gpu_submit(struct gputape_gpu *gpu)
{
    if (!enter_frame(gpu))
        return;
    launch_frame(gpu);
    release_lock();
}

void gputape_gpu_after_submit(struct gputape_gpu *gpu)
{
    if (!enter_frame(gpu))
        return;
    struct batch *batch = &gpu->open->batch;
    if (!batch->launch && batch->span_count > 1) {
        launch_frame(gpu);
        /* The work may have run already. */
        batch->submitted_ns = gpu->open->first_zone_ns;
        gpu->launches_at_first_zone = true;
    }
    release_lock();
}

/* An open zone with nothing inside has no end at all, and is reported as invalid. */
static void close_open_zones(struct gputape_gpu *gpu)
{
    struct batch *batch = &gpu->open->batch;
    uint64_t left_open = 0;
    for (uint32_t i = 0; i < gpu->encoder_count; i++) {
        left_open += gpu->encoders[i].untimed;
        for (uint32_t zone = gpu->encoders[i].innermost; zone != 1; left_open++) {
            struct span *span = &batch->spans[zone - 1];
            uint32_t after = zone;
            while (after < batch->span_count && batch->spans[after].parent != zone)
                after++;
            if (after == batch->span_count) {
                span->traits = 0;
                span->flags |= OPERATION_INVALID;
            }
            zone = span->parent;
        }
    }
    gpu->encoder_count = 0;
    if (left_open)
        gtrt_count("zones left open", left_open);
}

uint32_t gputape_gpu_frame_end(struct gputape_gpu *gpu)
{
    if (!gpu)
        return 0;
    uint32_t queries = 0;
    take_lock();
    bool is_current = gpu->generation == gtrt_generation();
    if (gpu->open && is_current) {
        close_open_zones(gpu);
        launch_frame(gpu);
        queries = 2 * (gpu->open->batch.span_count - 1);
        if (!queries)
            release_frame(gpu->open);
    }
    if (gpu->zones_lost)
        gtrt_lose("zones past the number of queries", gpu->zones_lost);
    if (gpu->in_frame && is_current)
        gtrt_emit(
            RECORD(present, .name = gpu->sequence_name, .time = gtrt_now(), .device = gpu->device));
    gpu->open = NULL;
    gpu->in_frame = false;
    gpu->zones_lost = 0;
    release_lock();
    return queries;
}

static void report_frame(struct gputape_gpu *gpu, struct zone_frame *frame, const uint64_t *ticks,
                         size_t count)
{
    struct batch *batch = &frame->batch;
    for (uint32_t position = 1; position < batch->span_count; position++) {
        size_t query = first_query(position + 1);
        batch->spans[position].start = query < count ? ticks[query] : 0;
        batch->spans[position].end = query + 1 < count ? ticks[query + 1] : 0;
    }
    batch->finished_ns = gtrt_monotonic_ns();
    if (gpu->options.flags & GPUTAPE_GPU_ON_VULKAN && zones_are_shadowed(API_VULKAN))
        batch->flags = OPERATION_SHADOW;
    gtrt_batch_report(batch, &gpu->track, &gpu->clock);
    release_frame(frame);
}

void gputape_gpu_frame_resolve(struct gputape_gpu *gpu, uint64_t frame, const uint64_t *ticks,
                               size_t count)
{
    if (!gpu || !frame)
        return;
    take_lock();
    struct zone_frame *found = join_recording(gpu) ? find_frame(gpu, frame) : NULL;
    if (found && found != gpu->open) {
        if (ticks)
            report_frame(gpu, found, ticks, count);
        else
            lose_frame(found, "frames that could not be read back");
        gtrt_in_flight_report(api_of(gpu));
    }
    release_lock();
}

void gputape_gpu_plot(struct gputape_gpu *gpu, const char *name, double value, const char *unit)
{
    if (!gpu || !gtrt_recording())
        return;
    take_lock();
    if (join_recording(gpu))
        gtrt_emit(RECORD(plot, .name = gtrt_name(name), .time = gtrt_now(), .value = value,
                         .device = gpu->device, .unit = gtrt_name(unit)));
    release_lock();
}

void gputape_gpu_warn(const char *sentence)
{
    if (sentence)
        gtrt_note(NOTE_WARNING, "%s", sentence);
}
