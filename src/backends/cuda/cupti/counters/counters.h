/* Counters and PC sampling, as the rest of the back end sees them. While no setting asks for them,
 * they take no callback, thread or memory. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_COUNTERS_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_COUNTERS_H

#include "backends/cuda/cupti/library.h"
#include "runtime/runtime.h"

/* Whether counters_callback() must see every callback, and counters_describe() every operation. */
extern _Atomic bool counters_are_on;

/* Follows the settings. True if counters_need() now answers differently. One thread at a time. */
bool counters_update(void);
bool counters_need(CUpti_CallbackDomain domain, CUpti_CallbackId id);
void counters_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);

/* Gives an operation that is about to be reported its counters. False if it is not the program's.
 */
bool counters_describe(struct operation_record *operation, uint32_t name);

/* Wait until the samples taken so far are reported. The second also lets go of the hardware. */
bool counters_flush(int64_t deadline_ns);
void counters_finish(void);

#endif
