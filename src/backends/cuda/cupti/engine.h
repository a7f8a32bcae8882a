/* What the CUPTI engine offers beyond struct engine. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_ENGINE_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_ENGINE_H

#include <stdbool.h>

/* Whether it has started, and stands in for CUPTI towards the program's own profilers. */
bool cupti_engine_admits_clients(void);

/* A function of the CUPTI in use, as the program should see it, or NULL. */
void *cupti_engine_function(const char *name);

#endif
