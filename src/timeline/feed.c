#include "timeline/feed.h"

#include <string.h>

enum { BYTES_AT_A_TIME = 64 << 10 };

#define LIVE_PATIENCE_NS (2 * SECOND_NS)
/* A device's time may be a little ahead of the host's when it is reported. */
#define SEEK_MARGIN_NS (50 * MILLISECOND_NS)

static void prepare(struct record_source *source, const struct feed *feed,
                    const struct feed_options *options)
{
    if (options->from_ns != INT64_MIN && source->seek)
        source->seek(source,
                     (int64_t)((double)(options->from_ns - feed->join->tracker.scale.shift_ns) /
                               (1 + feed->public.clock.drift)) -
                         SEEK_MARGIN_NS);
    if (source->read_ahead)
        source->read_ahead(source, options->workers, options->blocks_ahead);
}

static void take_afterword(struct feed *feed, struct stage *stage)
{
    char *text = feed->source->afterword ? feed->source->afterword(feed->source) : NULL;
    for (char *rest = text, *value; (value = strsep(&rest, "\n")) && rest;) {
        const char *key = strsep(&value, "=");
        if (value)
            stage_change(
                stage,
                (struct change){CHANGE_PROPERTY,
                                .property = {&feed->public.properties,
                                             catalog_name(&stage->catalog, key, strlen(key)),
                                             catalog_name(&stage->catalog, value, strlen(value))}});
    }
    free(text);
}

void feed_begin(struct feed *feed, uint32_t input, struct stage *stage,
                const struct feed_options *options)
{
    struct record_source *source = feed->source;
    const struct input_clock *clock = &feed->public.clock;
    feed->join = NEW(struct join);
    feed->horizon_ns = INT64_MIN;
    join_init(feed->join, stage, input, &feed->public.properties);

    struct tracker *tracker = &feed->join->tracker;
    int64_t later_ns =
        source_is_placed(source) ? source->origin_unix_ns - options->origin_unix_ns : 0;
    tracker->scale = (struct time_scale){clock->offset_ns + LESSER(later_ns, INT64_MAX / 4),
                                         clock->drift, clock->drift != 0};
    feed->join->takes_short_cuts = !options->follow; /* a follower asks the tracker what is open */
    tracker->trusts_watermarks = !options->follow;
    if (options->follow)
        tracker->patience_ns = LIVE_PATIENCE_NS;
    take_afterword(feed, stage);
    prepare(source, feed, options);
}

void feed_introduce(struct feed *feed, struct input_file *file, const struct feed_options *options)
{
    struct record_source *source = input_file_open(file, false, NULL, &(struct error){0});
    if (!source)
        return;
    if (source->skim)
        source->skim(source);
    prepare(source, feed, options);
    struct bindings bindings = {feed->join->bindings.catalog, feed->join->bindings.input};
    for (struct source_record next; source->next(source, &next) <= SOURCE_RESTATED;) {
        unsigned kind = next.record->kind;
        if (kind == RECORD_name || kind == RECORD_process || kind == RECORD_device)
            bindings_define(&bindings, next.record);
    }
    VECTOR_FREE(&bindings.by_id);
    source->close(source);
}

void feed_close(struct feed *feed)
{
    if (feed->join)
        join_finish(feed->join, true);
    free(feed->join);
    if (feed->source) {
        feed->last = *feed->source;
        feed->source->close(feed->source);
    }
    feed->join = NULL;
    feed->source = NULL;
    feed->horizon_ns = INT64_MAX;
}

static void end(struct feed *feed, bool cut)
{
    struct record_source *source = feed->source;
    struct stage *stage = feed->join->stage;
    if (cut && source->stop)
        source->stop(source);
    join_finish(feed->join, cut);
    free(feed->join);
    feed->join = NULL;
    if (source->breaks)
        stage_count(stage, "places where blocks are missing", source->breaks, false);
    feed_close(feed);
}

static enum source_step next_run(struct feed *feed)
{
    struct record_source *source = feed->source;
    if (source->next_run)
        return source->next_run(source, &feed->run);
    struct source_record next;
    enum source_step step = source->next(source, &next);
    if (step > SOURCE_RESTATED)
        return step;
    feed->join->thread = next.thread;
    feed->run.at = (const char *)next.record;
    feed->run.end = feed->run.at + record_size(next.record);
    return step;
}

bool feed_read(struct feed *feed, bool follow, int64_t to_ns)
{
    struct join *join = feed->join;
    ptrdiff_t left = BYTES_AT_A_TIME;
    for (bool drained = false; left > 0 && !drained;) {
        if (feed->run.at == feed->run.end) {
            enum source_step step = next_run(feed);
            if (step == SOURCE_WAIT && follow && left == BYTES_AT_A_TIME)
                return false;
            if (step == SOURCE_WAIT && follow)
                break;
            if (step > SOURCE_RESTATED) {
                end(feed, false);
                return true;
            }
            join->tracker.restating = step == SOURCE_RESTATED;
        }
        struct record_run piece = {feed->run.at,
                                   feed->run.at + LESSER(feed->run.end - feed->run.at, left)};
        drained = join_take(join, &piece);
        left -= piece.at - feed->run.at;
        feed->run.at = piece.at;
    }
    int64_t horizon_ns = join_horizon_ns(join);
    assert(horizon_ns >= feed->horizon_ns);
    feed->horizon_ns = horizon_ns;
    if (horizon_ns >= to_ns)
        end(feed, true);
    return true;
}
