/* Adds up the running totals of several recordings, so that each record that is handed on restates
 * the sum of them all. */
#ifndef GPUTAPE_TIMELINE_TOTALS_H
#define GPUTAPE_TIMELINE_TOTALS_H

#include "base/map.h"
#include "format/events.h"

/* A zeroed one is empty. */
struct running_totals {
    struct dictionary by_name, by_recording_and_name;
};

/* Stretches that were saved from one recording have its `uuid`, and restate the same totals. */
void running_totals_add(struct running_totals *totals, const char *uuid,
                        struct total_record *record);
void running_totals_free(struct running_totals *totals);

#endif
