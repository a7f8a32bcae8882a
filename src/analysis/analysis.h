/* An analysis is one pass over a timeline, which feeds folds. A view makes a table from a fold.
 *
 * Each file in views/ defines `const struct view view_<file name>`; the build lists them. */
#ifndef GPUTAPE_ANALYSIS_ANALYSIS_H
#define GPUTAPE_ANALYSIS_ANALYSIS_H

#include "print/table.h"
#include "timeline/timeline.h"

/* All zero gives the defaults. */
struct analysis_options {
    const char *own;   /* packages or folders, joined by commas, that are the user's own code */
    const char *step;  /* the scope that is a step */
    bool by_stack;     /* the tree follows stacks instead of scopes */
    bool bottom_up;    /* the tree starts from the operations */
    bool keep_numbers; /* counters in scopes' names are not folded */
    bool matched;      /* the timeline has only the operations that match a pattern */
    bool in_job;       /* its recorder reads it, so other ranks are not expected */
    bool sliced;       /* it is only a stretch of its tapes */
};

struct analysis {
    struct timeline *timeline;
    struct analysis_options options;
    struct analysis_folds *folds;
};

#define EVENT_BIT(kind) (1u << (kind))

/* State built from events. Its memory must not grow with the timeline's length. Any function may
 * be NULL. */
struct fold {
    size_t size;     /* of the state, which starts zeroed */
    uint32_t events; /* the EVENT_BITs that `add` wants */
    void (*open)(void *state, struct analysis *analysis);
    void (*add)(void *state, const struct event *event);
    void (*finish)(void *state); /* after the last event, and before any table */
    void (*close)(void *state);  /* frees what the state owns; the timeline is still open */
};

struct terminal;

enum view_presence {
    VIEW_ON_REQUEST,
    VIEW_IF_ANY, /* in the default report, where people see it only if it has rows */
    VIEW_ALWAYS,
};

struct view {
    const char *name;
    const char *summary; /* for the help */
    int order;           /* in a report: health is 10, kernels 30, idle 70, advice 100 */
    enum view_presence presence;
    const struct fold *fold;
    struct table *(*table)(void *state, struct analysis *analysis);
    /* Only where table_print() does not suit it. */
    void (*print)(const struct table *table, const struct terminal *terminal);
};

extern const struct view *const views[]; /* ends with NULL */

/* The error names the nearest view. */
const struct view *view_find(const char *name, size_t length, struct error *error);

/* The timeline stays the caller's, and must outlive the analysis. `options` may be NULL. */
struct analysis *analysis_open(struct timeline *timeline, const struct analysis_options *options);
void analysis_close(struct analysis *analysis);

/* The state of a fold, which starts on the first call; make that before the first event. A fold
 * that requires another in its `open` shares it, and sees each event after it. */
void *analysis_require(struct analysis *analysis, const struct fold *fold);

void analysis_add(struct analysis *analysis, const struct event *event);
void analysis_finish(struct analysis *analysis);
/* Adds the rest of the timeline's events, and finishes. */
void analysis_run(struct analysis *analysis);

/* For a view whose fold was required, after finishing. The caller frees the table. */
struct table *analysis_table(struct analysis *analysis, const struct view *view);

#endif
