/* How often, and how many times, a flight recorder saves. Slow steps are common and failures rare,
 * so the first never use up what the second need. */
#ifndef GPUTAPE_COLLECT_FLIGHT_SAVE_BUDGET_H
#define GPUTAPE_COLLECT_FLIGHT_SAVE_BUDGET_H

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>

struct save_budget {
    int64_t left, reserved; /* that many of those left are not for slow steps */
    int64_t gap_ns;
    int64_t quiet_until_ns, failures_quiet_until_ns;
};

static inline struct save_budget save_budget_of(int64_t most_saves, int64_t stretch_ns)
{
    return (struct save_budget){most_saves, most_saves / 3, GREATER(stretch_ns, 10 * SECOND_NS)};
}

static inline bool save_budget_allows(const struct save_budget *budget, bool is_failure,
                                      int64_t now_ns)
{
    return is_failure ? budget->left && now_ns >= budget->failures_quiet_until_ns
                      : budget->left > budget->reserved && now_ns >= budget->quiet_until_ns;
}

static inline void save_budget_hold_off(struct save_budget *budget, bool is_failure, int64_t now_ns)
{
    budget->quiet_until_ns = now_ns + budget->gap_ns;
    if (is_failure)
        budget->failures_quiet_until_ns = budget->quiet_until_ns;
}

#endif
