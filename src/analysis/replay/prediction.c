/* Runs a predictor's replays with some changes, and makes estimates of their steps' times. */
#include "analysis/replay/predictor.h"
#include "analysis/replay/tracing.h"

#include <math.h>
#include <string.h>

/* What a bound takes in besides the doubts about each weight, as shares of: */
#define OF_A_STEP 0.015         /* the step, for the device's own drift */
#define OF_HOST_TIME 0.08       /* the part that the host sets, which drifts more */
#define OF_A_GAIN 0.02          /* what a change gains, for what else it changes */
#define OF_A_DOUBTFUL_GAIN 0.15 /* the same, where edges are missing */
/* A device that gets no rest reaches its power limit, and long kernels then run slower. This is of
 * their time, for each whole step that they fill in addition. */
#define OF_LESS_REST 0.3
#define LONG_KERNEL_NS (50 * MICROSECOND_NS)

enum { LIKELY_RUN, SLOWEST_RUN, QUICKEST_RUN, RUNS };

struct outcome {
    int64_t recorded_ns, ns[RUNS], host_ns;
    int64_t power_ns; /* by which less rest may slow its kernels */
    const struct process *process;
    const struct change *limits;
    uint32_t operations;
};

struct outcomes {
    struct outcome *items;
    size_t count, capacity;
};

struct forecaster {
    const struct predictor *predictor;
    struct scenario scenario;
    unsigned wishes;
    struct outcomes *by_group;
    struct prediction prediction;
};

static void run_replay(struct forecaster *forecaster, const struct replay *replay, int run,
                       struct timing *timing, struct step_time *times, struct step_floor *floors)
{
    double lean = run == LIKELY_RUN ? 0 : run == SLOWEST_RUN ? -1 : 1;
    memset(floors, 0, replay->steps.count * sizeof *floors);
    if (!(forecaster->wishes & WISH_AS_TRACED))
        tracing_take_out(replay, lean, timing->weights);
    scenario_apply(&forecaster->scenario, replay, lean, timing->weights, floors);
    for (size_t i = 0; run == QUICKEST_RUN && i < replay->graph.edges.count; i++)
        if (replay->graph.edges.items[i].inferred && !replay->graph.edges.items[i].binds &&
            replay->graph.edges.items[i].kind == EDGE_CROSSING)
            timing->weights[i] = DROPPED;
    timing_run(timing, &replay->graph);
    replay_time_steps(replay, timing, times);
    for (size_t i = 0; i < replay->steps.count; i++)
        if (scenario_is_punctual(&forecaster->scenario, replay->steps.items[i].process))
            times[i].end_node = NONE;
}

static void follow_paths(struct forecaster *forecaster, const struct replay *replay,
                         const struct timing *timing, const struct step_time *times,
                         struct outcome *outcomes)
{
    const struct predictor *predictor = forecaster->predictor;
    struct critical_path *path = &forecaster->prediction.path;
    double *weights = memory_zeroed(replay->steps.count, sizeof *weights);
    for (size_t i = 0; i < replay->steps.count; i++) {
        uint32_t position = replay->steps.items[i].group;
        const struct predicted_group *group = &predictor->groups.items[position];
        if (times[i].end_node == NONE)
            continue;
        if (forecaster->wishes & WISH_WHOLE_PATH ||
            (forecaster->wishes & WISH_USUAL_PATH && position == predictor->usual))
            weights[i] = (double)group->total_ns / fmax(group->drawn_ns, 1);
        outcomes[i].host_ns = critical_path_add(weights[i] > 0 ? path : NULL, replay,
                                                &predictor->sites, timing, &times[i], weights[i]);
    }
    if (forecaster->wishes & (WISH_WHOLE_PATH | WISH_USUAL_PATH))
        critical_path_add_slack(path, replay, timing, times, weights);
    free(weights);
}

