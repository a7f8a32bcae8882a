/* Records what each signal stands for, and who waits for it: see runtime/dependencies.h. HIP makes
 * its streams' and events' order of these too. A signal may be 0. */
#ifndef GPUTAPE_BACKENDS_HSA_ORDERING_H
#define GPUTAPE_BACKENDS_HSA_ORDERING_H

#include "backends/hsa/rocr.h"
#include "runtime/dependencies.h"

/* Work has been submitted that will drop the signal. */
void ordering_promise(rocr_signal signal, struct gtrt_point point);

/* The host is about to store a value. */
void ordering_note_store(rocr_signal signal, int64_t value);

void ordering_await(enum waiter waiter, uint32_t queue, int64_t since, const rocr_signal *signals,
                    uint32_t count);

/* Of any packet but a dispatch. */
void ordering_note_packet(uint32_t queue, const struct rocr_packet *packet);

#endif
