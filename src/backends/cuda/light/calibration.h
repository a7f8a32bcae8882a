/* A delay that is measured again and again. A zeroed one has no measure. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_CALIBRATION_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_CALIBRATION_H

#include <stdint.h>

enum { CALIBRATIONS_KEPT = 32 };

struct calibration {
    uint32_t count;
    int64_t usual_ns, intervals_ns[CALIBRATIONS_KEPT];
};

void calibration_add(struct calibration *calibration, int64_t interval_ns);

#endif
