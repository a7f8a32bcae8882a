#include "analysis/replay/draw.h"

#include "analysis/costs.h"
#include "analysis/replay/graph.h"
#include "base/hash.h"
#include "format/host_sample.h"
#include "timeline/dependencies.h"

#include <string.h>

enum {
    /* In operations: */
    LEAST_ROOM = 4096,
    MOST_ROOM = 1 << 18,
    ROOM_IN_ALL = 10 * LEAST_ROOM,

    STEPS_IN_ROOM = 3,
    OTHERS_AN_OPERATION = 16, /* the room for each other list */
};

enum { UNASKED, UNWANTED, WANTED };

static uint64_t lot_of(uint64_t number)
{
    return hash_mix(hash_mix(0, number), 0);
}

/* One from before steps were known to be so large holds none, and goes first. */
static uint64_t rank_of(const struct draw *draw, const struct kept_stretch *stretch)
{
    return stretch->room * 2 < draw->room ? UINT64_MAX : lot_of(stretch->number);
}

static size_t position_of_worst(const struct draw *draw)
{
    size_t worst = 0;
    for (size_t i = 1; i < draw->kept.count; i++)
        if (rank_of(draw, draw->kept.items[i]) > rank_of(draw, draw->kept.items[worst]))
            worst = i;
    return worst;
}

/* A part may be short, but counts for something, so that the stretches are few. */
static size_t room_taken(const struct draw *draw)
{
    size_t taken = 0;
    VECTOR_EACH (stretch, &draw->kept)
        taken += GREATER((*stretch)->operations.count, LEAST_ROOM / 16);
    return taken;
}

static void drop(struct draw *draw, size_t position)
{
    struct kept_stretch **place = &draw->kept.items[position];
    stretch_free(*place);
    memmove(place, place + 1, (--draw->kept.count - position) * sizeof *place);
}

/* Drops stretches with worse lots than the new one's, if that makes room for it. */
static bool make_room(struct draw *draw, uint64_t lot)
{
    while (room_taken(draw) + draw->room > GREATER(ROOM_IN_ALL, 2 * draw->room)) {
        size_t worst = position_of_worst(draw);
        if (rank_of(draw, draw->kept.items[worst]) < lot)
            return false;
        drop(draw, worst);
    }
    return true;
}

static void cut(struct draw *draw, int64_t time_ns)
{
    size_t reached = 0;
    for (; reached < draw->sizes.count && draw->sizes.items[reached].position < draw->operations;
         reached++)
        draw->room = LESSER(draw->sizes.items[reached].operations, MOST_ROOM) * STEPS_IN_ROOM;
    if (reached)
        memmove(draw->sizes.items, draw->sizes.items + reached,
                (draw->sizes.count -= reached) * sizeof *draw->sizes.items);
    draw->room = LESSER(GREATER(draw->room, LEAST_ROOM), MOST_ROOM);
    draw->next_cut = draw->operations + draw->room;
    if (draw->open && !draw->open->is_cut)
        draw->open->to_ns = time_ns;
    if (!draw->open)
        VECTOR_EACH (tally, &draw->by_thread)
            *tally = (struct thread_tally){.calls = tally->calls};
    draw->open = NULL;
    uint64_t number = draw->stretches++;
    if (!make_room(draw, lot_of(number)))
        return;
    draw->open = NEW(struct kept_stretch);
    *draw->open = (struct kept_stretch){number,
                                        draw->part,
                                        !draw->in_part,
                                        .from_ns = time_ns,
                                        .to_ns = INT64_MAX,
                                        .room = draw->room};
    VECTOR_PUSH(&draw->kept, draw->open);
}

static bool has_room(const struct kept_stretch *stretch, size_t count)
{
    return count < stretch->room * OTHERS_AN_OPERATION;
}

static uint32_t keep_communication(struct kept_stretch *stretch, struct communication *found,
                                   const struct process *process)
{
    if (process->rank < 0) /* its collectives were not counted between stretches */
        found->ordinal = 0;
    found->start_ns = within_reach(found->start_ns);
    found->end_ns = within_reach(found->end_ns);
    VECTOR_PUSH(&stretch->communication, *found);
    return (uint32_t)stretch->communication.count;
}

