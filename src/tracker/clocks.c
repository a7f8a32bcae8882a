#include "tracker/clocks.h"

#include "base/macros.h"

#include <math.h>
#include <string.h>

enum { MAX_PAIRS = 256, SLOPE_PAIRS = 16, ANCHORS_OUT_OF_ORDER = 16 };

/* Pairs closer than this would turn their error into a false drift. */
#define MIN_PAIR_GAP_NS (20 * MILLISECOND_NS)
/* No crystal is this far off, so a larger surprise is a step. */
#define MAX_DRIFT 2e-3
#define MIN_STEP_NS (200 * MICROSECOND_NS)
/* Drift is extrapolated only where the pairs' error cannot fake more than this, or cannot
 * account for it. */
#define MAX_SLOPE_ERROR 2e-5
/* Beyond these an operation's times are from another epoch. */
#define MAX_EARLY_NS SECOND_NS
#define MAX_AHEAD_NS (60 * SECOND_NS)
#define FAR 1e18

void device_clock_init(struct device_clock *clock, const struct clock_record *definition)
{
    double period_ns = definition->period_ns;
    uint32_t bits = definition->valid_bits;
    *clock = (struct device_clock){
        .period_ns = period_ns > 1e-6 && period_ns < 1e9 ? period_ns : 1,
        .valid_bits = bits >= 8 && bits < 64 ? bits : 64,
    };
}

static int64_t nearest(double value)
{
    value = value > FAR ? FAR : value > -FAR ? value : -FAR;
    return (int64_t)(value < 0 ? value - 0.5 : value + 0.5);
}

static uint64_t mask_of(const struct device_clock *clock)
{
    return UINT64_MAX >> (64 - clock->valid_bits);
}

static uint64_t ticks_expected(const struct device_clock *clock, const struct clock_pair *pair,
                               int64_t time_ns)
{
    return pair->ticks + (uint64_t)nearest((double)(time_ns - pair->time_ns) / clock->period_ns);
}

/* The first value from `lowest` on that the clock would show as `reading`. */
static uint64_t unwrap(const struct device_clock *clock, uint64_t reading, uint64_t lowest)
{
    return lowest + ((reading - lowest) & mask_of(clock));
}

static void thin_older_half(struct device_clock *clock)
{
    struct clock_pair *pairs = clock->pairs.items;
    size_t kept = 0;
    for (size_t i = 0; i < clock->pairs.count; i++) {
        if (i % 2 && i < MAX_PAIRS / 2)
            pairs[i + 1].begins_epoch |= pairs[i].begins_epoch;
        else
            pairs[kept++] = pairs[i];
    }
    clock->pairs.count = kept;
}

static double slope_between(const struct clock_pair *from, const struct clock_pair *to)
{
    return (double)(to->time_ns - from->time_ns) / (double)(to->ticks - from->ticks);
}

static double slope_beyond(const struct device_clock *clock, const struct clock_pair *last)
{
    const struct clock_pair *first = last;
    while (!first->begins_epoch && last - first < SLOPE_PAIRS)
        first--;
    double error_ns = 1.0 + first->error_ns + last->error_ns;
    double span_ns = (double)(last->time_ns - first->time_ns);
    double drift_ns = fabs(span_ns - (double)(last->ticks - first->ticks) * clock->period_ns);
    bool trusted = error_ns < span_ns * MAX_SLOPE_ERROR || drift_ns > 2 * error_ns;
    return trusted ? slope_between(first, last) : clock->period_ns;
}

/* Works out what converting needs, after a change to the pairs from this position on. */
static void prepare(struct device_clock *clock, size_t position)
{
    struct clock_pair *first = clock->pairs.items, *last = first + clock->pairs.count - 1;
    for (struct clock_pair *pair = first + (position ? position - 1 : 0); pair <= last; pair++)
        pair->slope = pair == last || pair[1].begins_epoch ? slope_beyond(clock, pair)
                                                           : slope_between(pair, pair + 1);
    const struct clock_pair *beginning = last;
    while (!beginning->begins_epoch)
        beginning--;
    clock->settled_ns = first->estimated || last->estimated || clock->valid_bits < 64 ? INT64_MAX
                        : beginning == first                                          ? INT64_MIN
                                             : beginning->time_ns;
}

