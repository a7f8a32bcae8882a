#include "timeline/timeline.h"

#include "timeline/failure.h"
#include "timeline/inputs.h"
#include "timeline/job/job.h"
#include "timeline/joiner.h"
#include "timeline/match.h"
#include "timeline/read_ahead.h"
#include "timeline/totals.h"

#include <string.h>

/* Past a limit on waiting events the oldest go on, even if something earlier may yet come. It grows
 * with the processes, since the collector writes all that one has buffered before the next. */
enum { WAITING_FOR_ONE = 1 << 20, WAITING_FOR_EACH = 1 << 16, MAX_WAITING = 1 << 24 };
enum { RECORDS_AT_A_TIME = 1024 };

#define LIVE_PATIENCE_NS (2 * SECOND_NS)
/* A device's time may be a little ahead of the host's when it is reported. */
#define SEEK_MARGIN_NS (50 * MILLISECOND_NS)

struct feed {
    struct timeline_input public;
    struct record_source *source;
    struct bindings bindings;
    struct joiner joiner;
    int64_t horizon_ns; /* INT64_MAX once it has ended */
    struct ordered place;
    struct lane lane;
};

struct timeline {
    struct stage stage;
    const struct job *job;
    struct job *own_job;
    struct input *inputs; /* the job's, but with sources of our own */
    struct read_ahead *read_ahead;
    struct feed *feeds;
    size_t feed_count;
    int64_t origin_unix_ns, from_ns, to_ns;
    struct matcher *matcher;
    struct running_totals totals;
    bool follow;

    struct order lagging;  /* the feeds by their horizons */
    struct feed *hindmost; /* not among those: its horizon is the timeline's */
    int64_t given_ns;
    uint64_t operation_count;
    struct staged *given;
    /* Beginnings from before the slice, until it is known which scopes reach into it. */
    VECTOR(struct staged *) withheld;
    size_t withheld_given;
};

static void end_feed(struct timeline *timeline, struct feed *feed, bool cut)
{
    struct record_source *source = feed->source;
    if (cut && source->stop)
        source->stop(source);
    joiner_finish(&feed->joiner, cut);
    if (source->breaks)
        stage_count(&timeline->stage, "places where blocks are missing", source->breaks, false);
    feed->horizon_ns = INT64_MAX;
}

/* Reads on until the feed's horizon may have moved. False if it has nothing for now. */
static bool read_feed(struct timeline *timeline, struct feed *feed)
{
    struct joiner *joiner = &feed->joiner;
    for (int count = 0; count < RECORDS_AT_A_TIME; count++) {
        struct source_record next;
        enum source_step step = feed->source->next(feed->source, &next);
        if (UNLIKELY(step == SOURCE_WAIT || step == SOURCE_END)) {
            if (step == SOURCE_WAIT && timeline->follow)
                return count;
            end_feed(timeline, feed, false);
            return true;
        }
        if (UNLIKELY(record_is_definition(next.record->kind))) {
            joiner_define(joiner, next.record);
            continue;
        }
        joiner->restating = step == SOURCE_RESTATED;
        joiner_take(joiner, next.thread, next.record);
        if (UNLIKELY(next.record->kind == RECORD_drained))
            break;
    }
    feed->horizon_ns = joiner_horizon_ns(joiner);
    if (feed->horizon_ns >= timeline->to_ns)
        end_feed(timeline, feed, true);
    return true;
}

static void line_up(struct timeline *timeline, struct feed *feed)
{
    order_add(&timeline->lagging, &feed->lane, &feed->place, feed->horizon_ns);
}

static void find_hindmost(struct timeline *timeline)
{
    line_up(timeline, timeline->hindmost);
    timeline->hindmost = CONTAINER_OF(order_take(&timeline->lagging), struct feed, place);
}

static bool too_many_wait(const struct timeline *timeline)
{
    size_t count = timeline->stage.order.count;
    if (LIKELY(count <= WAITING_FOR_ONE))
        return false;
    size_t processes = timeline_count(timeline, FIELD_PROCESS);
    return count > LESSER(WAITING_FOR_ONE + processes * WAITING_FOR_EACH, MAX_WAITING);
}