static void judge_power(const struct replay *replay, const struct timing *timing,
                        struct outcome *outcomes)
{
    struct load {
        double recorded_ns, ns;
    } *loads = memory_zeroed(replay->steps.count, sizeof *loads);
    for (uint32_t i = 0; i < replay->stretch->operations.count; i++) {
        const struct kept_operation *operation = &replay->stretch->operations.items[i];
        int64_t recorded_ns = operation->end_ns - operation->start_ns;
        const int64_t *times_ns = &timing->times_ns[operation_start(replay, i)];
        if (replay->operations[i].in_step && recorded_ns >= LONG_KERNEL_NS && !operation->part &&
            operation->work->kind == OPERATION_KERNEL) {
            loads[replay->operations[i].step].recorded_ns += (double)recorded_ns;
            loads[replay->operations[i].step].ns += (double)(times_ns[1] - times_ns[0]);
        }
    }
    for (size_t i = 0; i < replay->steps.count; i++) {
        double step_ns = fmax((double)outcomes[i].ns[LIKELY_RUN], 1);
        double before =
            fmin(loads[i].recorded_ns / fmax((double)replay->steps.items[i].wall_ns, 1), 1);
        double after = fmin(loads[i].ns / step_ns, 1);
        outcomes[i].power_ns = llround(OF_LESS_REST * fmax(after - before, 0) * after * step_ns);
    }
    free(loads);
}

static void add_outcomes(struct forecaster *forecaster, const struct replay *replay)
{
    size_t count = replay->steps.count;
    struct timing timing = timing_new(&replay->graph);
    struct step_time *times = memory_zeroed(count, sizeof *times);
    struct step_floor *floors = memory_zeroed(count, sizeof *floors);
    struct outcome *outcomes = memory_zeroed(count, sizeof *outcomes);
    for (int run = 0; run < (forecaster->wishes & WISH_BOUNDS ? RUNS : 1); run++) {
        run_replay(forecaster, replay, run, &timing, times, floors);
        for (size_t i = 0; i < count; i++) {
            for (int later = run; later < RUNS; later++)
                outcomes[i].ns[later] = GREATER(times[i].ns, floors[i].ns);
            if (run == LIKELY_RUN && floors[i].ns > times[i].ns)
                outcomes[i].limits = floors[i].change;
        }
        if (run == LIKELY_RUN && forecaster->wishes & ~(unsigned)WISH_AS_TRACED)
            follow_paths(forecaster, replay, &timing, times, outcomes);
        if (run == LIKELY_RUN && forecaster->wishes & WISH_BOUNDS)
            judge_power(replay, &timing, outcomes);
    }
    for (size_t i = 0; i < count; i++) {
        const struct replayed_step *step = &replay->steps.items[i];
        outcomes[i].recorded_ns = step->wall_ns;
        outcomes[i].process = step->process;
        outcomes[i].operations = step->operations;
        if (times[i].end_node != NONE)
            VECTOR_PUSH(&forecaster->by_group[step->group], outcomes[i]);
    }
    free(outcomes);
    free(floors);
    free(times);
    timing_free(&timing);
}

struct process_sum {
    double ns, count;
};

/* Ranks that no longer wait for each other still have to keep step, so the slowest sets the pace.
 */
static void keep_slowest_process(struct outcomes *outcomes)
{
    VECTOR(struct process_sum) sums = {0};
    const struct process *slowest = NULL;
    double most_ns = -1;
    VECTOR_EACH (outcome, outcomes) {
        VECTOR_AT(&sums, outcome->process->index)->ns += (double)outcome->ns[LIKELY_RUN];
        sums.items[outcome->process->index].count++;
    }
    VECTOR_EACH (outcome, outcomes) {
        double ns =
            sums.items[outcome->process->index].ns / sums.items[outcome->process->index].count;
        slowest = ns > most_ns ? outcome->process : slowest;
        most_ns = fmax(most_ns, ns);
    }
    size_t count = 0;
    VECTOR_EACH (outcome, outcomes)
        if (outcome->process == slowest)
            outcomes->items[count++] = *outcome;
    outcomes->count = count;
    VECTOR_FREE(&sums);
}

static int by_recorded(const void *left, const void *right)
{
    const struct outcome *a = left, *b = right;
    return a->recorded_ns != b->recorded_ns ? COMPARE(a->recorded_ns, b->recorded_ns)
                                            : COMPARE(a->ns[LIKELY_RUN], b->ns[LIKELY_RUN]);
}

