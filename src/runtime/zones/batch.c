#include "runtime/zones/batch.h"

#include "base/macros.h"

#include <stdatomic.h>

/* No device starts sooner after a submit. It also covers the skew in reading two host clocks. */
#define LEAST_LATENCY_NS (2 * MICROSECOND_NS)

enum finding {
    SOUND,
    NEVER_WRITTEN,
    STUCK,
    OUT_OF_TIME,
    REVERSED,
    EQUAL,
    WRAPPED,
    OVERLAPPING,
    FINDING_COUNT
};

static const char *const tallies[FINDING_COUNT] = {
    [NEVER_WRITTEN] = "timestamps never written",
    [STUCK] = "timestamps stuck at an old value",
    [OUT_OF_TIME] = "timestamps from another epoch",
    [REVERSED] = "timestamp pairs reversed",
    [EQUAL] = "timestamp pairs equal",
    [WRAPPED] = "timestamp pairs wrapped",
    [OVERLAPPING] = "timestamp pairs overlapping",
};

struct review {
    struct batch *batch;
    struct track *track;
    struct device_clock *clock;
    struct clock_epoch *epoch;
    struct tick_window window;
    uint64_t longest; /* no span can last more ticks */
    bool follows_past, has_floor;
    uint64_t first_believed; /* a place; UINT64_MAX if there is none */
    uint64_t findings[FINDING_COUNT];
};

static atomic_uint shadowed_apis;

void gtrt_zones_shadow(enum api api)
{
    atomic_fetch_or(&shadowed_apis, 1u << api);
}

bool zones_are_shadowed(enum api api)
{
    return atomic_load(&shadowed_apis) >> api & 1;
}

static bool is_written(uint64_t stamp)
{
    return stamp != 0 && stamp != UINT64_MAX;
}

static bool is_sound(const struct span *span)
{
    return !(span->flags & OPERATION_INVALID) && !span->state.left_out;
}

/* Stamps are numbered two to a span. It gives 0 for one that the span does not have. */
static uint64_t stamp_at(const struct batch *batch, size_t position)
{
    const struct span *span = &batch->spans[position / 2];
    if (position % 2)
        return span->traits & SPAN_ENDS_WITH_CHILDREN ? 0 : span->end;
    return span->traits & SPAN_STARTS_WITH_CHILDREN ? 0 : span->start;
}

static uint64_t last_written(const struct batch *batch)
{
    for (size_t position = 2 * (size_t)batch->span_count; position--;)
        if (is_written(stamp_at(batch, position)))
            return stamp_at(batch, position);
    return 0;
}

static size_t count_outside(const struct review *review, struct tick_window window)
{
    size_t outside = 0;
    for (size_t position = 0; position < 2 * (size_t)review->batch->span_count; position++) {
        uint64_t stamp = stamp_at(review->batch, position);
        outside +=
            is_written(stamp) && ((stamp - window.base) & review->clock->mask) > window.length;
    }
    return outside;
}

/* A batch may have run before the jump that the latest calibration found. */
static void choose_calibrated_window(struct review *review)
{
    const struct batch *batch = review->batch;
    struct device_clock *clock = review->clock;
    review->window = device_clock_window(clock, review->epoch, batch->begun_ns, batch->finished_ns);
    if (!clock->previous.number)
        return;
    size_t outside = count_outside(review, review->window);
    if (!outside)
        return;
    struct tick_window older =
        device_clock_window(clock, &clock->previous, batch->begun_ns, batch->finished_ns);
    if (count_outside(review, older) < outside) {
        review->epoch = &clock->previous;
        review->window = older;
    }
}

/* The last stamp that fits where the clock has been so far, or else the last of all. */
static uint64_t likeliest_stamp(const struct review *review)
{
    const struct batch *batch = review->batch;
    struct tick_window expected =
        device_clock_window(review->clock, review->epoch, batch->begun_ns, batch->finished_ns);
    for (size_t position = 2 * (size_t)batch->span_count; review->epoch->number && position--;) {
        uint64_t stamp = stamp_at(batch, position);
        if (is_written(stamp) && ((stamp - expected.base) & review->clock->mask) <= expected.length)
            return stamp;
    }
    return last_written(batch);
}

/* With no calibration, the stamps are judged by a majority vote of their own. The likeliest wins a
 * tie: an end, since it is beginnings that drivers leave stale. */