static void keep_operation(struct draw *draw, const struct operation *operation)
{
    const struct call *launch = operation->launch;
    struct kept_operation kept = {within_reach(operation->start_ns),
                                  within_reach(operation->end_ns),
                                  within_reach(launch ? launch->start_ns : operation->start_ns),
                                  launch ? launch->launch_id : 0,
                                  operation->node,
                                  operation->work,
                                  operation->queue,
                                  operation->stack,
                                  operation_order(operation),
                                  operation->flags,
                                  .error_ns = operation->error_ns};
    struct communication found;
    if (communication_in_operation(&draw->finder, operation, &found))
        kept.part = keep_communication(draw->open, &found, operation->queue->process);
    VECTOR_PUSH(&draw->open->operations, kept);
}

static void keep_call(struct draw *draw, const struct call *call)
{
    struct thread_tally *tally = VECTOR_AT(&draw->by_thread, call->thread->index);
    struct kept_call kept = {within_reach(call->start_ns),
                             within_reach(GREATER(call->end_ns, call->start_ns)),
                             call->launch_id,
                             call->thread,
                             call->stack,
                             call->name,
                             call->scope ? call->scope->name : NULL,
                             call->queue,
                             call->flags,
                             .kind = call->kind,
                             .api = call->api};
    struct communication found;
    if (communication_in_call(&draw->finder, call, &found))
        kept.part = keep_communication(draw->open, &found, call->thread->process);
    if (call->launch_id && !(call->flags & (CALL_BLOCKING | CALL_FAILED | CALL_CAPTURED)))
        histogram_add(&draw->launch_lengths, kept.end_ns - kept.start_ns);
    memcpy(kept.scopes, tally->scopes, sizeof kept.scopes);
    *tally = (struct thread_tally){.calls = true};
    VECTOR_PUSH(&draw->open->calls, kept);
}

/* The samples of a thread that stays in one place are kept as one. */
static void keep_sample(struct draw *draw, const struct host_sample_record *record)
{
    enum { LOOK_BACK = 4 };
    struct kept_stretch *stretch = draw->open;
    if (!record->thread || record->late_ns || !VECTOR_AT(&draw->by_thread, record->thread)->calls)
        return;
    struct host_span span = host_span_of(record);
    struct kept_sample sample = {span.end_ns,
                                 record->period_ns,
                                 span.cpu_ns,
                                 timeline_thread(draw->timeline, record->thread),
                                 timeline_stack(draw->timeline, record->stack),
                                 1};
    int64_t called_ns =
        stretch->calls.count ? stretch->calls.items[stretch->calls.count - 1].end_ns : INT64_MIN;
    for (size_t back = 1; back <= LESSER(stretch->samples.count, LOOK_BACK); back++) {
        struct kept_sample *earlier = &stretch->samples.items[stretch->samples.count - back];
        if (earlier->thread == sample.thread && earlier->stack == sample.stack &&
            earlier->time_ns > called_ns) {
            earlier->period_ns += sample.period_ns;
            earlier->running_ns += sample.running_ns;
            earlier->count++;
            return;
        }
    }
    if (has_room(stretch, stretch->samples.count))
        VECTOR_PUSH(&stretch->samples, sample);
}

static bool wants(struct draw *draw, const struct name *name)
{
    uint8_t *verdict = VECTOR_AT(&draw->verdicts_by_name, name->index);
    if (*verdict == UNASKED)
        *verdict = draw->wants_scope(draw->context, name->text) ? WANTED : UNWANTED;
    return *verdict == WANTED;
}

static void keep_moment(struct draw *draw, const struct moment *moment)
{
    struct kept_stretch *stretch = draw->open;
    const struct record *record = moment->record;
    if (record->kind == RECORD_host_sample)
        keep_sample(draw, RECORD_AS(host_sample, record));
    else if (record->kind == RECORD_dependency && moment->thread &&
             has_room(stretch, stretch->dependencies.count))
        VECTOR_PUSH(&stretch->dependencies,
                    (struct kept_dependency){moment->thread, *RECORD_AS(dependency, record)});
    else if (record->kind == RECORD_message && moment->thread &&
             has_room(stretch, stretch->messages.count))
        VECTOR_PUSH(&stretch->messages,
                    (struct kept_message){moment->thread, *RECORD_AS(message, record)});
}

