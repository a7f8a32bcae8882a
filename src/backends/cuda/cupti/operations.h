/* Turns CUPTI's activity records into operations. Only the reporting thread calls this. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_OPERATIONS_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_OPERATIONS_H

#include <stddef.h>
#include <stdint.h>

void operations_report(uint8_t *records, size_t size);

#endif
