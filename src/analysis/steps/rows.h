/* Groups of steps as people see them and predictions take them: like shapes of one name together.
 */
#ifndef GPUTAPE_ANALYSIS_STEPS_ROWS_H
#define GPUTAPE_ANALYSIS_STEPS_ROWS_H

#include "analysis/replay/draw.h"
#include "analysis/steps/series.h"

/* Of a settled series, longest first. It notes in each group which row that went to. */
struct step_groups step_rows_make(struct step_series *series);
void step_rows_free(struct step_groups *rows);

/* The row that a step of the series is in, or NULL. */
const struct step_group *step_rows_find(const struct step_groups *rows,
                                        const struct step_series *series,
                                        const struct drawn_step *step);

static inline bool step_group_is_replayed(const struct step_group *group)
{
    return group->sums.of[FIGURE_GRAPH_LAUNCHES] * 2 >= group->walls.count;
}

#endif
