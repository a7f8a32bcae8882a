#include "base/macros.h"
#include "base/map.h"
#include "base/quantity.h"
#include "tapes.h"
#include "timeline/demangle.h"
#include "timeline/order.h"

static void a_map_agrees_with_an_array(void **state)
{
    enum { KEYS = 500 };
    void *expected[KEYS] = {0};
    struct map map = {0};
    uint64_t seed = 0;
    (void)state;
    for (uintptr_t step = 1; step < 200000; step++) {
        uint64_t key = next_random(&seed) % KEYS;
        assert_ptr_equal(map_get(&map, key << 20), expected[key]);
        if (next_random(&seed) % 2) {
            map_put(&map, key << 20, expected[key] = (void *)step);
        } else {
            assert_ptr_equal(map_remove(&map, key << 20), expected[key]);
            expected[key] = NULL;
        }
    }
    map_free(&map);
}

static void events_come_out_by_time_and_then_by_arrival(void **state)
{
    enum { EVENTS = 20000, ROUND = 500 };
    static struct ordered taken[EVENTS];
    uint64_t seed = 0;
    (void)state;
    for (uint64_t spread = 1; spread <= 256; spread *= 4) {
        struct lane lanes[5] = {0};
        struct order order = {0};
        size_t count = 0;
        for (uintptr_t i = 1; i <= EVENTS; i++) {
            int64_t now_ns = (int64_t)i / 10;
            struct ordered event = {now_ns + (int64_t)(next_random(&seed) % spread), (void *)i, i};
            order_add(&order, &lanes[next_random(&seed) % (spread < 16 ? 2 : 5)], &event, 1);
            if (i % ROUND == 0)
                count += order_take(&order, now_ns, taken + count, next_random(&seed) % ROUND);
        }
        count += order_take(&order, INT64_MAX, taken + count, EVENTS);
        assert_true(count == EVENTS && !order.count);
        for (const struct ordered *last = taken, *next = last + 1; next < taken + EVENTS;
             last = next++)
            assert_true(last->time_ns < next->time_ns ||
                        (last->time_ns == next->time_ns && last->subject < next->subject));
        order_free(&order);
    }
}

static void quantities_are_read_exactly_or_refused(void **state)
{
    struct error error;
    int64_t value;
    (void)state;
    assert_true(quantity_parse_duration(" 2 Min\r\n", &value, &error) && value == 120 * SECOND_NS);
    assert_true(quantity_parse_duration("86400.000000001s", &value, &error) &&
                value == 86400 * SECOND_NS + 1);
    assert_true(quantity_parse_duration(".5\u00b5s", &value, &error) && value == 500);
    assert_true(quantity_parse_duration("0", &value, &error) && value == 0);
    assert_true(quantity_parse_size("1.5GB", &value, &error) && value == 1500000000);
    assert_true(quantity_parse_size("64MiB", &value, &error) && value == 64 << 20);
    const char *bad[] = {"", "5", "s", "-1s", "1,5s", "1s 2", "1.2.3s", "1e3s", "999999999999d"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(quantity_parse_duration(bad[i], &value, &error));
}

static void only_cpp_symbols_are_demangled(void **state)
{
    struct buffer text = {0};
    (void)state;
    assert_false(demangle("f", &text) || demangle("_Z", &text) || demangle("_ZN3foo", &text));
    assert_true(demangle("_Z5scaleIfEvPT_i", &text));
    assert_string_equal(buffer_text(&text), "void scale<float>(float*, int)");
    VECTOR_FREE(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(events_come_out_by_time_and_then_by_arrival),
        cmocka_unit_test(quantities_are_read_exactly_or_refused),
        cmocka_unit_test(only_cpp_symbols_are_demangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
