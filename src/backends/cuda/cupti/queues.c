#include "queues.h"

#include "backends/cuda/driver/devices.h"
#include "base/clock.h"
#include "runtime/runtime.h"

#include <stdatomic.h>

static uint32_t checked_device(uint32_t ordinal)
{
    static _Atomic uint64_t checked;
    uint64_t bit = UINT64_C(1) << ordinal % 64;
    int major, minor, supported = 1;
    if (!(checked & bit) && !(atomic_fetch_or(&checked, bit) & bit) &&
        device_capability((CUdevice)ordinal, &major, &minor) &&
        cupti.cuptiComputeCapabilitySupported(major, minor, &supported) == CUPTI_SUCCESS &&
        !supported) {
        char name[256] = "CUDA device";
        driver.cuDeviceGetName(name, sizeof name, (CUdevice)ordinal);
        gtrt_note(NOTE_WARNING,
                  "%s does not know the %s, so its kernels may be missing. Name a newer CUPTI with "
                  "--library cuda=PATH, or record with --light.",
                  cupti.path, name);
    }
    return device_define(ordinal);
}

uint32_t device_of_context(CUcontext context)
{
    uint32_t ordinal;
    if (!context || cupti.cuptiGetDeviceId(context, &ordinal) != CUPTI_SUCCESS)
        return 0;
    return checked_device(ordinal);
}

static uint32_t clock_define(void)
{
    return gtrt_define(RECORD(clock, .api = API_CUDA, .valid_bits = 64, .period_ns = 1.0));
}

uint32_t queue_define(uint32_t ordinal, uint32_t context, uint32_t stream)
{
    return gtrt_define(RECORD(queue, .device = checked_device(ordinal), .clock = clock_define(),
                              .context = context, .number = stream));
}

uint32_t queue_of_stream(CUcontext context, CUstream stream, bool per_thread)
{
    uint32_t ordinal, context_number, number;
    if (!context || cupti.cuptiGetDeviceId(context, &ordinal) != CUPTI_SUCCESS ||
        cupti.cuptiGetContextId(context, &context_number) != CUPTI_SUCCESS ||
        cupti.cuptiGetStreamIdEx(context, stream, per_thread, &number) != CUPTI_SUCCESS)
        return 0;
    return queue_define(ordinal, context_number, number);
}

uint64_t device_clock_read(void)
{
    return (uint64_t)clock_monotonic_ns();
}

static bool read_clock(void *context, uint64_t *ticks)
{
    (void)context;
    *ticks = device_clock_read();
    return true;
}

void device_clock_calibrate(void)
{
    gtrt_calibrate(clock_define(), read_clock, NULL);
}
