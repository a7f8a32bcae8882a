/* For back ends that cannot do what an option for counters asks. */
#ifndef GPUTAPE_RUNTIME_COUNTER_OPTIONS_H
#define GPUTAPE_RUNTIME_COUNTER_OPTIONS_H

#include "format/counters.h"
#include "runtime/runtime.h"

/* Warns if one was given. `api` is a name for people. */
static inline void counter_options_refuse(const char *api, bool has_sampled_counters)
{
    const char *option = gtrt_setting(COUNTERS_EXACT_VARIABLE) ? "--counters-exact"
                         : gtrt_setting(PC_SAMPLING_VARIABLE)  ? "--pc-sampling"
                         : gtrt_setting(COUNTERS_VARIABLE) && !has_sampled_counters ? "--counters"
                                                                                    : NULL;
    if (option)
        gtrt_note(NOTE_WARNING,
                  "%s gives nothing for %s work: it reads the hardware through CUDA or ROCm.",
                  option, api);
}

#endif
