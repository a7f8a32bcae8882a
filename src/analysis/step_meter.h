/* Measures steps. A step is a window of one process's time on its devices: from the end of the work
 * before it to the end of its own. So a step's time is its busy time plus its idle time, exactly,
 * and whatever a loop does between two steps is part of the second. */
#ifndef GPUTAPE_ANALYSIS_STEP_METER_H
#define GPUTAPE_ANALYSIS_STEP_METER_H

#include "analysis/gaps.h"
#include "analysis/histogram.h"

/* All that steps need to know of an operation. */
struct step_operation {
    int64_t start_ns, gap_ns, between_requests_ns, busy_ns;
    int64_t excess_ns; /* of its gap or of itself, over what is usual there */
    const struct work *work;
    const struct frame *frame; /* responsible for the excess */
    uint32_t site, shape;      /* hashes: of where it is launched, and of its name and sizes */
    uint8_t cause;
    bool excess_is_gap, new_launch, replayed, is_new, is_autotuning;
};

enum step_figure {
    /* Idle time by cause comes first. */
    FIGURE_BUSY = IDLE_CAUSE_COUNT,
    FIGURE_BETWEEN_REQUESTS, /* before the step, and no part of its time */
    FIGURE_OPERATIONS,
    FIGURE_GRAPH_LAUNCHES,
    FIGURE_EAGER_LAUNCHES,
    FIGURE_NEW,
    FIGURE_AUTOTUNING,
    FIGURE_SHAPE,
    FIGURE_COUNT
};

/* Running sums, so that a step's are the difference between two. They may wrap. */
struct step_figures {
    uint64_t of[FIGURE_COUNT];
};

struct step {
    struct step_figures figures;
    int64_t start_ns, wall_ns;
    uint64_t number;           /* from 1, in its process */
    const struct name *name;   /* of its scope, or NULL */
    struct step_operation odd; /* the one with the most excess */
};

/* Steps of one name that ran the same kernels in the same sizes. */
struct step_group {
    const struct label *label;
    uint64_t shape;
    bool mixed; /* it has taken in steps of other shapes */
    struct histogram walls;
    struct step_figures sums;
    struct step slowest;
};

enum step_kind {
    STEPS_BY_SCOPE,
    STEPS_BY_OPTIMISER,
    STEPS_BY_FRAME,
    STEPS_BY_SEQUENCE,
    STEPS_BY_GRAPH
};

/* One way to cut the timeline into steps. */
struct step_source {
    enum step_kind kind;
    const struct scope_path *path; /* of the first scope */
    const struct work *anchor;     /* what a sequence begins with */
    uint64_t inside;               /* operations within its scopes */
    struct step_group warm_up;
    VECTOR(struct step_group) groups;
};

enum { MOST_ODD_OPERATIONS = 32 };

struct step_meter {
    struct step_figures figures;
    int64_t end_ns;
    /* Those with more excess than any after them, and the count of operations at each. */
    size_t odd_count;
    struct step_operation odd[MOST_ODD_OPERATIONS];
    uint64_t odd_positions[MOST_ODD_OPERATIONS];
};

/* A source's open step, in one process. */
struct step_cursor {
    struct step_source *source;
    bool open, warm;
    const struct label *label;
    struct step step; /* with the meter's figures at its start */
    uint64_t last_shape;
};

void step_meter_add(struct step_meter *meter, const struct step_operation *operation);

/* Ends the open step, if any, and begins one with the next operation. */
void step_cursor_turn(struct step_cursor *cursor, const struct step_meter *meter,
                      const struct label *label, const struct name *name);
/* Ends the open step where the meter read `end`. */
void step_cursor_close(struct step_cursor *cursor, const struct step_meter *meter,
                       const struct step_figures *end);
/* Ends the last step if it is whole: nothing else tells it from the program's clean-up. */
void step_cursor_finish(struct step_cursor *cursor, const struct step_meter *meter);

uint64_t step_source_count(const struct step_source *source);
uint64_t step_source_operations(const struct step_source *source);
/* Puts rare shapes with the nearest common one, and the longest group first. */
void step_source_settle(struct step_source *source);
void step_source_free(struct step_source *source);

void step_group_merge(struct step_group *into, const struct step_group *from);

static inline double step_group_mean(const struct step_group *group, int figure)
{
    return (double)group->sums.of[figure] / (double)group->walls.count;
}

#endif
