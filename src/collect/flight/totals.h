/* Sums a whole run's operations by name, for a tape that forgets the operations themselves. */
#ifndef GPUTAPE_COLLECT_FLIGHT_TOTALS_H
#define GPUTAPE_COLLECT_FLIGHT_TOTALS_H

#include "writing/splitter.h"

/* Zero the rest. */
struct totals {
    struct definitions *definitions;
    const struct tracker *tracker;
    VECTOR(struct total_record *) by_work;
    struct map by_name;
};

void totals_add(struct totals *totals, uint32_t thread, const struct operation_record *operation,
                const struct open_call *launch);
void totals_write(const struct totals *totals, struct split_tape *tape, int64_t time_ns);
void totals_forget_ids(struct totals *totals); /* after a sweep of the definitions */
void totals_free(struct totals *totals);

#endif
