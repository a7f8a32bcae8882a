/* `--counters`: each device samples its counters on a timer, and a thread of ours reads them. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_SAMPLER_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_SAMPLER_H

#include "backends/cuda/cupti/counters/profiler.h"

/* Whether a launch on the device must first call sampler_follow(). It is cheap. */
bool sampler_is_behind(uint32_t ordinal, const char *setting);

/* Starts the device's sampler with the setting's counters, or with NULL stops it. It also stops by
 * itself, a while after the recording. */
void sampler_follow(uint32_t ordinal, const char *setting);

/* These are for all devices. */
bool sampler_flush(int64_t deadline_ns);
void sampler_stop(int64_t deadline_ns);

#endif
