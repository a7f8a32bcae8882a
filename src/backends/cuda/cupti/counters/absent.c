/* Stands in where CUPTI's headers are too old for counters. */
#include "backends/cuda/cupti/counters/counters.h"
#include "format/counters.h"

_Atomic bool counters_are_on;

bool counters_update(void)
{
    static uint32_t changes;
    if (changes == gtrt_setting_changes())
        return false;
    changes = gtrt_setting_changes();
    if (gtrt_setting(COUNTERS_VARIABLE) || gtrt_setting(COUNTERS_EXACT_VARIABLE) ||
        gtrt_setting(PC_SAMPLING_VARIABLE))
        gtrt_note(NOTE_WARNING, "This build cannot look inside CUDA kernels. Build gputape with "
                                "the headers of CUDA 12.6 or later.");
    return false;
}

bool counters_need(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    (void)domain, (void)id;
    return false;
}

void counters_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    (void)domain, (void)id, (void)data;
}

bool counters_describe(struct operation_record *operation, uint32_t name)
{
    (void)operation, (void)name;
    return true;
}

bool counters_flush(int64_t deadline_ns)
{
    (void)deadline_ns;
    return true;
}

void counters_finish(void)
{
}