/* Reads until the first waiting event is sure to be the next. */
static enum timeline_step fill(struct timeline *timeline)
{
    for (const struct order *order = &timeline->stage.order;;) {
        const struct ordered *first = order_first(order);
        int64_t horizon_ns = timeline->hindmost->horizon_ns;
        if (first && (first->time_ns < horizon_ns || too_many_wait(timeline)))
            return TIMELINE_EVENT;
        if (horizon_ns == INT64_MAX)
            return TIMELINE_END;
        if (!read_feed(timeline, timeline->hindmost))
            return TIMELINE_WAIT;
        find_hindmost(timeline);
    }
}

static bool is_in_slice(const struct timeline *timeline, int64_t time_ns)
{
    return time_ns >= timeline->from_ns && time_ns < timeline->to_ns;
}

static void forget_withheld(struct timeline *timeline, const struct scope *scope)
{
    struct staged **items = timeline->withheld.items;
    for (size_t i = timeline->withheld.count; i > timeline->withheld_given; i--) {
        if (items[i - 1]->subject == scope) {
            stage_release(&timeline->stage, items[i - 1]);
            memmove(items + i - 1, items + i, (timeline->withheld.count-- - i) * sizeof *items);
            return;
        }
    }
}

/* Whether to hand an event on. If not, it has been withheld or released. */
static bool select_event(struct timeline *timeline, struct staged *staged)
{
    int64_t time_ns = staged->place.time_ns;
    const struct call *call = staged->subject;
    bool wanted = is_in_slice(timeline, time_ns);
    switch (staged->kind) {
    case EVENT_SCOPE_BEGIN:
        INSTANCE(scope, staged->subject)->withheld = !wanted;
        if (time_ns < timeline->from_ns) {
            VECTOR_PUSH(&timeline->withheld, staged);
            return false;
        }
        break;
    case EVENT_SCOPE_END:
        wanted = !INSTANCE(scope, staged->subject)->withheld;
        if (!wanted)
            forget_withheld(timeline, staged->subject);
        break;
    case EVENT_CALL:
        wanted = time_ns >= timeline->from_ns && call->start_ns < timeline->to_ns;
        break;
    case EVENT_UNFINISHED:
        wanted = is_in_slice(timeline, call->start_ns);
        break;
    case EVENT_OPERATION:
        wanted =
            wanted && (!timeline->matcher || matcher_keeps(timeline->matcher, staged->subject));
        break;
    case EVENT_MOMENT:
        break;
    }
    if (!wanted)
        stage_release(&timeline->stage, staged);
    return wanted;
}

static void count_operation(struct timeline *timeline, struct operation *operation)
{
    for (struct operation *outer = operation; outer && !outer->id;
         outer = (struct operation *)outer->parent)
        outer->id = ++timeline->operation_count;
    if (!(operation->flags & OPERATION_INVALID) && operation->start_ns < timeline->given_ns)
        operation->flags |= OPERATION_LATE;

    struct health *health = &timeline->stage.health;
    uint32_t flags = operation->flags;
    health->operations++;
    health->unlinked += !operation->launch;
    if (!flags)
        return;
    health->invalid += (flags & OPERATION_INVALID) != 0;
    health->early += (flags & OPERATION_EARLY) != 0;
    health->late += (flags & OPERATION_LATE) != 0;
    health->estimated += (flags & OPERATION_ESTIMATED) != 0;
    health->untimed += (flags & OPERATION_UNTIMED) != 0;
    health->serialised += (flags & OPERATION_SERIALISED) != 0;
    health->repaired += (flags & OPERATION_REPAIRED) != 0;
}

