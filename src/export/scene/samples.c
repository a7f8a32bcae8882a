#include "export/scene/samples.h"

#include "analysis/frame_text.h"
#include "analysis/host_time.h"
#include "export/scene/moments.h"
#include "format/host_sample.h"
#include "tracks/titles.h"

#include <inttypes.h>

/* A frame, or with none a state. */
struct sampled_level {
    const struct frame *frame, *holder_frame;
    enum host_state state;
    int64_t start_ns;
};

struct sampled_lane {
    const struct track *track;
    int64_t end_ns;
    VECTOR(struct sampled_level) open; /* outermost first */
};

static struct slice slice_of(const struct sampled_lane *lane, const struct sampled_level *level)
{
    return (struct slice){lane->track,
                          "sample",
                          level->frame ? text_of_name(level->frame->function)
                                       : text_of(host_state_phrase(level->state)),
                          .start_ns = level->start_ns,
                          .end_ns = GREATER(lane->end_ns, level->start_ns),
                          .open_ended = true};
}

static void close_levels(struct drawn_samples *samples, struct canvas *canvas,
                         struct sampled_lane *lane, size_t kept)
{
    while (lane->open.count > kept) {
        const struct sampled_level *level = &lane->open.items[--lane->open.count];
        const struct frame *place = level->frame ? level->frame : level->holder_frame;
        struct slice slice = slice_of(lane, level);
        samples->text.count = 0;
        if (place && place->line)
            frame_append_place(&samples->text, place);
        struct argument line = {level->frame ? "line" : "gil_holder_line", ARGUMENT_TEXT,
                                text_of_buffer(&samples->text)};
        slice.arguments = &line;
        slice.argument_count = line.text.size > 0;
        canvas->end(canvas, &slice);
    }
}

static const struct track *track_for(struct tracks *tracks, const struct thread *thread)
{
    struct buffer name = {0};
    buffer_append_text(&name, "Samples of ");
    title_append_thread(&name, thread);
    buffer_printf(&name, " %" PRIu64, thread->tid);
    const struct track *group = tracks_process(tracks, thread->process);
    const struct track *track = tracks_new_lane(tracks, group, buffer_text(&name));
    VECTOR_FREE(&name);
    return track;
}

static void list_levels(struct drawn_samples *samples, const struct timeline *timeline,
                        const struct host_sample_record *sample, const struct host_span *span)
{
    const struct stack *stack =
        timeline_stack(timeline, sample->native ? sample->native : sample->stack);
    const struct stack *holder = timeline_stack(timeline, sample->holder_stack);
    enum host_state main = host_span_state(*span);
    samples->levels.count = 0;
    if (main != HOST_RUNNING || !stack)
        VECTOR_PUSH(&samples->levels,
                    (struct sampled_level){NULL, holder ? holder->frame : NULL, main});
    for (; stack; stack = stack->parent)
        VECTOR_PUSH(&samples->levels, (struct sampled_level){stack->frame});
}

static bool is_same_level(const struct sampled_level *a, const struct sampled_level *b)
{
    if (!a->frame || !b->frame)
        return a->frame == b->frame && a->state == b->state;
    return a->frame->function == b->frame->function && a->frame->path == b->frame->path;
}

void samples_draw(struct drawn_samples *samples, struct tracks *tracks,
                  const struct timeline *timeline, const struct event *event)
{
    const struct host_sample_record *sample = RECORD_AS(host_sample, event->record);
    const struct thread *thread =
        sample->thread ? timeline_thread(timeline, sample->thread) : event->thread;
    if (!thread)
        return;
    struct host_span span = host_span_of(sample);
    struct sampled_lane *lane = VECTOR_AT(&samples->lanes, thread->index);
    int64_t start_ns = GREATER(span.start_ns, lane->end_ns);
    if (span.end_ns <= start_ns)
        return;
    lane->track = lane->track ? lane->track : track_for(tracks, thread);
    list_levels(samples, timeline, sample, &span);
    const struct sampled_level *outermost = &samples->levels.items[samples->levels.count - 1];
    size_t kept = 0;
    while (start_ns == lane->end_ns && kept < LESSER(lane->open.count, samples->levels.count) &&
           is_same_level(&lane->open.items[kept], outermost - kept))
        kept++;
    close_levels(samples, tracks->canvas, lane, kept);
    for (; kept < samples->levels.count; kept++) {
        struct sampled_level level = *(outermost - kept);
        level.start_ns = start_ns;
        VECTOR_PUSH(&lane->open, level);
        struct slice slice = slice_of(lane, &level);
        tracks->canvas->begin(tracks->canvas, &slice);
    }
    lane->end_ns = span.end_ns;
}

void samples_finish(struct drawn_samples *samples, struct tracks *tracks)
{
    VECTOR_EACH (lane, &samples->lanes) {
        close_levels(samples, tracks->canvas, lane, 0);
        VECTOR_FREE(&lane->open);
    }
    VECTOR_FREE(&samples->lanes);
    VECTOR_FREE(&samples->levels);
    VECTOR_FREE(&samples->text);
}