static uint64_t choose_voted_window(struct review *review)
{
    uint64_t reach = LESSER(review->longest, review->clock->mask / 2), leader = 0;
    size_t lead = 0;
    for (size_t position = 2 * (size_t)review->batch->span_count; position--;) {
        uint64_t stamp = stamp_at(review->batch, position);
        if (!is_written(stamp))
            continue;
        if (lead && ((stamp - leader + reach) & review->clock->mask) <= 2 * reach) {
            lead++;
        } else if (lead) {
            lead--;
        } else {
            leader = stamp;
            lead = 1;
        }
    }
    uint64_t likeliest = likeliest_stamp(review);
    struct tick_window voted = {leader - reach, 2 * reach}, likely = {likeliest - reach, 2 * reach};
    bool is_outvoted =
        likeliest != leader && count_outside(review, voted) < count_outside(review, likely);
    review->window = is_outvoted ? voted : likely;
    return is_outvoted ? leader : likeliest;
}

static bool repeats_earlier_batch(const struct review *review)
{
    uint64_t last = last_written(review->batch);
    for (size_t i = 0; last && i < TRACK_REMEMBERED_BATCHES; i++)
        if (review->track->past.last_ends[i] == last)
            return true;
    return false;
}

static void choose_window(struct review *review)
{
    const struct batch *batch = review->batch;
    const struct device_clock *clock = review->clock;
    const struct track *track = review->track;
    review->follows_past = batch->launch > track->past.launch;
    review->has_floor =
        review->follows_past && track->past.epoch &&
        device_clock_most_ticks(clock, batch->finished_ns - track->past.begun_ns) < clock->mask / 2;
    if (clock->calibrated) {
        choose_calibrated_window(review);
    } else {
        /* A whole batch of new values below the floor shows that the counter was reset. */
        uint64_t typical = choose_voted_window(review);
        if (device_clock_distance(clock, track->past.floor, typical) <= 0 &&
            !repeats_earlier_batch(review))
            review->has_floor = false;
    }
    review->has_floor &= track->past.epoch == review->epoch->number;
}

static enum finding judge_stamp(struct review *review, uint64_t stamp, uint64_t *place)
{
    if (!is_written(stamp))
        return NEVER_WRITTEN;
    *place = (stamp - review->window.base) & review->clock->mask;
    if (*place > review->window.length)
        return OUT_OF_TIME;
    if (review->has_floor &&
        device_clock_distance(review->clock, review->track->past.floor, stamp) < 0)
        return STUCK;
    review->first_believed = LESSER(review->first_believed, *place);
    return SOUND;
}

static enum finding judge_stamps(struct review *review, struct span *span)
{
    struct span_state *state = &span->state;
    size_t position = (size_t)(span - review->batch->spans);
    enum finding start = SOUND, end = SOUND;
    if (span->traits & SPAN_STARTS_WITH_CHILDREN)
        state->from = state->children_from;
    else if (review->follows_past && position < TRACK_REMEMBERED_SPANS && is_written(span->start) &&
             span->start == review->track->past.starts[position])
        start = STUCK;
    else
        start = judge_stamp(review, span->start, &state->from);

    if (span->traits & SPAN_ENDS_WITH_CHILDREN)
        state->to = state->children_to;
    else
        end = judge_stamp(review, span->end, &state->to);
    return start ? start : end;
}

static enum finding judge_pair(const struct review *review, const struct span *span)
{
    const struct span_state *state = &span->state;
    uint64_t base = review->window.base, mask = review->clock->mask;
    if (state->to < state->from)
        return REVERSED;
    if (state->to == state->from && !(span->traits & SPAN_MAY_BE_INSTANT))
        return EQUAL;
    if (state->to - state->from > review->longest)
        return OUT_OF_TIME;
    return ((base + state->to) & mask) < ((base + state->from) & mask) ? WRAPPED : SOUND;
}

static void judge_span(struct review *review, struct span *span)
{
    if (span->traits & (SPAN_STARTS_WITH_CHILDREN | SPAN_ENDS_WITH_CHILDREN) &&
        !span->state.has_sound_children) {
        span->state.left_out = !span->state.has_children;
        span->flags |= OPERATION_INVALID;
    }
    if (span->flags & OPERATION_INVALID)
        return;
    enum finding finding = judge_stamps(review, span);
    if (!finding)
        finding = judge_pair(review, span);
    review->findings[finding]++;
    if (finding)
        span->flags |= finding == WRAPPED ? OPERATION_REPAIRED : OPERATION_INVALID;
}

static void extend(struct span_state *parent, uint64_t from, uint64_t to)
{
    parent->children_from = parent->has_sound_children ? LESSER(parent->children_from, from) : from;
    parent->children_to = GREATER(parent->children_to, to);
    parent->has_sound_children = true;
}

