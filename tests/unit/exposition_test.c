#include "base/macros.h"
#include "live/metrics/exposition.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { KERNELS = 1000 };

static void series_are_bounded_and_add_up(void **state)
{
    (void)state;
    static char texts[KERNELS][32];
    static struct name names[KERNELS];
    struct exposition exposition = {0};
    struct run_totals reading = {0};
    struct buffer text = {0};
    for (uint32_t i = 0; i < KERNELS; i++) {
        int length = snprintf(texts[i], sizeof texts[i], "k\"\n\xff%u", i);
        names[i] = (struct name){i + 1, (uint32_t)length, texts[i]};
        VECTOR_PUSH(&reading.kernels, (struct kernel_totals){&names[i], NULL, 1, 1000});
        text.count = 0;
        exposition_write(&exposition, &reading, &text);
    }
    long series = 0, runs = 0;
    for (const char *at = buffer_text(&text); (at = strstr(at, "\ngputape_kernel_runs_total{"));
         series++) {
        at = strstr(at, "} ");
        runs += strtol(at + 2, NULL, 10);
    }
    assert_int_equal(series, 101);
    assert_int_equal(runs, KERNELS);
    assert_non_null(strstr(buffer_text(&text), "runs_total{kernel=\"k\\\"\\\\n\\\\xff7\"} 1\n"));
    VECTOR_FREE(&text);
    run_totals_free(&reading);
    exposition_free(&exposition);
}

static void only_64_devices_have_series(void **state)
{
    enum { DEVICES = 70 };
    static struct device devices[DEVICES];
    static const struct name name = {1, 3, "GPU"};
    struct exposition exposition = {0};
    struct run_totals reading = {0};
    struct buffer text = {0};
    (void)state;
    VECTOR_PUSH(&reading.devices, (struct device_totals){0}); /* indices count from 1 */
    for (uint32_t i = 0; i < DEVICES; i++) {
        devices[i] = (struct device){i + 1, i, API_CUDA, &name, &name, &name};
        VECTOR_PUSH(&reading.devices, (struct device_totals){&devices[i], 1, 1000});
    }
    exposition_write(&exposition, &reading, &text);
    long series = 0;
    for (const char *at = buffer_text(&text); (at = strstr(at + 1, "busy_seconds_total{"));)
        series++;
    assert_int_equal(series, 64);
    VECTOR_FREE(&text);
    run_totals_free(&reading);
    exposition_free(&exposition);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(series_are_bounded_and_add_up),
                                       cmocka_unit_test(only_64_devices_have_series)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
