/* Notices a process whose launched work makes no progress, and names that work. */
#ifndef GPUTAPE_COLLECT_FLIGHT_STALLS_H
#define GPUTAPE_COLLECT_FLIGHT_STALLS_H

#include "collect/traced_process.h"

/* Zero the rest. */
struct stalls {
    struct splitter *splitter;
    int64_t limit_ns;
    struct map by_process;
    int64_t now_ns;
};

void stalls_take_record(struct stalls *stalls, uint32_t thread, const struct record *record,
                        const struct open_call *call);

/* Appends a line, which ends with 0, for each queue of a process that has newly stalled. */
void stalls_check(struct stalls *stalls, const struct split_tape *tape,
                  struct traced_process *traced, int64_t now_ns, struct buffer *lines);

void stalls_free(struct stalls *stalls);

#endif
