/* The default report, and the summary after `record`: about one screen, from the answer down. */
#ifndef GPUTAPE_REPORT_OVERVIEW_H
#define GPUTAPE_REPORT_OVERVIEW_H

#include "report/reading.h"

void overview_add_views(struct reading *reading);

struct overview_style {
    const char *lead;    /* begins the first line, among a program's own output; or "" */
    const char *command; /* that reports on the same inputs; NULL where there is no shell */
    bool only_warnings;  /* of health's notes */
};

/* Any other views of the reading follow, in full. The terminal's `row_limit` holds if it is set. */
void overview_print(const struct reading *reading, struct terminal terminal,
                    const struct overview_style *style);

#endif
