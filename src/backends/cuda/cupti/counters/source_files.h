/* Kernels' source files. Each is read when first asked for, and then reported whole. For one thread
 * at a time. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_SOURCE_FILES_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_SOURCE_FILES_H

#include <stdint.h>

/* The name of a line's text, or 0 if it cannot be read. */
uint32_t source_files_line(const char *path, uint32_t line);

void source_files_forget(void);

#endif