void device_clock_add_pair(struct device_clock *clock, const struct clock_pair_record *record)
{
    struct clock_pair pair = {record->time, record->ticks, .error_ns = record->error_ns,
                              .estimated = record->estimated, .begins_epoch = true};
    /* An estimate moves as more is learnt, which is no drift and must not stretch durations. */
    if (clock->pairs.count && !pair.estimated &&
        !clock->pairs.items[clock->pairs.count - 1].estimated) {
        struct clock_pair *last = &clock->pairs.items[clock->pairs.count - 1];
        int64_t gap_ns = pair.time_ns - last->time_ns;
        uint64_t expected = ticks_expected(clock, last, pair.time_ns);
        pair.ticks = unwrap(clock, pair.ticks, expected - mask_of(clock) / 2);
        double surprise_ns = fabs((double)(int64_t)(pair.ticks - expected) * clock->period_ns);
        double allowed_ns = (double)MIN_STEP_NS + fabs((double)gap_ns) * MAX_DRIFT + pair.error_ns +
                            last->error_ns + clock->period_ns;
        pair.begins_epoch = surprise_ns > allowed_ns;
        if (gap_ns < 0 || (gap_ns < MIN_PAIR_GAP_NS && !pair.begins_epoch)) {
            if (gap_ns >= 0 && pair.error_ns < last->error_ns) {
                pair.begins_epoch = last->begins_epoch;
                *last = pair;
                prepare(clock, clock->pairs.count - 1);
            }
            return;
        }
        /* Conversion must never run backwards. */
        pair.begins_epoch |= (int64_t)(pair.ticks - last->ticks) <= 0;
    }
    bool is_full = clock->pairs.count == MAX_PAIRS;
    if (is_full)
        thin_older_half(clock);
    VECTOR_PUSH(&clock->pairs, pair);
    prepare(clock, is_full ? 0 : clock->pairs.count - 1);
}

/* `last` is the last pair of the epoch. Readings are usually recent, so it searches backwards. */
static inline int64_t time_of(const struct device_clock *clock, const struct clock_pair *last,
                              uint64_t ticks)
{
    const struct clock_pair *pair = last;
    while (!pair->begins_epoch && (int64_t)(ticks - pair->ticks) < 0)
        pair--;
    int64_t elapsed = (int64_t)(ticks - pair->ticks);
    return pair->time_ns +
           nearest((double)elapsed * (elapsed < 0 ? clock->period_ns : pair->slope));
}

struct placing {
    int64_t start_ns, end_ns;
    double misfit_ns;
    bool estimated;
};

static struct placing place_in_epoch(const struct device_clock *clock,
                                     const struct clock_pair *last, uint64_t start, uint64_t length,
                                     const struct clock_bounds *bounds)
{
    int64_t near_ns = bounds->launched ? bounds->launch_ns : bounds->latest_ns;
    if (clock->valid_bits < 64) {
        /* Work runs after its launch, and before its report. */
        uint64_t lead = mask_of(clock) / 8 * (bounds->launched ? 1 : 7);
        start = unwrap(clock, start, ticks_expected(clock, last, near_ns) - lead);
    }
    struct placing placing = {time_of(clock, last, start), time_of(clock, last, start + length),
                              .estimated = last->estimated};
    placing.end_ns = GREATER(placing.end_ns, placing.start_ns);
    double after_ns = (double)placing.start_ns - (double)near_ns;
    double ahead_ns = (double)placing.end_ns - (double)bounds->latest_ns;
    /* Waiting in a queue is ordinary, and so counts far less than running before the launch. */
    placing.misfit_ns = after_ns < 0 ? -after_ns : after_ns / 1024 + fmax(ahead_ns, 0) / 4;
    double max_early_ns = bounds->launched ? (double)MAX_EARLY_NS : 3600.0 * SECOND_NS;
    if (after_ns < -max_early_ns || ahead_ns > (double)MAX_AHEAD_NS)
        placing.misfit_ns = INFINITY;
    return placing;
}

