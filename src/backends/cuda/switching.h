/* When CUPTI's records go on and off. It cannot be told at just any moment:
 *
 * - A graph's replay that it does not trace overwrites the times of the last one that it did,
 *   unless those have been read. So records outlast a pause until the work before it is in.
 * - Before 13.0.1, it crashes or hangs if another thread is making a context or loading code
 *   meanwhile. So there they go on at the start, for good.
 *
 * The caller holds the back end's lock. */
#ifndef GPUTAPE_BACKENDS_CUDA_SWITCHING_H
#define GPUTAPE_BACKENDS_CUDA_SWITCHING_H

#include <stdbool.h>

void switching_resume(void);
void switching_pause(void);

/* Does what a pause had to put off. */
void switching_poll(void);

#endif
