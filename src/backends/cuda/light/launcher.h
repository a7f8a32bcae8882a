/* What a launching thread remembers, so that a launch asks nothing twice. */
#ifndef GPUTAPE_BACKENDS_CUDA_LIGHT_LAUNCHER_H
#define GPUTAPE_BACKENDS_CUDA_LIGHT_LAUNCHER_H

#include "work.h"

/* The calling thread's, or NULL if there is no memory. */
struct launcher *launcher_self(void);

uint32_t launcher_kernel_work(struct launcher *self, const struct kernel_launch *launch,
                              uint64_t hash, const struct context *context);

/* The stack for a launch of work with this hash. Walking one costs several times what the rest of a
 * launch's record does. So when that would pass the budget, and the launch is not `timed`, it
 * borrows the stack of an earlier launch of the same work after the same two others. */
uint32_t launcher_stack(struct launcher *self, uint64_t hash, bool timed, bool *is_borrowed);

/* The time of a launch, which earns the thread its stacks. */
void launcher_note_time(struct launcher *self, int64_t time);

#endif
