/* Gives another profiler in the program its activity records: copied from our buffers into its
 * own, and on the clock that it expects. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_CLIENT_RECORDS_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_CLIENT_RECORDS_H

#include "library.h"

enum { ACTIVITY_KINDS = 128 };

/* Both NULL when the client leaves. */
void client_records_register(CUpti_BuffersCallbackRequestFunc request,
                             CUpti_BuffersCallbackCompleteFunc complete);

/* NULL is CUPTI's default, the wall clock. */
void client_records_set_clock(CUpti_TimestampCallbackFunc clock);
uint64_t client_records_now(void);

/* Keeps records of a kind from the client, in our buffers from that serial number on. */
void client_records_withhold(CUpti_ActivityKind kind, uint64_t first_serial);

void client_records_pass(uint8_t *records, size_t size, uint64_t serial);

/* PyTorch flushes only while it has a buffer out, so call this when a client stops. */
void client_records_borrow(void);

/* Returns the client's buffer to it. */
void client_records_flush(void);

#endif
