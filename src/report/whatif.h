/* A question about changes: its options, and how its answer is printed. The command and the reader
 * library both make it from here. */
#ifndef GPUTAPE_REPORT_WHATIF_H
#define GPUTAPE_REPORT_WHATIF_H

#include "analysis/replay/change.h"
#include "report/reading.h"
#include "report/selection.h"

/* Start it zeroed, and do not move it. It points into the arguments. */
struct whatif {
    struct selection selection;
    struct reading reading;
    struct analysis_options options;
    struct changes changes;
    bool json, wants_help;
};

extern const struct option_spec whatif_options[];
extern const size_t whatif_option_count;

/* The arguments end with NULL. Afterwards the reading is the caller's to run. */
bool whatif_take_arguments(struct whatif *whatif, char **arguments, struct error *error);

/* After that: false if a change names nothing, or there is nothing to predict. */
bool whatif_check(const struct whatif *whatif, struct error *error);
void whatif_print(const struct whatif *whatif, FILE *stream);

void whatif_free(struct whatif *whatif);

#endif
