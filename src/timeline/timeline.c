#include "timeline/timeline.h"

#include "timeline/batcher.h"
#include "timeline/failure.h"

#include <string.h>

struct timeline {
    struct batcher batcher;
    const struct job *job;
    struct job *own_job;
    struct workers *workers;
    bool has_begun, has_ended;
    struct page_list holds, releases; /* of calls' pages, until the batcher is idle */
};

static void settle_holds(struct timeline *timeline)
{
    struct stage *stage = &timeline->batcher.stage;
    VECTOR_EACH (page, &timeline->holds)
        (*page)->holders++;
    VECTOR_EACH (page, &timeline->releases)
        pages_release(&stage->pages, &stage->instances, *page);
    timeline->holds.count = timeline->releases.count = 0;
}

enum timeline_step timeline_read(struct timeline *timeline, const struct batch **batch)
{
    struct batcher *batcher = &timeline->batcher;
    *batch = NULL;
    if (timeline->has_ended)
        return TIMELINE_END;
    if (timeline->has_begun)
        task_wait(timeline->workers, &batcher->task);
    else
        batcher->task.run(&batcher->task);
    timeline->has_begun = true;
    settle_holds(timeline);
    *batch = batcher_hand_over(batcher);
    if (!(timeline->has_ended = batcher->has_ended))
        task_start(timeline->workers, &batcher->task);
    return *batch ? TIMELINE_BATCH : TIMELINE_WAIT;
}

void timeline_read_apart(struct timeline *timeline)
{
    assert(!timeline->has_begun);
    timeline->batcher.is_apart = !timeline->batcher.options.follow;
}

size_t timeline_part_count(const struct timeline *timeline)
{
    return timeline->batcher.is_apart ? timeline->batcher.parts.ends.count : 1;
}

struct workers *timeline_workers(const struct timeline *timeline)
{
    return timeline->workers;
}

static int64_t earliest_origin(const struct feed *feeds, size_t count)
{
    int64_t origin_ns = 0;
    for (const struct feed *feed = feeds; feed < feeds + count; feed++)
        if (source_is_placed(feed->source) &&
            (!origin_ns || feed->source->origin_unix_ns < origin_ns))
            origin_ns = feed->source->origin_unix_ns;
    return origin_ns;
}

static void note(struct timeline *timeline, enum note_level level, char *text)
{
    if (text)
        stage_note(&timeline->batcher.stage, level,
                   catalog_name(&timeline->batcher.stage.catalog, text, strlen(text)));
    free(text);
}

static void note_job(struct timeline *timeline, const struct job *job)
{
    const struct omissions *omissions = &job->inputs.omissions;
    for (enum omission_reason reason = 0; reason < OMISSION_REASON_COUNT; reason++) {
        enum note_level level;
        char *text = omissions_note(omissions, reason, &level);
        note(timeline, level, text);
    }
    if (omissions->lost)
        stage_count(&timeline->batcher.stage, "files that could not be read", omissions->lost,
                    true);
    if (job->clocks_unrelated)
        note(timeline, NOTE_WARNING,
             text_copy("A trace's times count from its host's boot, so its place in time beside "
                       "the other inputs is not known."));
    if (job->stray)
        note(timeline, NOTE_WARNING,
             text_format("%s seems to be from an earlier run. It was named, so it is added in.",
                         job->stray));
}

/* The sources that are open in the timeline's own job become its feeds'. */
static bool open_feeds(struct timeline *timeline, struct error *error)
{
    struct batcher *batcher = &timeline->batcher;
    const struct inputs *inputs = &timeline->job->inputs;
    batcher->feeds = memory_zeroed(inputs->list.count, sizeof *batcher->feeds);
    for (size_t i = 0; i < inputs->list.count; i++) {
        struct input *input = &inputs->list.items[i];
        struct feed *feed = &batcher->feeds[batcher->feed_count++];
        if (timeline->own_job) {
            feed->source = input->source;
            input->source = NULL;
        } else if ((feed->source =
                        input_file_open(&input->file, batcher->options.follow, NULL, error))) {
            inputs_spare_descriptor(inputs, feed->source);
        } else {
            return false;
        }
        feed->shown = *feed->source;
        feed->public = (struct timeline_input){
            input->file.path, feed->source->origin_unix_ns, .clock = timeline->job->clocks[i],
            .shown_path = batcher->stage.catalog.redacts ? "" : input->file.path};
        source_uuid_text(feed->source, feed->public.uuid);
    }
    return true;
}