static struct placing place_in_best_epoch(const struct device_clock *clock, uint64_t start,
                                          uint64_t length, const struct clock_bounds *bounds)
{
    struct placing best = {.misfit_ns = INFINITY};
    const struct clock_pair *first = clock->pairs.items;
    for (const struct clock_pair *last = first + clock->pairs.count - 1;; last--) {
        struct placing placing = place_in_epoch(clock, last, start, length, bounds);
        if (placing.misfit_ns < best.misfit_ns)
            best = placing;
        /* An epoch that had begun by the launch is the oldest that the work can be from. */
        int64_t since_ns = bounds->launched ? bounds->launch_ns : bounds->latest_ns - SECOND_NS;
        while (!last->begins_epoch && last->time_ns > since_ns)
            last--;
        if (last == first || last->time_ns <= since_ns)
            break;
    }
    return best;
}

/* An estimated pair holds for the launches from its time until the next one's. Returns NULL if the
 * clock was measured by then. Queues report in turn, so these pairs are not quite in order. */
static const struct clock_pair *anchor_for(const struct device_clock *clock,
                                           const struct clock_bounds *bounds)
{
    const struct clock_pair *first = clock->pairs.items, *last = first + clock->pairs.count - 1;
    if (!first->estimated && !last->estimated)
        return NULL;
    const struct clock_pair *chosen = NULL;
    for (const struct clock_pair *pair = last + 1; bounds->launched && pair-- > first;) {
        if (chosen && chosen - pair > ANCHORS_OUT_OF_ORDER)
            break;
        if (pair->time_ns <= bounds->launch_ns && (!chosen || pair->time_ns > chosen->time_ns))
            chosen = pair;
    }
    chosen = chosen ? chosen : bounds->launched ? first : last;
    return chosen->estimated ? chosen : NULL;
}

/* As place_in_epoch(), for the usual case in which there is no choice to make. */
static struct operation_times convert_settled(const struct device_clock *clock, uint64_t start,
                                              uint64_t end, const struct clock_bounds *bounds)
{
    const struct clock_pair *last = &clock->pairs.items[clock->pairs.count - 1];
    int64_t start_ns = time_of(clock, last, start), end_ns = time_of(clock, last, end);
    end_ns = GREATER(end_ns, start_ns);
    bool fits =
        start_ns >= bounds->launch_ns - MAX_EARLY_NS && end_ns <= bounds->latest_ns + MAX_AHEAD_NS;
    return (struct operation_times){start_ns, end_ns, fits ? 0 : OPERATION_INVALID};
}

struct operation_times device_clock_convert(const struct device_clock *clock, uint64_t start,
                                            uint64_t end, const struct clock_bounds *bounds)
{
    uint64_t length = (end - start) & mask_of(clock);
    if (!start || !end || length > mask_of(clock) / 2 || !clock->pairs.count)
        return (struct operation_times){.flags = OPERATION_INVALID};
    if (LIKELY(bounds->launched && bounds->launch_ns >= clock->settled_ns))
        return convert_settled(clock, start, end, bounds);

    const struct clock_pair *anchor = anchor_for(clock, bounds);
    struct placing best = anchor ? place_in_epoch(clock, anchor, start, length, bounds)
                                 : place_in_best_epoch(clock, start, length, bounds);
    uint32_t flags = best.misfit_ns == INFINITY ? OPERATION_INVALID
                     : best.estimated           ? OPERATION_ESTIMATED
                                                : 0;
    return (struct operation_times){best.start_ns, best.end_ns, flags};
}
