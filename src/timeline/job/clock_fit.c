#include "timeline/job/clock_fit.h"

#include "base/ascending.h"
#include "base/macros.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

#define MAX_DRIFT 500e-6      /* the most that NTP allows a working clock */
#define SHORTEST_BASELINE 1e9 /* over less, noise in the exits would pass for drift */

struct range {
    double low, high;
};

struct evidence {
    const struct meeting *meetings;
    size_t count;
    double slack_ns; /* by which each bound is loosened */
};

static int compare_exits(const void *a, const void *b)
{
    return COMPARE(((const struct meeting *)a)->own_exit, ((const struct meeting *)b)->own_exit);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, doubles_ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double clamp(double value, struct range range)
{
    return fmin(fmax(value, range.low), range.high);
}

/* The offset is at least this at the host's own exit, and at most that at its own entry. */
static double floor_of(const struct evidence *evidence, const struct meeting *meeting)
{
    return meeting->other_entry - meeting->own_exit - evidence->slack_ns;
}

static double ceiling_of(const struct evidence *evidence, const struct meeting *meeting)
{
    return meeting->other_exit - meeting->own_entry + evidence->slack_ns;
}

/* Empty if no steady drift fits. */
static struct range possible_drifts(const struct evidence *evidence)
{
    struct range drifts = {-MAX_DRIFT, MAX_DRIFT};
    const struct meeting *end = evidence->meetings + evidence->count;
    for (const struct meeting *a = evidence->meetings; a < end; a++)
        for (const struct meeting *b = evidence->meetings; b < end; b++) {
            double rise = ceiling_of(evidence, b) - floor_of(evidence, a);
            double run = b->own_entry - a->own_exit;
            if (run > 0 && rise < drifts.high * run)
                drifts.high = rise / run;
            else if (run < 0 && rise < drifts.low * run)
                drifts.low = rise / run;
            else if (run == 0 && rise < 0)
                return (struct range){1, 0};
        }
    return drifts;
}

static struct range possible_offsets(const struct evidence *evidence, double drift, double at_ns)
{
    struct range offsets = {-INFINITY, INFINITY};
    for (size_t i = 0; i < evidence->count; i++) {
        const struct meeting *meeting = &evidence->meetings[i];
        offsets.low =
            fmax(offsets.low, floor_of(evidence, meeting) + drift * (at_ns - meeting->own_exit));
        offsets.high = fmin(offsets.high,
                            ceiling_of(evidence, meeting) + drift * (at_ns - meeting->own_entry));
    }
    return offsets;
}

static double exit_gap(const struct meeting *meeting)
{
    return meeting->other_exit - meeting->own_exit;
}

/* The median of slopes between meetings half the run apart, which stray exits do not move. */
static double likely_drift(const struct evidence *evidence, double *scratch)
{
    size_t half = (evidence->count + 1) / 2, count = 0;
    for (size_t i = 0; i + half < evidence->count; i++) {
        const struct meeting *early = &evidence->meetings[i], *late = early + half;
        if (late->own_exit - early->own_exit >= SHORTEST_BASELINE)
            scratch[count++] =
                (exit_gap(late) - exit_gap(early)) / (late->own_exit - early->own_exit);
    }
    return count ? median(scratch, count) : 0;
}

/* Outside the meetings' span the possible lines fan out, so the farthest is a steepest one. Inside,
 * two lines are never farther apart than at one of the ends. */
static double error_at(const struct evidence *evidence, struct range drifts,
                       const struct clock_fit *fit, double at_ns)
{
    double estimate = fit->offset_ns + fit->drift * at_ns;
    struct range slowest = possible_offsets(evidence, drifts.low, at_ns);
    struct range fastest = possible_offsets(evidence, drifts.high, at_ns);
    return fmax(fmax(slowest.high, fastest.high) - estimate,
                estimate - fmin(slowest.low, fastest.low));
}

struct clock_fit clock_fit(struct meeting *meetings, size_t count, double from_ns, double to_ns)
{
    qsort(meetings, count, sizeof *meetings, compare_exits);
    struct evidence evidence = {meetings, count};
    struct range drifts;
    while (drifts = possible_drifts(&evidence), drifts.low > drifts.high)
        evidence.slack_ns = evidence.slack_ns ? evidence.slack_ns * 2 : MICROSECOND_NS;

    double *scratch = memory_zeroed(count, sizeof *scratch);
    struct clock_fit fit = {.drift = clamp(likely_drift(&evidence, scratch), drifts)};
    for (size_t i = 0; i < count; i++) {
        scratch[i] = exit_gap(&meetings[i]) - fit.drift * meetings[i].own_exit;
        from_ns = fmin(from_ns, meetings[i].own_entry);
        to_ns = fmax(to_ns, meetings[i].own_exit);
    }
    fit.offset_ns = clamp(median(scratch, count), possible_offsets(&evidence, fit.drift, 0));
    free(scratch);
    fit.error_ns = evidence.slack_ns + fmax(error_at(&evidence, drifts, &fit, from_ns),
                                            error_at(&evidence, drifts, &fit, to_ns));
    return fit;
}
