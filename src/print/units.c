#include "print/units.h"

#include "base/macros.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>

struct number_text count_text(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count), first = count < 0;
    struct number_text result = {{0}};
    for (int i = 0, at = 0; i < length; i++) {
        if (i > first && (length - i) % 3 == 0)
            result.text[at++] = ',';
        result.text[at++] = digits[i];
    }
    return result;
}

/* Steps through units that are each 1,000 times the last. `whole` is for the smallest. */
static struct number_text scaled(double value, const char *const *units, size_t count, bool whole)
{
    size_t unit = 0;
    for (; unit + 1 < count && fabs(value) >= 999.5; unit++)
        value /= 1000;
    int decimals = (whole && !unit) || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    struct number_text result;
    if (fabs(value) < 1e9)
        snprintf(result.text, sizeof result.text, "%.*f%s", decimals, value, units[unit]);
    else
        snprintf(result.text, sizeof result.text, "%.2e%s", value, units[unit]);
    return result;
}

struct number_text duration_text(int64_t duration_ns)
{
    static const char *const units[] = {" ns", " us", " ms", " s"};
    double seconds = (double)duration_ns / 1e9;
    if (fabs(seconds) >= 7200)
        return scaled(seconds / 3600, (const char *[]){" h"}, 1, false);
    if (fabs(seconds) >= 999.5)
        return scaled(seconds / 60, (const char *[]){" min"}, 1, false);
    return duration_ns ? scaled((double)duration_ns, units, COUNT_OF(units), true)
                       : (struct number_text){"0"};
}

struct number_text time_text(int64_t time_ns)
{
    struct number_text result;
    snprintf(result.text, sizeof result.text, "%.6f s", (double)time_ns / 1e9);
    return result;
}

struct number_text bytes_text(double bytes)
{
    static const char *const units[] = {" B", " kB", " MB", " GB", " TB", " PB", " EB"};
    return scaled(bytes, units, COUNT_OF(units), true);
}

struct number_text byte_rate_text(double bytes_a_second)
{
    static const char *const units[] = {" B/s", " kB/s", " MB/s", " GB/s", " TB/s", " PB/s"};
    return scaled(bytes_a_second, units, COUNT_OF(units), false);
}

struct number_text flop_rate_text(double flops_a_second)
{
    static const char *const units[] = {" FLOP/s",  " kFLOP/s", " MFLOP/s",
                                        " GFLOP/s", " TFLOP/s", " PFLOP/s"};
    return scaled(flops_a_second, units, COUNT_OF(units), false);
}

struct number_text share_text(double share)
{
    struct number_text result = {"<0.1%"};
    if (share <= 0 || share >= 0.0005)
        snprintf(result.text, sizeof result.text, "%.1f%%", share * 100);
    return result;
}

struct number_text change_text(double change)
{
    struct number_text result;
    snprintf(result.text, sizeof result.text, fabs(change) < 10 ? "%+.1f%%" : "%+.0f%%",
             change * 100);
    return result;
}

struct number_text real_text(double value)
{
    static const char *const units[] = {"", "k", "M", "G", "T", "P"};
    struct number_text result;
    if (fabs(value) >= 1e5)
        return scaled(value, units, COUNT_OF(units), false);
    if (fabs(value) >= 100)
        return count_text(llround(value));
    snprintf(result.text, sizeof result.text, "%.3g", value);
    return result;
}
