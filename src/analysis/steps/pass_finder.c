#include "analysis/steps/pass_finder.h"

#include <math.h>

enum { MOST_HELD = 2048, MOST_LAYERS = 128, LEAST_PASSES = 3 };

/* In standard deviations of what chance would give. */
#define LEAST_EVIDENCE 3.3
#define LEAST_SLOWER_SHARE 0.8
#define LEAST_SLOWING 1.02

struct pass_finder *pass_finder_new(uint64_t entries, const struct step_mark *mark,
                                    int64_t launch_ns)
{
    struct pass_finder *finder = NEW(struct pass_finder);
    finder->entries = entries;
    pass_finder_hold(finder, mark, launch_ns);
    return finder;
}

bool pass_finder_hold(struct pass_finder *finder, const struct step_mark *mark, int64_t launch_ns)
{
    if (finder->held.count == MOST_HELD)
        return false;
    VECTOR_PUSH(&finder->held, (struct layer_start){*mark, launch_ns});
    return true;
}

/* Of the layer that ends where this one starts. */
static uint64_t operations_before(const struct layer_start *start)
{
    return start->mark.figures.of[FIGURE_OPERATIONS] - start[-1].mark.figures.of[FIGURE_OPERATIONS];
}

static size_t period_of_launches(const struct pass_finder *finder)
{
    const struct layer_start *held = finder->held.items;
    size_t count = finder->held.count;
    for (size_t period = 1; period <= MOST_LAYERS && period * LEAST_PASSES <= count; period++) {
        size_t unlike = 0;
        /* The first pass may launch more than the others. */
        for (size_t i = 2 * period + 1; i < count; i++)
            unlike += operations_before(&held[i]) != operations_before(&held[i - period]);
        if (unlike * 4 * MOST_LAYERS <= count)
            return period;
    }
    return 1;
}

static int compare_times(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* How surely each `period`th unit of `stride` layers is slower to come than those before it. */
static double evidence_for(const struct pass_finder *finder, size_t stride, size_t period)
{
    const struct layer_start *held = finder->held.items;
    size_t passes = (finder->held.count - 1) / (stride * period), slower = 0;
    for (size_t pass = 0; pass < passes; pass++) {
        int64_t took_ns[MOST_LAYERS];
        for (size_t i = 0; i < period; i++) {
            const struct layer_start *end = held + (pass * period + i + 1) * stride;
            took_ns[i] = end->launch_ns - end[-1].launch_ns;
        }
        qsort(took_ns, period - 1, sizeof *took_ns, compare_times);
        int64_t usual_ns = took_ns[(period - 1) / 2];
        slower += (double)took_ns[period - 1] > LEAST_SLOWING * (double)usual_ns;
    }
    if ((double)slower < LEAST_SLOWER_SHARE * (double)passes || !passes)
        return 0;
    return (2 * (double)slower - (double)passes) / sqrt((double)passes);
}

bool pass_finder_decide(struct pass_finder *finder)
{
    size_t stride = period_of_launches(finder);
    double most = LEAST_EVIDENCE;
    finder->period = stride;
    finder->is_decided = true;
    for (size_t period = 2; period * stride <= MOST_LAYERS; period++) {
        double evidence = evidence_for(finder, stride, period);
        if (evidence > most) {
            most = evidence;
            finder->period = period * stride;
            finder->is_timed = true;
        }
    }
    if (finder->period == 1)
        VECTOR_FREE(&finder->held);
    return finder->period > 1;
}

void pass_finder_free(struct pass_finder *finder)
{
    if (finder)
        VECTOR_FREE(&finder->held);
    free(finder);
}