static void keep_scope(struct draw *draw, const struct batch_event *event)
{
    const struct scope *scope = event->scope;
    struct kept_stretch *stretch = draw->open;
    if (event->kind == EVENT_SCOPE_BEGIN && !scope->original) {
        struct thread_tally *tally = VECTOR_AT(&draw->by_thread, scope->thread->index);
        uint16_t *count = &tally->scopes[cost_of_scope_kind(scope->kind) - COST_SCOPE];
        *count += *count < UINT16_MAX;
    } else if (event->kind == EVENT_SCOPE_END && draw->wants_scope && wants(draw, scope->name) &&
               has_room(stretch, stretch->scopes.count)) {
        VECTOR_PUSH(&stretch->scopes,
                    (struct kept_scope){within_reach(scope->begin_ns), within_reach(event->time_ns),
                                        scope->thread, scope->name});
    }
}

/* Ranks match collectives by counting them, so those that are not kept are counted too. */
static void pass_over(struct draw *draw, const struct batch_event *event)
{
    struct communication found;
    if (event->kind == EVENT_OPERATION)
        communication_in_operation(&draw->finder, event->operation, &found);
    else if (event->kind == EVENT_CALL)
        communication_in_call(&draw->finder, event->call, &found);
}

static HOT_LOOP void pass_over_batch(struct draw *draw, const struct batch *batch)
{
    struct communication found;
    for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
        for (size_t i = walk.first; i < walk.end; i++)
            communication_in_operation(&draw->finder, batch->operations[i], &found);
        if (walk.aside && walk.aside->kind == EVENT_CALL)
            communication_in_call(&draw->finder, walk.aside->call, &found);
    }
}

static void keep_event(struct draw *draw, const struct batch_event *event)
{
    struct kept_stretch *stretch = draw->open;
    if (event->kind == EVENT_OPERATION && operation_is_busy(event->operation))
        keep_operation(draw, event->operation);
    else if (event->kind == EVENT_CALL && !(event->call->flags & CALL_OPEN))
        keep_call(draw, event->call);
    else if (event->kind == EVENT_MOMENT)
        keep_moment(draw, event->moment);
    else if (event->kind == EVENT_SCOPE_BEGIN || event->kind == EVENT_SCOPE_END)
        keep_scope(draw, event);
    if (!has_room(stretch, stretch->calls.count)) {
        stretch->is_cut = true;
        stretch->to_ns = event->time_ns;
    }
}

static bool has_ranks(struct draw *draw)
{
    for (; draw->rankless_count < timeline_count(draw->timeline, FIELD_PROCESS);
         draw->rankless_count++)
        if (timeline_process(draw->timeline, draw->rankless_count + 1)->rank >= 0)
            return true;
    return false;
}

/* What a user may name is looked for in all of the timeline, so that no draw refuses it. */
static void note_names(struct draw *draw, const struct batch *batch)
{
    for (const struct batch_event *event = batch->asides;
         event < batch->asides + batch->aside_count; event++) {
        const struct call *call = event->call;
        if (event->kind == EVENT_SCOPE_END)
            wants(draw, event->scope->name);
        else if (event->kind == EVENT_CALL && call->stack &&
                 (call->kind == CALL_WAIT || call->flags & CALL_BLOCKING))
            *VECTOR_AT(&draw->waits_by_stack, call->stack->index) = true;
    }
}

static void note_span(struct draw *draw, const struct batch *batch)
{
    for (size_t i = 0; i < batch->operation_count && draw->first_ns == INT64_MAX; i++)
        if (operation_is_busy(batch->operations[i]))
            draw->first_ns = batch->operations[i]->start_ns;
    size_t end = batch->operation_count;
    while (end && !operation_is_busy(batch->operations[end - 1]))
        end--;
    if (end)
        draw->span_ns =
            within_reach(batch->operations[end - 1]->end_ns) - within_reach(draw->first_ns);
    draw->last_ns = batch->events[batch->event_count - 1].time_ns;
}

