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

/* One that took longer than is usual there. */
struct odd_operation {
    int64_t excess_ns;
    uint64_t position; /* the count of operations with it */
    const struct work *work;
    const struct frame *frame;
    bool excess_is_gap;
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
    uint64_t number;          /* from 1, in its process */
    const struct name *name;  /* of its scope, or NULL */
    struct odd_operation odd; /* the one with the most excess */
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
    /* Those with more excess than any after them, and then all since those were picked out. */
    size_t odd_count;
    struct odd_operation odd[2 * MOST_ODD_OPERATIONS];
};

/* A source's open step, in one process. */
struct step_cursor {
    struct step_source *source;
    bool open, warm;
    const struct label *label;
    struct step step; /* with the meter's figures at its start */
    uint64_t last_shape;
};

void step_meter_pick_odd(struct step_meter *meter);

static inline void step_meter_add(struct step_meter *meter, const struct step_operation *operation)
{
    uint64_t *figures = meter->figures.of;
    figures[operation->cause] += (uint64_t)operation->gap_ns;
    figures[FIGURE_BUSY] += (uint64_t)operation->busy_ns;
    figures[FIGURE_BETWEEN_REQUESTS] += (uint64_t)operation->between_requests_ns;
    figures[FIGURE_OPERATIONS]++;
    figures[operation->replayed ? FIGURE_GRAPH_LAUNCHES : FIGURE_EAGER_LAUNCHES] +=
        operation->new_launch;
    if (UNLIKELY(operation->is_new | operation->is_autotuning)) {
        figures[FIGURE_NEW] += operation->is_new;
        figures[FIGURE_AUTOTUNING] += operation->is_autotuning;
    }
    figures[FIGURE_SHAPE] += operation->shape;
    if (operation->busy_ns)
        meter->end_ns = GREATER(operation->start_ns, meter->end_ns) + operation->busy_ns;

    /* Half of all have some excess, by chance, so it is written before that is asked. */
    struct odd_operation *odd = &meter->odd[meter->odd_count];
    odd->excess_ns = operation->excess_ns;
    odd->position = figures[FIGURE_OPERATIONS];
    odd->work = operation->work;
    odd->frame = operation->frame;
    odd->excess_is_gap = operation->excess_is_gap;
    meter->odd_count += operation->excess_ns > 0;
    if (UNLIKELY(meter->odd_count == COUNT_OF(meter->odd)))
        step_meter_pick_odd(meter);
}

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