static void give(struct timeline *timeline, struct staged *staged, struct event *event)
{
    *event = (struct event){.kind = staged->kind};
    if (staged->kind == EVENT_OPERATION) {
        const struct operation *operation = event->operation = staged->subject;
        count_operation(timeline, (struct operation *)operation);
        event->call = operation->launch;
        event->scope = operation->scope;
        event->thread = operation->launch ? operation->launch->thread : NULL;
        event->process = operation->queue->process;
    } else if (staged->kind == EVENT_CALL || staged->kind == EVENT_UNFINISHED) {
        const struct call *call = event->call = staged->subject;
        event->scope = call->scope;
        event->thread = call->thread;
        timeline->stage.health.launches += staged->kind == EVENT_CALL && call->launch_id;
        timeline->stage.health.unfinished += staged->kind == EVENT_UNFINISHED;
    } else if (staged->kind == EVENT_MOMENT) {
        const struct moment *moment = staged->subject;
        event->record = (const struct record *)moment->record;
        event->scope = moment->scope;
        event->thread = moment->thread;
        event->input = moment->input;
        if (UNLIKELY(event->record->kind == RECORD_total))
            running_totals_add(&timeline->totals, timeline->feeds[moment->input].public.uuid,
                               (struct total_record *)moment->record);
    } else {
        event->scope = staged->subject;
        event->thread = event->scope->thread;
    }
    if (event->thread)
        event->process = event->thread->process;
    event->time_ns = timeline->given_ns = GREATER(timeline->given_ns, staged->place.time_ns);
    timeline->given = staged;
}

enum timeline_step timeline_next(struct timeline *timeline, struct event *event)
{
    struct stage *stage = &timeline->stage;
    stage_release(stage, timeline->given);
    timeline->given = NULL;
    for (;;) {
        enum timeline_step step = fill(timeline);
        if (step != TIMELINE_EVENT)
            return step;
        struct staged *staged;
        if (UNLIKELY(timeline->withheld_given < timeline->withheld.count) &&
            order_first(&stage->order)->time_ns >= timeline->from_ns) {
            staged = timeline->withheld.items[timeline->withheld_given++];
            INSTANCE(scope, staged->subject)->withheld = false;
        } else if (!select_event(timeline, staged = stage_take(stage))) {
            continue;
        }
        give(timeline, staged, event);
        return TIMELINE_EVENT;
    }
}

/* A tape that was cut within its first block does not say when it began. */
static bool is_placed(const struct record_source *source)
{
    return source->origin_unix_ns != 0;
}

static int64_t earliest_origin(const struct input *inputs, size_t count)
{
    int64_t origin_ns = 0;
    for (const struct input *input = inputs; input < inputs + count; input++)
        if (is_placed(input->source) && (!origin_ns || input->source->origin_unix_ns < origin_ns))
            origin_ns = input->source->origin_unix_ns;
    return origin_ns;
}

static void open_feed(struct timeline *timeline, size_t position, struct input_clock clock)
{
    struct feed *feed = &timeline->feeds[position];
    struct record_source *source = feed->source = timeline->inputs[position].source;
    feed->public = (struct timeline_input){timeline->inputs[position].file.path,
                                           source->origin_unix_ns, .clock = clock};
    feed->public.shown_path = timeline->stage.catalog.redacts ? "" : feed->public.path;
    source_uuid_text(source, feed->public.uuid);
    feed->bindings = (struct bindings){&timeline->stage.catalog, (uint32_t)position};
    feed->horizon_ns = INT64_MIN;
    if (position)
        line_up(timeline, feed);

    struct joiner *joiner = &feed->joiner;
    joiner_init(joiner, &timeline->stage.instances);
    joiner->stage = &timeline->stage;
    joiner->bindings = &feed->bindings;
    joiner->tape_properties = &feed->public.properties;
    int64_t later_ns = is_placed(source) ? source->origin_unix_ns - timeline->origin_unix_ns : 0;
    joiner->shift_ns = clock.offset_ns + LESSER(later_ns, INT64_MAX / 4);
    joiner->drift = clock.drift;
    joiner->trusts_watermarks = !timeline->follow;
    if (timeline->follow)
        joiner->patience_ns = LIVE_PATIENCE_NS;
    if (timeline->from_ns != INT64_MIN && source->seek)
        source->seek(source,
                     (int64_t)((double)(timeline->from_ns - joiner->shift_ns) / (1 + clock.drift)) -
                         SEEK_MARGIN_NS);
}

static void note(struct timeline *timeline, enum note_level level, char *text)
{
    if (text)
        stage_note(&timeline->stage, level,
                   catalog_name(&timeline->stage.catalog, text, strlen(text)));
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
        stage_count(&timeline->stage, "files that could not be read", omissions->lost, true);
    if (job->clocks_unrelated)
        note(timeline, NOTE_WARNING,
             text_copy("A trace's times count from its host's boot, so its place in time beside "
                       "the other inputs is not known."));
    if (job->stray)
        note(timeline, NOTE_WARNING,
             text_format("%s seems to be from an earlier run. It was named, so it is added in.",
                         job->stray));
}

