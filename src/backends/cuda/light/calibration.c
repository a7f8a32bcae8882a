#include "calibration.h"

#include "base/macros.h"

#include <stdlib.h>
#include <string.h>

static int by_value(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* The mean of the middle half: another process's turn on the GPU is left out, and a timer that
 * steps once a microsecond still averages out. */
void calibration_add(struct calibration *calibration, int64_t interval_ns)
{
    calibration->intervals_ns[calibration->count++ % CALIBRATIONS_KEPT] = interval_ns;
    int64_t sorted[CALIBRATIONS_KEPT], total_ns = 0;
    size_t count = LESSER(calibration->count, CALIBRATIONS_KEPT), skipped = (count + 1) / 4;
    memcpy(sorted, calibration->intervals_ns, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, by_value);
    for (size_t i = skipped; i < count - skipped; i++)
        total_ns += sorted[i];
    calibration->usual_ns = total_ns / (int64_t)(count - 2 * skipped);
}