/* Goes backwards, so that children come before their parents. Returns the reach of them all. */
static struct span_state judge_spans(struct review *review)
{
    struct span_state whole = {0};
    struct span *spans = review->batch->spans;
    for (struct span *span = spans + review->batch->span_count; span-- > spans;) {
        judge_span(review, span);
        struct span_state *parent = span->parent ? &spans[span->parent - 1].state : &whole;
        parent->has_children |= !span->state.left_out;
        if (is_sound(span))
            extend(parent, span->state.from, span->state.to);
        if (span->state.has_sound_children)
            extend(parent, span->state.children_from, span->state.children_to);
    }
    return whole;
}

static bool holds(const struct span *outer, const struct span *inner)
{
    return outer->state.from <= inner->state.from && inner->state.to <= outer->state.to;
}

static bool overlap(const struct span *a, const struct span *b)
{
    return a->state.from < b->state.to && b->state.from < a->state.to;
}

/* Leaves every sound span inside all its sound ancestors. */
static void balance_nesting(struct review *review)
{
    struct span *spans = review->batch->spans;
    for (uint32_t position = 0; position < review->batch->span_count; position++) {
        struct span *span = &spans[position];
        if (!is_sound(span))
            continue;
        bool overlaps = false;
        uint32_t holder = span->parent;
        for (; holder; holder = spans[holder - 1].parent) {
            if (!is_sound(&spans[holder - 1]))
                continue;
            if (holds(&spans[holder - 1], span))
                break;
            span->parent = spans[holder - 1].parent;
            overlaps = true;
        }
        if (holder) {
            struct span *outer = &spans[holder - 1];
            uint32_t sibling = outer->state.last_child;
            overlaps |= sibling && overlap(&spans[sibling - 1], span);
            outer->state.last_child = position + 1;
            outer->flags |= OPERATION_ENCLOSES;
        }
        review->findings[OVERLAPPING] += overlaps;
    }
}

static void remember(const struct review *review)
{
    const struct batch *batch = review->batch;
    struct track *track = review->track;
    if (!review->follows_past)
        return;
    track->past.launch = batch->launch;
    track->past.last_ends[track->past.count++ % TRACK_REMEMBERED_BATCHES] = last_written(batch);
    for (size_t i = 0; i < LESSER(batch->span_count, TRACK_REMEMBERED_SPANS); i++)
        track->past.starts[i] = stamp_at(batch, 2 * i);
    if (review->first_believed != UINT64_MAX) {
        track->past.epoch = review->epoch->number;
        track->past.floor = review->window.base + review->first_believed;
        track->past.begun_ns = batch->begun_ns;
    }
}

static void report_spans(const struct review *review)
{
    const struct batch *batch = review->batch;
    const struct device_clock *clock = review->clock;
    for (struct span *span = batch->spans; span < batch->spans + batch->span_count; span++) {
        if (span->state.left_out)
            continue;
        uint32_t flags = span->flags | batch->flags;
        if (is_sound(span)) {
            span->start = (review->window.base + span->state.from) & clock->mask;
            span->end = (review->window.base + span->state.to) & clock->mask;
            flags |= clock->calibrated ? 0 : OPERATION_ESTIMATED;
        } else if (span->state.has_children) {
            flags |= OPERATION_ENCLOSES;
        }
        if (batch->annotate)
            batch->annotate(batch->context, (uint32_t)(span - batch->spans));
        gtrt_report(RECORD(operation, .work = span->work, .launch = batch->launch,
                           .start = span->start, .end = span->end, .bytes = span->bytes,
                           .queue = review->track->queue, .flags = flags,
                           .part = (uint32_t)(span - batch->spans) + 1, .parent = span->parent,
                           .stack = span->stack));
    }
}

void gtrt_batch_report(struct batch *batch, struct track *track, struct device_clock *clock)
{
    struct review review = {
        .batch = batch,
        .track = track,
        .clock = clock,
        .epoch = &clock->current,
        .longest = device_clock_most_ticks(clock, batch->finished_ns - batch->begun_ns),
        .first_believed = UINT64_MAX,
    };
    choose_window(&review);
    struct span_state whole = judge_spans(&review);
    balance_nesting(&review);
    if (!clock->calibrated && whole.has_sound_children) {
        double length_ns = (double)(whole.children_to - whole.children_from) * clock->period_ns;
        device_clock_anchor(clock, (review.window.base + whole.children_from) & clock->mask,
                            batch->launched, batch->submitted_ns + LEAST_LATENCY_NS,
                            batch->finished_ns - (int64_t)length_ns);
    }
    remember(&review);
    report_spans(&review);
    for (size_t finding = SOUND + 1; finding < FINDING_COUNT; finding++)
        if (review.findings[finding])
            gtrt_count(tallies[finding], review.findings[finding]);
}
