/* CUPTI's callbacks: what the program's threads do in the driver. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_CALLBACKS_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_CALLBACKS_H

#include "library.h"

void callbacks_take(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);

void callbacks_set_recording(bool recording);

/* Whether we need a callback, when recording and when paused. */
bool callbacks_need(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool recording);

/* The launch id for one of CUPTI's correlation ids, which have only 32 bits. */
uint64_t launch_from_correlation(uint32_t correlation);

/* Whether a launch fell into a recent pause. CUPTI may still have made records of its work. */
bool launch_was_skipped(uint64_t launch);

#endif