static struct timeline *new_timeline(const struct timeline_options *options, struct error *error)
{
    options = options ? options : &(struct timeline_options){0};
    struct timeline *timeline = NEW(struct timeline);
    struct batcher *batcher = &timeline->batcher;
    /* A follower wants each batch made when it asks, so that it is fresh. */
    timeline->workers = workers_open(options->follow ? 1 : options->jobs);
    batcher->slice.from_ns = options->from_ns ? options->from_ns : INT64_MIN;
    batcher->slice.to_ns = options->to_ns ? options->to_ns : INT64_MAX;
    batcher->options = (struct feed_options){
        .from_ns = batcher->slice.from_ns, .follow = options->follow, .workers = timeline->workers};
    batcher->stage.catalog.endless = options->endless;
    batcher->stage.catalog.redacts = options->redact;
    if (!options->match || (batcher->slice.matcher = matcher_open(options->match, error)))
        return timeline;
    timeline_close(timeline);
    return NULL;
}

static struct timeline *start(struct timeline *timeline, const struct job *job, struct error *error)
{
    struct batcher *batcher = &timeline->batcher;
    if (!(timeline->job = job) || !open_feeds(timeline, error)) {
        timeline_close(timeline);
        return NULL;
    }
    batcher->options.origin_unix_ns = earliest_origin(batcher->feeds, batcher->feed_count);
    batcher_open(batcher, job);
    note_job(timeline, job);
    changes_apply(&batcher->stage);
    return timeline;
}

struct timeline *timeline_open(const char *const *paths, size_t path_count,
                               const struct timeline_options *options, struct error *error)
{
    struct timeline *timeline = new_timeline(options, error);
    if (!timeline)
        return NULL;
    timeline->own_job =
        job_open(paths, path_count, timeline->batcher.options.follow, timeline->workers, error);
    return start(timeline, timeline->own_job, error);
}

struct timeline *timeline_open_job(const struct job *job, const struct timeline_options *options,
                                   struct error *error)
{
    struct timeline *timeline = new_timeline(options, error);
    return timeline ? start(timeline, job, error) : NULL;
}

const struct job *timeline_job(const struct timeline *timeline)
{
    return timeline->job;
}

struct job *timeline_close_keeping_job(struct timeline *timeline)
{
    struct job *job = timeline->own_job;
    timeline->own_job = NULL;
    timeline_close(timeline);
    return job;
}

void timeline_close(struct timeline *timeline)
{
    task_cancel(timeline->workers, &timeline->batcher.task);
    batcher_close(&timeline->batcher);
    workers_close(timeline->workers);
    job_close(timeline->own_job);
    VECTOR_FREE(&timeline->holds);
    VECTOR_FREE(&timeline->releases);
    free(timeline);
}

void timeline_stop_following(struct timeline *timeline)
{
    timeline->batcher.options.follow = false;
}

int64_t timeline_origin_unix_ns(const struct timeline *timeline)
{
    return timeline->batcher.options.origin_unix_ns;
}

double timeline_progress(const struct timeline *timeline)
{
    double read_bytes = 0, total_bytes = 0;
    for (size_t i = 0; i < timeline->batcher.feed_count; i++) {
        read_bytes += (double)timeline->batcher.feeds[i].shown.read_bytes;
        total_bytes += (double)timeline->batcher.feeds[i].shown.total_bytes;
    }
    return read_bytes < total_bytes ? read_bytes / total_bytes : 1;
}

const struct health *timeline_health(struct timeline *timeline)
{
    struct health *health = &timeline->batcher.stage.health;
    bool broken = false;
    health->damaged_bytes = health->torn_bytes = 0;
    health->closed = true;
    health->growing = false;
    *health->failure = 0;
    for (size_t i = 0; i < timeline->batcher.feed_count; i++) {
        const struct record_source *source = &timeline->batcher.feeds[i].shown;
        health->damaged_bytes += source->damaged_bytes;
        health->torn_bytes += source->torn_bytes;
        health->closed &= source->closed;
        health->growing |= source->growing;
        broken |= source->breaks != 0;
        if (!*health->failure)
            failure_describe(timeline->batcher.feeds[i].public.properties, health->failure,
                             sizeof health->failure);
    }
    health->clean = health->closed && !broken && !health->damaged_bytes && !health->torn_bytes &&
                    !health->dropped;
    health->ranks = roll_call_take(timeline, slice_is_bounded(&timeline->batcher.slice));
    return health;
}