/* Of one figure of some outcomes, which is given by that of the first. */
static double quantile_among(const int64_t *first, size_t count, double share)
{
    int64_t *values = memory_zeroed(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] =
            *(const int64_t *)(const void *)((const char *)first + i * sizeof(struct outcome));
    int64_t value = quantile_of(values, count, share);
    free(values);
    return (double)value;
}

/* How much of what makes one recorded step longer than another stays in the prediction. The
 * outcomes are in order of their recorded times. */
static double slope_of(const struct outcomes *outcomes)
{
    size_t half = (outcomes->count + 1) / 2;
    const struct outcome *lower = outcomes->items, *upper = lower + outcomes->count - half;
    double recorded_ns = quantile_among(&upper->recorded_ns, half, 0.5) -
                         quantile_among(&lower->recorded_ns, half, 0.5);
    double ns = quantile_among(upper->ns, half, 0.5) - quantile_among(lower->ns, half, 0.5);
    if (recorded_ns <= 0)
        return fmin((double)lower->ns[LIKELY_RUN] / fmax((double)lower->recorded_ns, 1), 1);
    return fmax(0, fmin(ns / recorded_ns, 1));
}

/* The median of the drawn steps, moved by what the median of all says of the draw. */
static struct estimate estimate_step(const struct predicted_group *group, struct outcomes *outcomes)
{
    const struct outcome *first = outcomes->items;
    size_t count = outcomes->count, limited = 0;
    struct estimate estimate = {count};
    double recorded_ns = 0, ns[RUNS];
    VECTOR_SORT(outcomes, by_recorded);
    VECTOR_EACH (outcome, outcomes) {
        recorded_ns += (double)outcome->recorded_ns;
        estimate.total_ns += (double)outcome->ns[LIKELY_RUN];
        if (outcome->limits && ++limited * 2 > count)
            estimate.limits = outcome->limits;
    }
    estimate.total_ns *= (double)group->total_ns / fmax(recorded_ns, 1);
    for (int run = 0; run < RUNS; run++)
        ns[run] = quantile_among(&first->ns[run], count, 0.5);
    double missed_ns = (double)group->median_ns - quantile_among(&first->recorded_ns, count, 0.5);
    double spread_ns =
        quantile_among(first->ns, count, 0.75) - quantile_among(first->ns, count, 0.25);
    double doubt_ns =
        fmax(fabs(ns[SLOWEST_RUN] - ns[LIKELY_RUN]), fabs(ns[LIKELY_RUN] - ns[QUICKEST_RUN]));
    /* A host's pace drifts over seconds, so more steps do not make up for it. */
    estimate.drift_ns = llround(quantile_among(&first->host_ns, count, 0.75) -
                                quantile_among(&first->host_ns, count, 0.25));
    double drift_ns = fmax(OF_HOST_TIME * quantile_among(&first->host_ns, count, 0.5),
                           fmin((double)estimate.drift_ns, spread_ns));
    estimate.ns = llround(fmax(ns[LIKELY_RUN] + slope_of(outcomes) * missed_ns, 0));
    estimate.power_ns = llround(quantile_among(&first->power_ns, count, 0.5));
    estimate.error_ns = estimate.power_ns +
                        llround(doubt_ns + hypot(drift_ns, noise_factor((double)count) * spread_ns /
                                                               sqrt((double)count)));
    return estimate;
}

/* Each stretch's gain stands for that of as many operations among those that were not drawn, or in
 * a step for that of as much time. */
