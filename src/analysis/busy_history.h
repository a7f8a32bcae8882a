/* How long some GPU work had been running by each time, in bounded memory. It is exact from the
 * start of the latest busy stretch on, and at the times that were noted, of which it keeps fewer
 * as they age. A zeroed one is empty. */
#ifndef GPUTAPE_ANALYSIS_BUSY_HISTORY_H
#define GPUTAPE_ANALYSIS_BUSY_HISTORY_H

#include "base/macros.h"
#include "base/vector.h"

#include <stdbool.h>

struct busy_note {
    int64_t time_ns, total_ns;
};

struct busy_history {
    bool began;
    int64_t since_ns, until_ns; /* the latest stretch */
    int64_t total_ns;           /* by its end */
    VECTOR(struct busy_note) notes;
};

/* In order of their starts. */
static inline void busy_history_add(struct busy_history *history, int64_t start_ns, int64_t end_ns)
{
    if (UNLIKELY(!history->began)) {
        VECTOR_PUSH(&history->notes, (struct busy_note){start_ns, 0});
        history->began = true;
        history->since_ns = history->until_ns = start_ns;
    }
    if (start_ns > history->until_ns)
        history->since_ns = history->until_ns = start_ns;
    history->total_ns += GREATER(end_ns - history->until_ns, 0);
    history->until_ns = GREATER(history->until_ns, end_ns);
}

/* The busy time between two times. Notes the second, at which a later question may begin. */
int64_t busy_history_between(struct busy_history *history, int64_t start_ns, int64_t end_ns);

#endif