int64_t timeline_in_flight_since_ns(const struct timeline *timeline)
{
    int64_t since_ns = INT64_MAX;
    assert(!timeline->workers);
    for (size_t i = 0; i < timeline->batcher.feed_count; i++) {
        const struct join *join = timeline->batcher.feeds[i].join;
        if (!join)
            continue;
        const struct list *lists[] = {&join->tracker.overdue, &join->tracker.awaited};
        for (size_t list = 0; list < COUNT_OF(lists); list++)
            LIST_EACH (struct open_call, launch, lists[list])
                if (launch_is_unfinished(launch))
                    since_ns = LESSER(since_ns, launch->start_ns);
    }
    return since_ns;
}

size_t timeline_input_count(const struct timeline *timeline)
{
    return timeline->batcher.feed_count;
}

const struct timeline_input *timeline_input(const struct timeline *timeline, size_t position)
{
    return &timeline->batcher.feeds[position].public;
}

const struct name *timeline_property(const struct timeline *timeline, const char *key)
{
    const struct name *value = NULL;
    for (size_t i = 0; i < timeline->batcher.feed_count && !value; i++)
        value = property_find(timeline->batcher.feeds[i].public.properties, key);
    return value;
}

const struct name *timeline_property_for(const struct timeline *timeline,
                                         const struct process *process, const char *key)
{
    /* In a merged tape, a process has the facts in which its recording differed. */
    const struct name *value = property_find(process->properties, key);
    if (!value)
        value = property_find(timeline->batcher.feeds[process->tape].public.properties, key);
    return value && value->length ? value : NULL;
}

uint32_t timeline_recording(const struct timeline *timeline, uint32_t input, uint32_t recording)
{
    return input + (uint32_t)timeline->batcher.feed_count * recording;
}

size_t timeline_recording_count(const struct timeline *timeline)
{
    size_t count = 0;
    for (size_t i = 0; i < timeline->batcher.feed_count; i++) {
        const struct name *merged =
            property_find(timeline->batcher.feeds[i].public.properties, "recordings");
        count += merged ? GREATER((uint32_t)strtoul(merged->text, NULL, 10), 1) : 1;
    }
    return count;
}

uint32_t timeline_count(const struct timeline *timeline, enum field_type type)
{
    return (uint32_t)timeline->batcher.stage.catalog.shown[type].count;
}

static const void *thing_at(const struct timeline *timeline, enum field_type type, uint32_t index)
{
    return index && index <= timeline_count(timeline, type)
               ? timeline->batcher.stage.catalog.shown[type].items[index - 1]
               : NULL;
}

const struct name *timeline_name(const struct timeline *timeline, uint32_t index)
{
    const struct name *name = thing_at(timeline, FIELD_NAME, index);
    return name ? name : &empty_name;
}

#define LOOK_UP(thing, type)                                                                       \
    const struct thing *timeline_##thing(const struct timeline *timeline, uint32_t index)          \
    {                                                                                              \
        return thing_at(timeline, type, index);                                                    \
    }
LOOK_UP(frame, FIELD_FRAME)
LOOK_UP(stack, FIELD_STACK)
LOOK_UP(process, FIELD_PROCESS)
LOOK_UP(thread, FIELD_THREAD)
LOOK_UP(device, FIELD_DEVICE)
LOOK_UP(queue, FIELD_QUEUE)
LOOK_UP(work, FIELD_WORK)

void timeline_hold_call(struct timeline *timeline, const struct call *call)
{
    if (call)
        VECTOR_PUSH(&timeline->holds, page_of(call));
}

void timeline_release_call(struct timeline *timeline, const struct call *call)
{
    if (call)
        VECTOR_PUSH(&timeline->releases, page_of(call));
}