/* With `take`, the sources that are open in the job become the timeline's. */
static bool open_sources(struct timeline *timeline, bool take, struct error *error)
{
    const struct inputs *inputs = &timeline->job->inputs;
    timeline->inputs = memory_zeroed(inputs->list.count, sizeof *timeline->inputs);
    for (size_t i = 0; i < inputs->list.count; i++) {
        struct input *input = &timeline->inputs[i];
        *input = inputs->list.items[i];
        if (take)
            inputs->list.items[i].source = NULL;
        else if (!(input->source = input_file_open(&input->file, timeline->follow, NULL, error)))
            return false;
    }
    return true;
}

static struct timeline *new_timeline(const struct timeline_options *options, struct error *error)
{
    options = options ? options : &(struct timeline_options){0};
    struct timeline *timeline = NEW(struct timeline);
    timeline->from_ns = options->from_ns ? options->from_ns : INT64_MIN;
    timeline->to_ns = options->to_ns ? options->to_ns : INT64_MAX;
    timeline->follow = options->follow;
    timeline->stage.catalog.endless = options->endless;
    timeline->stage.catalog.redacts = options->redact;
    timeline->given_ns = INT64_MIN;
    if (!options->match || (timeline->matcher = matcher_open(options->match, error)))
        return timeline;
    timeline_close(timeline);
    return NULL;
}

static struct timeline *start(struct timeline *timeline, const struct job *job, struct error *error)
{
    if (!(timeline->job = job) || !open_sources(timeline, job == timeline->own_job, error)) {
        timeline_close(timeline);
        return NULL;
    }
    size_t count = job->inputs.list.count;
    if (count > 1 && !timeline->follow)
        timeline->read_ahead = read_ahead_open(timeline->inputs, count);
    timeline->origin_unix_ns = earliest_origin(timeline->inputs, count);
    timeline->hindmost = timeline->feeds = memory_zeroed(count, sizeof *timeline->feeds);
    timeline->feed_count = count;
    for (size_t i = 0; i < count; i++)
        open_feed(timeline, i, job->clocks[i]);
    note_job(timeline, job);
    return timeline;
}

struct timeline *timeline_open(const char *const *paths, size_t path_count,
                               const struct timeline_options *options, struct error *error)
{
    struct timeline *timeline = new_timeline(options, error);
    if (!timeline)
        return NULL;
    timeline->own_job = job_open(paths, path_count, timeline->follow, error);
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
    stage_release(&timeline->stage, timeline->given);
    for (size_t i = 0; i < timeline->feed_count; i++) {
        joiner_finish(&timeline->feeds[i].joiner, true);
        VECTOR_FREE(&timeline->feeds[i].bindings.by_id);
    }
    stage_free(&timeline->stage);
    for (size_t i = 0; timeline->inputs && i < timeline->job->inputs.list.count; i++)
        if (timeline->inputs[i].source)
            timeline->inputs[i].source->close(timeline->inputs[i].source);
    free(timeline->inputs);
    read_ahead_close(timeline->read_ahead);
    job_close(timeline->own_job);
    matcher_close(timeline->matcher);
    running_totals_free(&timeline->totals);
    VECTOR_FREE(&timeline->withheld);
    VECTOR_FREE(&timeline->lagging.heap);
    free(timeline->feeds);
    free(timeline);
}

void timeline_stop_following(struct timeline *timeline)
{
    timeline->follow = false;
}

int64_t timeline_origin_unix_ns(const struct timeline *timeline)
{
    return timeline->origin_unix_ns;
}

double timeline_progress(const struct timeline *timeline)
{
    double read_bytes = 0, total_bytes = 0;
    for (size_t i = 0; i < timeline->feed_count; i++) {
        read_bytes += (double)timeline->feeds[i].source->read_bytes;
        total_bytes += (double)timeline->feeds[i].source->total_bytes;
    }
    return read_bytes < total_bytes ? read_bytes / total_bytes : 1;
}

