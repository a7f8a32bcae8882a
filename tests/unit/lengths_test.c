/* How `--light` estimates untimed work from a few samples. */
#include "collect/placing/fitting.h"
#include "collect/placing/graph_lengths.h"
#include "tapes.h"

#define TURN_NS 2.5e6 /* of another process */

static struct running_mean mean_of(size_t count, size_t first_far, size_t second_far)
{
    struct running_mean mean = {0};
    for (size_t i = 0; i < count; i++)
        running_mean_add(&mean, 2000 + (i == first_far || i == second_far ? TURN_NS : 0), 0, false);
    return mean;
}

static void one_far_sample_only_widens_the_error(void **state)
{
    (void)state;
    for (size_t far = 0; far < 10; far++) {
        struct running_mean mean = mean_of(10, far, SIZE_MAX);
        assert_float_equal(mean.mean, 2000, 1);
        assert_true(running_mean_error(&mean, 0, 1e9) >= TURN_NS / 10);
    }
}

static void two_far_samples_count_in_full(void **state)
{
    (void)state;
    for (size_t far = 0; far < 9; far++)
        assert_float_equal(mean_of(10, far, 9).mean, 2000 + 2 * TURN_NS / 10, 1);
}

static void a_far_sample_does_not_move_the_nodes_after_it(void **state)
{
    (void)state;
    struct graph_lengths *graph = NEW(struct graph_lengths);
    (void)VECTOR_AT(&graph->nodes, 2);
    for (int replay = 0; replay < 4; replay++) {
        uint64_t middle_ns = replay == 3 ? TURN_NS : 2000;
        struct node_timing_record nodes[] = {
            {.position = 2, .length_ns = 1000},
            {.position = 0, .offset_ns = 1000, .length_ns = middle_ns, .after = 1},
            {.position = 1, .offset_ns = 1000 + middle_ns + 500, .length_ns = 4000, .after = 2},
        };
        graph_learn(graph, &(struct node_timings){{.items = nodes, .count = 3}});
    }
    assert_float_equal(graph_guess(graph).length_ns, 7500, 1);
    graph_lengths_free(graph);
}

/* What is made of a kernel of usually 2 us, after which the device went on only at `end_ns`. */
static struct guess guess_until(double end_ns)
{
    struct piece piece = {PIECE_WORK, .guess = {2000, 100, 100, true}};
    pieces_fit(&piece, 1, 0, (struct known_end){END_STAMPED, end_ns});
    return piece.guess;
}

static void only_a_brief_delay_is_taken_for_the_devices_own(void **state)
{
    (void)state;
    assert_float_equal(guess_until(1e6).length_ns, 2000, 400);
    assert_float_equal(guess_until(1e6).error_ns, 1e6, 10e3);
    assert_float_equal(guess_until(10e6).length_ns, 10e6, 10e3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_far_sample_only_widens_the_error),
        cmocka_unit_test(two_far_samples_count_in_full),
        cmocka_unit_test(a_far_sample_does_not_move_the_nodes_after_it),
        cmocka_unit_test(only_a_brief_delay_is_taken_for_the_devices_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
