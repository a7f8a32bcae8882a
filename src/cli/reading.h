/* One pass over some tapes, for the commands that show views. */
#ifndef GPUTAPE_CLI_READING_H
#define GPUTAPE_CLI_READING_H

#include "analysis/analysis.h"
#include "cli/selection.h"
#include "print/terminal.h"

struct view_result {
    const struct view *view;
    bool asked_for; /* by name, so it is shown even if it is empty */
    struct table *table;
};

/* A zeroed reading has no views. */
struct reading {
    VECTOR(struct view_result) results;
    struct timeline *timeline;
    struct analysis *analysis;
    struct table *doubts; /* see analysis/doubts.h */
};

/* Names joined by commas, among which "all" and "default" stand for those views. */
bool reading_add_views(struct reading *reading, const char *names, struct error *error);

/* Reads the tapes, with a progress bar, and makes each view's table. */
bool reading_run(struct reading *reading, const struct selection *selection,
                 const struct analysis_options *options, struct error *error);

const struct table *reading_table(const struct reading *reading, const char *view_name);
void reading_print(const struct view_result *result, const struct terminal *terminal);
void reading_free(struct reading *reading);

/* For where the health view is not shown: its warnings, on standard error. */
void print_warnings(const struct table *doubts);

/* Says that --strict fails, and returns its status. */
int fail_strictly(const struct health *health);

/* The value of --top, as a terminal's `row_limit`. */
bool parse_row_limit(const char *text, size_t *limit, struct error *error);

/* Every view in a report's order, and then NULL. The caller frees the array. */
const struct view **views_in_order(void);

#endif