const struct health *timeline_health(struct timeline *timeline)
{
    struct health *health = &timeline->stage.health;
    bool broken = false;
    health->damaged_bytes = health->torn_bytes = 0;
    health->closed = true;
    health->growing = false;
    *health->failure = 0;
    for (size_t i = 0; i < timeline->feed_count; i++) {
        const struct record_source *source = timeline->feeds[i].source;
        health->damaged_bytes += source->damaged_bytes;
        health->torn_bytes += source->torn_bytes;
        health->closed &= source->closed;
        health->growing |= source->growing;
        broken |= source->breaks != 0;
        if (!*health->failure)
            failure_describe(timeline->feeds[i].public.properties, health->failure,
                             sizeof health->failure);
    }
    health->clean = health->closed && !broken && !health->damaged_bytes && !health->torn_bytes &&
                    !health->dropped;
    health->ranks =
        roll_call_take(timeline, timeline->from_ns != INT64_MIN || timeline->to_ns != INT64_MAX);
    return health;
}

int64_t timeline_in_flight_since_ns(const struct timeline *timeline)
{
    int64_t since_ns = INT64_MAX;
    for (size_t i = 0; i < timeline->feed_count; i++) {
        const struct joiner *joiner = &timeline->feeds[i].joiner;
        const struct list *lists[] = {&joiner->overdue, &joiner->awaited};
        for (size_t list = 0; list < COUNT_OF(lists); list++)
            LIST_EACH (struct call_instance, launch, lists[list])
                if (launch_is_unfinished(launch))
                    since_ns = LESSER(since_ns, launch->call.start_ns);
    }
    return since_ns;
}

size_t timeline_input_count(const struct timeline *timeline)
{
    return timeline->feed_count;
}

const struct timeline_input *timeline_input(const struct timeline *timeline, size_t position)
{
    return &timeline->feeds[position].public;
}

const struct name *timeline_property(const struct timeline *timeline, const char *key)
{
    const struct name *value = NULL;
    for (size_t i = 0; i < timeline->feed_count && !value; i++)
        value = property_find(timeline->feeds[i].public.properties, key);
    return value;
}

const struct name *timeline_property_for(const struct timeline *timeline,
                                         const struct process *process, const char *key)
{
    /* In a merged tape, a process has the facts in which its recording differed. */
    const struct name *value = property_find(process->properties, key);
    if (!value)
        value = property_find(timeline->feeds[process->tape].public.properties, key);
    return value && value->length ? value : NULL;
}

uint32_t timeline_recording(const struct timeline *timeline, uint32_t input, uint32_t recording)
{
    return input + (uint32_t)timeline->feed_count * recording;
}

size_t timeline_recording_count(const struct timeline *timeline)
{
    size_t count = 0;
    for (size_t i = 0; i < timeline->feed_count; i++) {
        const struct name *merged =
            property_find(timeline->feeds[i].public.properties, "recordings");
        count += merged ? GREATER((uint32_t)strtoul(merged->text, NULL, 10), 1) : 1;
    }
    return count;
}

uint32_t timeline_count(const struct timeline *timeline, enum field_type type)
{
    return (uint32_t)timeline->stage.catalog.by_index[type].count;
}

const struct name *timeline_name(const struct timeline *timeline, uint32_t index)
{
    const struct name *name = catalog_at(&timeline->stage.catalog, FIELD_NAME, index);
    return name ? name : &empty_name;
}

#define LOOK_UP(thing, type)                                                                       \
    const struct thing *timeline_##thing(const struct timeline *timeline, uint32_t index)          \
    {                                                                                              \
        return catalog_at(&timeline->stage.catalog, type, index);                                  \
    }
LOOK_UP(frame, FIELD_FRAME)
LOOK_UP(stack, FIELD_STACK)
LOOK_UP(process, FIELD_PROCESS)
LOOK_UP(thread, FIELD_THREAD)
LOOK_UP(device, FIELD_DEVICE)
LOOK_UP(queue, FIELD_QUEUE)
LOOK_UP(work, FIELD_WORK)

void timeline_hold_call(const struct call *call)
{
    if (call)
        INSTANCE(call, call)->holders++;
}

void timeline_release_call(struct timeline *timeline, const struct call *call)
{
    call_release(&timeline->stage.instances, call);
}