void draw_add_batch(struct draw *draw, const struct batch *batch)
{
    if (!batch->event_count)
        return;
    if (draw->wants_scope)
        note_names(draw, batch);
    if (!draw->in_part) {
        cut(draw, INT64_MIN);
        draw->in_part = true;
        draw->first_ns = INT64_MAX;
    }
    note_span(draw, batch);
    bool counts = has_ranks(draw);
    if (!draw->open && draw->operations + batch->operation_count <= draw->next_cut) {
        draw->operations += batch->operation_count;
        if (counts)
            pass_over_batch(draw, batch);
        return;
    }
    for (const struct batch_event *event = batch->events;
         event < batch->events + batch->event_count; event++) {
        if (event->kind == EVENT_OPERATION) {
            if (draw->operations == draw->next_cut)
                cut(draw, event->time_ns);
            draw->operations++;
        }
        if (draw->open && !draw->open->is_cut)
            keep_event(draw, event);
        else if (counts)
            pass_over(draw, event);
    }
}

/* A step may be told before the stretch that it lies in has been cut. */
static bool may_hold(const struct draw *draw, const struct drawn_step *step)
{
    if (step->part == draw->part && step->end_ns >= draw->last_ns)
        return true;
    VECTOR_EACH (each, &draw->kept)
        if ((*each)->part == step->part && step->end_ns >= (*each)->from_ns &&
            step->end_ns <= (*each)->to_ns)
            return true;
    return false;
}

void draw_add_step(struct draw *draw, struct drawn_step step)
{
    step.part = draw->part;
    step.wall_ns = within_reach(step.wall_ns);
    VECTOR_PUSH(&draw->steps, step);
    if (draw->steps.count < 2 * draw->steps_pruned_at + LEAST_ROOM)
        return;
    size_t count = 0;
    VECTOR_EACH (each, &draw->steps)
        if (may_hold(draw, each))
            draw->steps.items[count++] = *each;
    draw->steps.count = draw->steps_pruned_at = count;
}

void draw_set_step_size(struct draw *draw, struct step_size size)
{
    VECTOR_PUSH(&draw->sizes, size);
}

void draw_end_part(struct draw *draw)
{
    draw->open = NULL;
    draw->in_part = draw->has_large_step = false;
    draw->last_ns = INT64_MIN;
    draw->part++;
}

/* A graph takes three times its stretch's memory, so of two huge ones only the fuller is replayed.
 */
static void drop_emptiest(struct draw *draw)
{
    size_t emptiest = 0;
    for (size_t i = 1; i < draw->kept.count; i++)
        if (draw->kept.items[i]->operations.count <= draw->kept.items[emptiest]->operations.count)
            emptiest = i;
    drop(draw, emptiest);
}

void draw_finish(struct draw *draw)
{
    size_t count = 0;
    while (draw->kept.count > 1 && room_taken(draw) > MOST_ROOM)
        drop_emptiest(draw);
    VECTOR_EACH (each, &draw->kept) {
        struct kept_stretch *last = count ? draw->kept.items[count - 1] : NULL;
        if (last && last->number + 1 == (*each)->number && last->part == (*each)->part &&
            !last->is_cut)
            stretch_append(last, *each);
        else
            draw->kept.items[count++] = *each;
    }
    draw->kept.count = count;
}

int64_t draw_launch_ns(const struct draw *draw)
{
    enum { HELD_RATIO = 4 };
    const struct histogram *lengths = &draw->launch_lengths;
    int64_t held_ns = HELD_RATIO * LESSER(GREATER(lengths->least, 2 * MICROSECOND_NS), SECOND_NS);
    uint64_t free_count = lengths->count - histogram_count_from(lengths, held_ns);
    return histogram_quantile(lengths, (double)free_count / 2 / (double)GREATER(lengths->count, 1));
}

void draw_free(struct draw *draw)
{
    histogram_free(&draw->launch_lengths);
    VECTOR_EACH (stretch, &draw->kept)
        stretch_free(*stretch);
    VECTOR_FREE(&draw->kept);
    VECTOR_FREE(&draw->steps);
    VECTOR_FREE(&draw->sizes);
    VECTOR_FREE(&draw->by_thread);
    VECTOR_FREE(&draw->verdicts_by_name);
    VECTOR_FREE(&draw->waits_by_stack);
    communication_finder_free(&draw->finder);
}
