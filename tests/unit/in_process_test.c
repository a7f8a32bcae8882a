/* What the runtime lends to back ends: the map of handles, and the count of work in flight. */
#include "base/clock.h"
#include "runtime/handle_map.h"
#include "runtime/in_flight.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static bool is_odd(uint64_t key, uint64_t value, void *visits)
{
    (void)value;
    ++*(size_t *)visits;
    return key % 2;
}

static void a_map_agrees_with_an_array(void **state)
{
    enum { KEYS = 300, LIMIT = 100 };
    static struct gtrt_map map = {.limit = LIMIT};
    uint64_t values[KEYS] = {0}, replaced;
    size_t count = 0;
    unsigned seed = 1;
    (void)state;
    for (uint64_t step = 1; step <= 200000; step++) {
        uint64_t key = (uint64_t)rand_r(&seed) % KEYS, old = values[key];
        bool fits = old || count < LIMIT;
        switch (rand_r(&seed) % 3) {
        case 0:
            values[key] = old ? old : fits ? step : 0;
            assert_int_equal(gtrt_map_add(&map, key, step), values[key]);
            break;
        case 1:
            values[key] = fits ? step : 0;
            assert_int_equal(gtrt_map_put(&map, key, step, &replaced), fits);
            assert_int_equal(replaced, old);
            break;
        default:
            values[key] = 0;
            assert_int_equal(gtrt_map_remove(&map, key), old);
        }
        count += (size_t)(!!values[key] - !!old);
        assert_int_equal(gtrt_map_find(&map, step % KEYS), values[step % KEYS]);
    }
    size_t visits = 0;
    gtrt_map_sweep(&map, is_odd, &visits);
    assert_int_equal(visits, count);
    for (uint64_t key = 0; key < KEYS; key++)
        assert_int_equal(gtrt_map_find(&map, key), key % 2 ? 0 : values[key]);
}

static void a_pushed_value_hides_the_earlier_one(void **state)
{
    static struct gtrt_map map = {.limit = 2};
    (void)state;
    assert_true(gtrt_map_push(&map, 7, 1) && gtrt_map_push(&map, 7, 2));
    assert_false(gtrt_map_push(&map, 7, 3));
    assert_int_equal(gtrt_map_remove(&map, 7), 2);
    assert_int_equal(gtrt_map_find(&map, 7), 1);
    gtrt_map_sweep(&map, NULL, NULL);
    assert_int_equal(gtrt_map_find(&map, 7), 0);
}

enum { STEADY_KEYS = 8, PASSING_KEYS = 8 };
static struct gtrt_map busy_map = {.limit = STEADY_KEYS + PASSING_KEYS};
static atomic_bool is_done;

static void *churn(void *unused)
{
    for (uint64_t key = STEADY_KEYS; !is_done; key++) {
        gtrt_map_add(&busy_map, key, ~key);
        if (key >= STEADY_KEYS + PASSING_KEYS - 1)
            gtrt_map_remove(&busy_map, key - (PASSING_KEYS - 1));
    }
    return unused;
}

static void readers_and_children_never_see_half_a_change(void **state)
{
    (void)state;
    for (uint64_t key = 0; key < STEADY_KEYS; key++)
        gtrt_map_add(&busy_map, key, ~key);
    pthread_t writer;
    pthread_create(&writer, NULL, churn, NULL);
    size_t wrong = 0;
    for (int round = 0; round < 20; round++) {
        for (uint64_t i = 0; i < 1000000; i++)
            wrong += gtrt_map_find(&busy_map, i % STEADY_KEYS) != ~(i % STEADY_KEYS);
        int status = -1;
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            _exit(gtrt_map_remove(&busy_map, 3) != ~UINT64_C(3));
        }
        waitpid(child, &status, 0);
        wrong += status != 0;
    }
    is_done = true;
    pthread_join(writer, NULL);
    assert_int_equal(wrong, 0);
}

static void collect_nothing(void)
{
}

static bool is_drained(enum api api)
{
    return gtrt_in_flight_drain(api, 0, collect_nothing);
}

static uint32_t earlier_ticket, later_ticket;

static void finish_earlier_and_launch_more(void)
{
    later_ticket = gtrt_in_flight_add(API_HSA);
    gtrt_in_flight_remove(earlier_ticket, 1);
}

static void a_drain_waits_for_earlier_work_of_its_api_alone(void **state)
{
    (void)state;
    earlier_ticket = gtrt_in_flight_add(API_HSA);
    gtrt_in_flight_share(earlier_ticket);
    gtrt_in_flight_remove(earlier_ticket, 1);
    assert_false(is_drained(API_HSA));
    assert_true(is_drained(API_HIP));
    assert_true(gtrt_in_flight_drain(API_HSA, 0, finish_earlier_and_launch_more));
    assert_false(is_drained(API_HSA));
    gtrt_in_flight_remove(later_ticket, 1);
    assert_true(is_drained(API_HSA));
}

static void work_is_awaited_through_any_number_of_watermarks(void **state)
{
    uint32_t tickets[1000];
    (void)state;
    for (size_t i = 0; i < COUNT_OF(tickets); i++) {
        tickets[i] = gtrt_in_flight_add(API_OPENCL);
        assert_in_range(tickets[i], 1, (1 << GTRT_TICKET_BITS) - 1);
        gtrt_in_flight_report(API_OPENCL);
    }
    for (size_t i = 0; i < COUNT_OF(tickets); i++) {
        assert_false(is_drained(API_OPENCL));
        gtrt_in_flight_remove(tickets[i * 7 % COUNT_OF(tickets)], 1);
    }
    assert_true(is_drained(API_OPENCL));
}

static void the_oldest_work_is_overdue_once(void **state)
{
    struct gtrt_oldest stuck = {0}, moving = {0}, empty = {0};
    (void)state;
    assert_false(gtrt_oldest_is_overdue(&stuck, 1) || gtrt_oldest_is_overdue(&moving, 1));
    clock_sleep_ns(GTRT_OVERDUE_NS);
    assert_true(gtrt_oldest_is_overdue(&stuck, 1));
    assert_false(gtrt_oldest_is_overdue(&stuck, 1));
    assert_false(gtrt_oldest_is_overdue(&moving, 2) || gtrt_oldest_is_overdue(&empty, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(a_pushed_value_hides_the_earlier_one),
        cmocka_unit_test(readers_and_children_never_see_half_a_change),
        cmocka_unit_test(a_drain_waits_for_earlier_work_of_its_api_alone),
        cmocka_unit_test(work_is_awaited_through_any_number_of_watermarks),
        cmocka_unit_test(the_oldest_work_is_overdue_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
