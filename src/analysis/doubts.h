/* What everyone who is given a timeline's data must be told with it.
 *
 * The health view is the only author of these notes. Each route shows them whatever else it was
 * asked for, so a note added there reaches the terminal, JSON, exports, the page and Python. */
#ifndef GPUTAPE_ANALYSIS_DOUBTS_H
#define GPUTAPE_ANALYSIS_DOUBTS_H

#include "analysis/analysis.h"

extern const struct view view_health;

/* Before the first event. */
static inline void doubts_watch(struct analysis *analysis)
{
    analysis_require(analysis, view_health.fold);
}

/* After the last. They are the table's `notes`. The caller frees it. */
static inline struct table *doubts_of(struct analysis *analysis)
{
    return analysis_table(analysis, &view_health);
}

#endif
