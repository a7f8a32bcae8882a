/* From the trials' times to the figures of format/costs.h. */
#include "base/ascending.h"
#include "base/macros.h"
#include "collect/costs/calibration.h"

#include <math.h>

/* A real program's calls are not the trials', and a host's speed drifts by a tenth. */
#define HOST_ERROR_SHARE 0.15
#define LEAST_ERROR_NS 25.0

#define NODES_BETWEEN (LARGE_GRAPH_NODES - SMALL_GRAPH_NODES)

/* A figure for each round. */
struct series {
    double ns[CALIBRATION_ROUNDS];
};

static struct series series_of(const struct trial_round *rounds, enum trial trial)
{
    struct series series;
    for (size_t i = 0; i < CALIBRATION_ROUNDS; i++)
        series.ns[i] = rounds[i].ns[trial];
    return series;
}

/* Each of the first, less a multiple of the second's, and then divided. */
static struct series less(struct series first, double factor, struct series second, double divisor)
{
    for (size_t i = 0; i < CALIBRATION_ROUNDS; i++)
        first.ns[i] = (first.ns[i] - factor * second.ns[i]) / divisor;
    return first;
}

static struct series steady(double ns)
{
    struct series series;
    for (size_t i = 0; i < CALIBRATION_ROUNDS; i++)
        series.ns[i] = ns;
    return series;
}

static struct series added(const struct trial_results *results, enum trial trial)
{
    return less(series_of(results->traced, trial), 1, series_of(results->untraced, trial), 1);
}

static struct cost_figure figure_of(struct series series, double error_share)
{
    qsort(series.ns, CALIBRATION_ROUNDS, sizeof *series.ns, doubles_ascending);
    double median = series.ns[CALIBRATION_ROUNDS / 2];
    double spread = series.ns[CALIBRATION_ROUNDS * 3 / 4] - series.ns[CALIBRATION_ROUNDS / 4];
    return (struct cost_figure){true, llround(median),
                                llround(spread / 2 + error_share * fabs(median) + 1)};
}

/* Tracing never makes a host faster, so less than nothing is noise. */
static struct cost_figure on_host(struct series series)
{
    struct cost_figure figure = figure_of(series, HOST_ERROR_SHARE);
    figure.error_ns -= LESSER(figure.ns, 0);
    figure.ns = GREATER(figure.ns, 0);
    return figure;
}

static struct cost_figure on_device(struct series series)
{
    struct cost_figure figure = figure_of(series, HOST_ERROR_SHARE / 2);
    figure.error_ns += (int64_t)LEAST_ERROR_NS;
    return figure;
}

/* An untraced time, less the length that the tape has for its operation. */
static struct cost_figure beyond_length(const struct trial_results *results, enum trial trial)
{
    double length_ns = results->operation_ns[trial];
    return length_ns ? on_device(less(series_of(results->untraced, trial), 1, steady(length_ns), 1))
                     : (struct cost_figure){0};
}

/* The tape's own times are steadier than the host's for a traced run, where it has them.
 *
 * An untraced gap below 0 says that tracing has made the kernel itself longer. How much depends on
 * the kernel: on an H200, 185 ns for the trials' and 25 ns for a language model's. So half of it is
 * taken, and the other half is error. */
static void split_period(const struct trial_results *results, enum trial trial,
                         struct cost_figure *cost, struct cost_figure *gap)
{
    struct series untraced = series_of(results->untraced, trial);
    double period_ns = results->period_ns[trial];
    *cost = on_device(period_ns ? less(steady(period_ns), 1, untraced, 1) : added(results, trial));
    *gap = beyond_length(results, trial);
    int64_t doubt_ns = LESSER(gap->ns, 0) / -2;
    cost->ns -= doubt_ns;
    cost->error_ns += doubt_ns;
    gap->ns += doubt_ns;
    gap->error_ns += doubt_ns;
}

static struct cost_figure recorded_launch(const struct trial_results *results, enum trial trial)
{
    return results->launch_ns[trial] ? on_host(steady(results->launch_ns[trial]))
                                     : (struct cost_figure){0};
}

static void split_replay(struct series small, struct series large, struct cost_figure *replay,
                         struct cost_figure *node)
{
    struct series each = less(large, 1, small, NODES_BETWEEN);
    *node = on_host(each);
    *replay = on_host(less(small, SMALL_GRAPH_NODES, each, 1));
}

void cost_figures_work_out(const struct trial_results *results, struct cost_figures *figures)
{
    struct cost_figure *of = figures->of;
    *figures = (struct cost_figures){0};
    of[COST_LAUNCH] = on_host(added(results, TRIAL_LAUNCH));
    of[COST_COLD_LAUNCH] = on_host(added(results, TRIAL_COLD_LAUNCH));
    of[COST_RECORDED_LAUNCH] = recorded_launch(results, TRIAL_LAUNCH);
    of[COST_RECORDED_COLD_LAUNCH] = recorded_launch(results, TRIAL_COLD_LAUNCH);
    of[COST_CALL] = on_host(added(results, TRIAL_CALL));
    of[COST_SCOPE] = on_host(added(results, TRIAL_SCOPE));
    of[COST_ROUND_TRIP] = on_host(added(results, TRIAL_ROUND_TRIP));
    of[COST_UNTRACED_LAUNCH] = on_host(series_of(results->untraced, TRIAL_LAUNCH));
    split_period(results, TRIAL_KERNEL, &of[COST_KERNEL], &of[COST_UNTRACED_KERNEL_GAP]);
    of[COST_UNTRACED_ROUND_TRIP] = beyond_length(results, TRIAL_ROUND_TRIP);
    if (!results->untraced[0].ns[TRIAL_NODE])
        return;
    split_period(results, TRIAL_NODE, &of[COST_NODE], &of[COST_UNTRACED_NODE_GAP]);
    split_replay(added(results, TRIAL_SMALL_REPLAY), added(results, TRIAL_LARGE_REPLAY),
                 &of[COST_REPLAY], &of[COST_REPLAY_NODE]);
    split_replay(series_of(results->untraced, TRIAL_SMALL_REPLAY),
                 series_of(results->untraced, TRIAL_LARGE_REPLAY), &of[COST_UNTRACED_REPLAY],
                 &of[COST_UNTRACED_REPLAY_NODE]);
}
