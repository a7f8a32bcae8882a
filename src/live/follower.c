#include "live/follower.h"

#include "analysis/busy.h"
#include "analysis/memory_use.h"
#include "analysis/steps/steps.h"
#include "analysis/work_stats.h"
#include "base/clock.h"

enum { BATCHES_AT_A_TIME = 8 };

struct follower {
    struct timeline *timeline;
    struct analysis *analysis;
    struct busy *busy;
    struct work_stats *work;
    struct memory_use *memory;
    struct steps *steps;
};

struct follower *follower_open(const char *const *paths, size_t path_count, int64_t from_ns,
                               bool redact, struct error *error)
{
    struct timeline_options options = {
        .from_ns = from_ns, .follow = true, .endless = true, .redact = redact};
    struct timeline *timeline = timeline_open(paths, path_count, &options, error);
    if (!timeline)
        return NULL;
    struct follower *follower = NEW(struct follower);
    follower->timeline = timeline;
    follower->analysis = analysis_open(timeline, NULL);
    follower->busy = analysis_require(follower->analysis, &busy_fold);
    follower->work = analysis_require(follower->analysis, &work_stats_fold);
    follower->memory = analysis_require(follower->analysis, &memory_use_fold);
    follower->steps = analysis_require(follower->analysis, &steps_fold);
    return follower;
}

void follower_close(struct follower *follower)
{
    if (!follower)
        return;
    analysis_close(follower->analysis);
    timeline_close(follower->timeline);
    free(follower);
}

enum follower_state follower_advance(struct follower *follower)
{
    for (int count = 0; count < BATCHES_AT_A_TIME; count++) {
        const struct batch *batch;
        enum timeline_step step = analysis_read(follower->analysis, &batch);
        if (step != TIMELINE_BATCH)
            return step == TIMELINE_WAIT ? FOLLOWER_CURRENT : FOLLOWER_ENDED;
    }
    analysis_wait(follower->analysis);
    return FOLLOWER_BEHIND;
}

struct timeline *follower_timeline(const struct follower *follower)
{
    return follower->timeline;
}

static struct kernel_totals kernel_of(const struct work_stats *stats,
                                      const struct named_work *named)
{
    struct kernel_totals kernel = {named->name, NULL, (int64_t)named->autotuning_count,
                                   named->autotuning_ns};
    int64_t line_ns = -1;
    for (size_t i = 0; i < named->variants.count; i++) {
        const struct work_sums *sums = &named->variants.items[i]->sums;
        struct line_time line = work_stats_find_line(stats, sums);
        kernel.count += (int64_t)sums->count;
        kernel.total_ns = sum_bounded(kernel.total_ns, sums->durations.total);
        if (line.shown && line.total_ns > line_ns) {
            line_ns = line.total_ns;
            kernel.line = line.shown;
        }
    }
    return kernel;
}

void follower_read(struct follower *follower, struct run_totals *reading)
{
    reading->time_ns = clock_read_ns(CLOCK_REALTIME) - timeline_origin_unix_ns(follower->timeline);
    int64_t since_ns = timeline_in_flight_since_ns(follower->timeline);
    reading->in_flight_ns = since_ns < reading->time_ns ? reading->time_ns - since_ns : 0;
    const struct name *sample =
        property_find(timeline_input(follower->timeline, 0)->properties, "sample");
    reading->sample = sample ? strtod(sample->text, NULL) : 1;
    reading->health = *timeline_health(follower->timeline);
    VECTOR_EACH (use, &follower->busy->by_device)
        VECTOR_PUSH(&reading->devices,
                    (struct device_totals){use->device, (int64_t)use->operations, use->busy_ns,
                                           use->first_ns, use->busy_until_ns, use->unrecorded_ns});
    VECTOR_EACH (space, &follower->memory->spaces) {
        if (!*space || !(*space)->device)
            continue;
        struct device_totals *device = VECTOR_AT(&reading->devices, (*space)->device->index);
        device->device = (*space)->device;
        device->memory_bytes = (*space)->bytes;
        device->peak_bytes = (*space)->peak_bytes;
    }
    VECTOR_EACH (named, &follower->work->names)
        if ((*named)->kind != OPERATION_SUBMIT && (*named)->kind != OPERATION_ZONE)
            VECTOR_PUSH(&reading->kernels, kernel_of(follower->work, *named));
    steps_so_far(follower->steps, &reading->steps);
}

void run_totals_free(struct run_totals *reading)
{
    VECTOR_FREE(&reading->devices);
    VECTOR_FREE(&reading->kernels);
    histogram_free(&reading->steps);
    *reading = (struct run_totals){0};
}
