/* Sets what `record` would have put in the environment, for a recording started from inside. */
#ifndef GPUTAPE_BACKENDS_CUDA_VARIABLES_H
#define GPUTAPE_BACKENDS_CUDA_VARIABLES_H

#include <stdbool.h>

/* Has the driver load us when it starts. False if it is to load another tool. */
bool variables_await_driver(void);

void variables_lead_proton(void);

#endif
