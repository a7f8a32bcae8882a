#include "live/pulse.h"

#include "analysis/busy.h"
#include "analysis/memory_use.h"
#include "analysis/steps.h"
#include "analysis/work_stats.h"
#include "base/clock.h"

enum { BATCHES_AT_A_TIME = 8 };

struct pulse {
    struct timeline *timeline;
    struct analysis *analysis;
    struct busy *busy;
    struct work_stats *work;
    struct memory_use *memory;
    struct steps *steps;
};

struct pulse *pulse_open(const char *const *paths, size_t path_count, int64_t from_ns, bool redact,
                         struct error *error)
{
    struct timeline_options options = {
        .from_ns = from_ns, .follow = true, .endless = true, .redact = redact};
    struct timeline *timeline = timeline_open(paths, path_count, &options, error);
    if (!timeline)
        return NULL;
    struct pulse *pulse = NEW(struct pulse);
    pulse->timeline = timeline;
    pulse->analysis = analysis_open(timeline, NULL);
    pulse->busy = analysis_require(pulse->analysis, &busy_fold);
    pulse->work = analysis_require(pulse->analysis, &work_stats_fold);
    pulse->memory = analysis_require(pulse->analysis, &memory_use_fold);
    pulse->steps = analysis_require(pulse->analysis, &steps_fold);
    return pulse;
}

void pulse_close(struct pulse *pulse)
{
    if (!pulse)
        return;
    analysis_close(pulse->analysis);
    timeline_close(pulse->timeline);
    free(pulse);
}

enum pulse_state pulse_advance(struct pulse *pulse)
{
    for (int count = 0; count < BATCHES_AT_A_TIME; count++) {
        const struct batch *batch;
        enum timeline_step step = analysis_read(pulse->analysis, &batch);
        if (step != TIMELINE_BATCH)
            return step == TIMELINE_WAIT ? PULSE_CURRENT : PULSE_ENDED;
    }
    analysis_wait(pulse->analysis);
    return PULSE_BEHIND;
}

struct timeline *pulse_timeline(const struct pulse *pulse)
{
    return pulse->timeline;
}

static struct pulse_kernel kernel_of(const struct named_work *named)
{
    struct pulse_kernel kernel = {named->name, NULL, (int64_t)named->autotuning_count,
                                  named->autotuning_ns};
    int64_t line_ns = -1;
    for (size_t i = 0; i < named->variants.count; i++) {
        const struct work_sums *sums = &named->variants.items[i]->sums;
        const struct line_time *line = work_sums_main_line(sums);
        kernel.count += (int64_t)sums->count;
        kernel.total_ns = sum_bounded(kernel.total_ns, sums->durations.total);
        if (line && line->total_ns > line_ns) {
            line_ns = line->total_ns;
            kernel.line = line->frame;
        }
    }
    return kernel;
}

void pulse_read(struct pulse *pulse, struct pulse_reading *reading)
{
    reading->time_ns = clock_read_ns(CLOCK_REALTIME) - timeline_origin_unix_ns(pulse->timeline);
    int64_t since_ns = timeline_in_flight_since_ns(pulse->timeline);
    reading->in_flight_ns = since_ns < reading->time_ns ? reading->time_ns - since_ns : 0;
    const struct name *sample =
        property_find(timeline_input(pulse->timeline, 0)->properties, "sample");
    reading->sample = sample ? strtod(sample->text, NULL) : 1;
    reading->health = *timeline_health(pulse->timeline);
    VECTOR_EACH (use, &pulse->busy->by_device)
        VECTOR_PUSH(&reading->devices,
                    (struct pulse_device){use->device, (int64_t)use->operations, use->busy_ns,
                                          use->first_ns, use->busy_until_ns, use->unrecorded_ns});
    VECTOR_EACH (space, &pulse->memory->spaces) {
        if (!*space || !(*space)->device)
            continue;
        struct pulse_device *device = VECTOR_AT(&reading->devices, (*space)->device->index);
        device->device = (*space)->device;
        device->memory_bytes = (*space)->bytes;
        device->peak_bytes = (*space)->peak_bytes;
    }
    VECTOR_EACH (named, &pulse->work->names)
        if ((*named)->kind != OPERATION_SUBMIT && (*named)->kind != OPERATION_ZONE)
            VECTOR_PUSH(&reading->kernels, kernel_of(*named));
    steps_so_far(pulse->steps, &reading->steps);
}

void pulse_reading_free(struct pulse_reading *reading)
{
    VECTOR_FREE(&reading->devices);
    VECTOR_FREE(&reading->kernels);
    histogram_free(&reading->steps);
    *reading = (struct pulse_reading){0};
}
