/* Has the kernel copy a running thread's registers and the top of its stack, from its timer
 * interrupt. The thread gets no signal, and none of its calls is interrupted. */
#ifndef GPUTAPE_COLLECT_SAMPLING_PERF_PROBE_H
#define GPUTAPE_COLLECT_SAMPLING_PERF_PROBE_H

#include "base/macros.h"
#include "collect/sampling/registers.h"

#include <stdbool.h>
#include <sys/types.h>

#define PERF_PROBE_PERIOD_NS (5 * MILLISECOND_NS)

struct stack_copy {
    struct registers registers;
    size_t size;
    char bytes[16 << 10]; /* from the stack pointer up */
};

struct perf_probe;

/* NULL where the system does not allow it, and for a moment after the first call. */
struct perf_probe *perf_probe_open(pid_t tid);
void perf_probe_close(struct perf_probe *probe);

/* Takes the latest copy, if there has been one since the last call. With NULL, it drops them. */
bool perf_probe_take(struct perf_probe *probe, struct stack_copy *copy);

#endif
