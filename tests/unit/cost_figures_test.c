/* From the times of made-up trials, whose costs are known, to a tape's figures. */
#include "analysis/costs.h"
#include "base/macros.h"
#include "collect/costs/calibration.h"
#include "tapes.h"

/* A machine whose speed drifts from round to round, and that is busy during one. */
static struct cost_figures figures_with(double node_length_ns)
{
    struct trial_results results = {
        .launch_ns = {[TRIAL_LAUNCH] = 5000, [TRIAL_COLD_LAUNCH] = 13000},
        .operation_ns = {[TRIAL_KERNEL] = 20000, [TRIAL_NODE] = node_length_ns},
        .period_ns = {[TRIAL_KERNEL] = 21100, [TRIAL_NODE] = node_length_ns + 100},
    };
    for (int round = 0; round < CALIBRATION_ROUNDS; round++) {
        double *untraced = results.untraced[round].ns, *traced = results.traced[round].ns;
        untraced[TRIAL_LAUNCH] = 4000 + 100 * round;
        traced[TRIAL_LAUNCH] = untraced[TRIAL_LAUNCH] + (round == 3 ? 900000 : 1500);
        untraced[TRIAL_COLD_LAUNCH] = 8000;
        traced[TRIAL_COLD_LAUNCH] = 8000 + 5500;
        untraced[TRIAL_CALL] = 500;
        traced[TRIAL_CALL] = 480;
        untraced[TRIAL_SMALL_REPLAY] = 2000 + 5 * SMALL_GRAPH_NODES;
        untraced[TRIAL_LARGE_REPLAY] = 2000 + 5 * LARGE_GRAPH_NODES;
        traced[TRIAL_SMALL_REPLAY] = 5000 + 905 * SMALL_GRAPH_NODES;
        traced[TRIAL_LARGE_REPLAY] = 5000 + 905 * LARGE_GRAPH_NODES;
        untraced[TRIAL_KERNEL] = 21000;
        untraced[TRIAL_NODE] = 2000;
    }
    struct cost_figures figures;
    cost_figures_work_out(&results, &figures);
    return figures;
}

static void each_figure_is_the_planted_one(void **state)
{
    (void)state;
    struct cost_figures figures = figures_with(1960);
    static const int64_t planted[][2] = {
        {COST_LAUNCH, 1500},
        {COST_COLD_LAUNCH, 5500},
        {COST_REPLAY, 3000},
        {COST_REPLAY_NODE, 900},
        {COST_UNTRACED_REPLAY, 2000},
        {COST_UNTRACED_REPLAY_NODE, 5},
        {COST_KERNEL, 100},
        {COST_UNTRACED_KERNEL_GAP, 1000},
        {COST_NODE, 60},
        {COST_UNTRACED_NODE_GAP, 40},
        {COST_CALL, 0},
    };
    for (size_t i = 0; i < COUNT_OF(planted); i++)
        assert_int_equal(figures.of[planted[i][0]].ns, planted[i][1]);
    assert_in_range(figures.of[COST_LAUNCH].error_ns, 1, 300);
    assert_true(figures.of[COST_CALL].error_ns >= 20);
    assert_false(figures.of[COST_UNTRACED_ROUND_TRIP].is_known);
}

static void the_bound_holds_for_kernels_that_tracing_lengthens_and_those_it_does_not(void **state)
{
    (void)state;
    struct cost_figure node = figures_with(2200).of[COST_NODE];
    assert_int_equal(node.ns, 200);
    assert_true(node.ns - node.error_ns <= 100 && node.ns + node.error_ns >= 300);
}

static void a_launch_costs_between_the_warm_and_the_cold(void **state)
{
    (void)state;
    const struct costs costs = {{[COST_LAUNCH] = {true, 1000, 100},
                                 [COST_COLD_LAUNCH] = {true, 5000, 500},
                                 [COST_RECORDED_LAUNCH] = {true, 5000, 1}},
                                .coldness_a_ns = 1.0 / (13000 - 5000)};
    assert_float_equal(cost_of_launch_ns(&costs, launch_coldness(&costs, 3000, 0), 0), 1000, 1);
    assert_float_equal(cost_of_launch_ns(&costs, launch_coldness(&costs, 7000, 0), 0), 2000, 1);
    assert_float_equal(cost_of_launch_ns(&costs, launch_coldness(&costs, 1000000, 0), 0), 5000, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_figure_is_the_planted_one),
        cmocka_unit_test(the_bound_holds_for_kernels_that_tracing_lengthens_and_those_it_does_not),
        cmocka_unit_test(a_launch_costs_between_the_warm_and_the_cold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
