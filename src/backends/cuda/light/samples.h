/* Times single launches. A gate holds the stream until the launch and a stamp are queued behind it,
 * so that the host's delay is not part of the time between the two. What remains is a fixed delay,
 * which an empty kernel in the launch's place measures. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_SAMPLES_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_SAMPLES_H

#include "budget.h"
#include "queues.h"

/* Before the launch. NULL if it cannot be timed after all. */
struct sample *sample_begin(struct queue *queue, enum need need, enum sample_kind kind,
                            uint64_t launch, uint64_t hash);

/* After it. Returns whether a `timing` will be reported. */
bool sample_end(struct queue *queue, struct sample *sample, bool has_launched);

/* Under `light.lock`: reports what the device has stamped. Returns whether that was all. */
bool samples_report(struct context *context);

/* Likewise: gives up those that it has not. */
void samples_drop(struct stamper *stamper);

/* For a stamper that is being set up, on an idle device. */
bool samples_calibrate(struct stamper *stamper);

#endif