static struct estimate estimate_by_pieces(const struct predictor *predictor,
                                          const struct predicted_group *group,
                                          const struct outcomes *outcomes)
{
    const struct draw *draw = &predictor->draw;
    double whole_ns = (double)group->median_ns, count = (double)outcomes->count;
    double gains_ns[RUNS] = {0}, squares = 0, operations = 0, host_ns = 0, power_ns = 0;
    VECTOR_EACH (outcome, outcomes) {
        for (int run = 0; run < RUNS; run++)
            gains_ns[run] += (double)(outcome->recorded_ns - outcome->ns[run]);
        operations += outcome->operations;
        host_ns += (double)outcome->host_ns;
        power_ns += (double)outcome->power_ns;
    }
    const struct kept_stretch *first = draw->kept.items[0];
    bool is_whole = draw->part <= 1 && first->starts_part && first->to_ns == INT64_MAX;
    double scale =
        is_whole ? 1 : (double)draw->operations / GREATER(draw->part, 1) / fmax(operations, 1);
    if (predictor->has_steps) {
        is_whole = false;
        scale = whole_ns / fmax(group->drawn_ns, 1);
    }
    VECTOR_EACH (outcome, outcomes) {
        double expected_ns = gains_ns[LIKELY_RUN] * outcome->operations / fmax(operations, 1);
        squares += pow((double)(outcome->recorded_ns - outcome->ns[LIKELY_RUN]) - expected_ns, 2);
    }
    double noise_ns = is_whole    ? 0
                      : count < 2 ? fabs(gains_ns[LIKELY_RUN])
                                  : noise_factor(count) * sqrt(squares * count / (count - 1));
    double doubt_ns = fmax(fabs(gains_ns[SLOWEST_RUN] - gains_ns[LIKELY_RUN]),
                           fabs(gains_ns[LIKELY_RUN] - gains_ns[QUICKEST_RUN]));
    double ns = fmin(fmax(whole_ns - scale * gains_ns[LIKELY_RUN], 0), 0x1p60);
    double error_ns = scale * (power_ns + doubt_ns + hypot(OF_HOST_TIME * host_ns, noise_ns));
    return (struct estimate){outcomes->count,
                             llround(ns),
                             llround(fmin(error_ns, 0x1p60)),
                             llround(fmin(scale * power_ns, 0x1p60)),
                             0,
                             ns * (double)group->count,
                             outcomes->items->limits};
}

static void widen(const struct predictor *predictor, const struct predicted_group *group,
                  struct estimate *estimate)
{
    bool is_doubtful = predictor->has_steps && predictor->is_piecewise;
    for (enum unknown unknown = 0; unknown < UNKNOWN_COUNT; unknown++)
        is_doubtful |= predictor->unknowns[unknown] > 0;
    int64_t before_ns = group->untraced.steps ? group->untraced.ns : group->median_ns;
    double gain_ns = fmin(fabs((double)(before_ns - estimate->ns)), (double)estimate->ns);
    estimate->error_ns += llround(OF_A_STEP * (double)estimate->ns +
                                  (is_doubtful ? OF_A_DOUBTFUL_GAIN : OF_A_GAIN) * gain_ns);
}

struct prediction predict(const struct predictor *predictor, const struct changes *changes,
                          unsigned wishes)
{
    struct forecaster forecaster = {predictor, {changes, &predictor->sites}, wishes};
    struct prediction *prediction = &forecaster.prediction;
    forecaster.by_group = memory_zeroed(predictor->groups.count + 1, sizeof *forecaster.by_group);
    VECTOR_EACH (replay, &predictor->replays)
        add_outcomes(&forecaster, replay);
    for (size_t i = 0; i < predictor->groups.count; i++) {
        const struct predicted_group *group = &predictor->groups.items[i];
        struct outcomes *outcomes = &forecaster.by_group[i];
        struct estimate estimate = {0};
        if (!predictor->is_piecewise && changes_of_kind(changes, CHANGE_OVERLAP_COMMUNICATION))
            keep_slowest_process(outcomes);
        if (outcomes->count) {
            estimate = predictor->is_piecewise ? estimate_by_pieces(predictor, group, outcomes)
                                               : estimate_step(group, outcomes);
            widen(predictor, group, &estimate);
        }
        prediction->total_ns += estimate.total_ns;
        VECTOR_PUSH(&prediction->groups, estimate);
        VECTOR_FREE(outcomes);
    }
    critical_path_finish(&prediction->path, &forecaster.scenario, predictor->own_code);
    prediction->took_effect = forecaster.scenario.took_effect;
    scenario_free(&forecaster.scenario);
    free(forecaster.by_group);
    return *prediction;
}

void prediction_free(struct prediction *prediction)
{
    VECTOR_FREE(&prediction->groups);
    critical_path_free(&prediction->path);
}
