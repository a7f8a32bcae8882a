/* Finds steps in a process that marks none, from a launch that recurs at even distances. */
#ifndef GPUTAPE_ANALYSIS_STEP_SEQUENCE_H
#define GPUTAPE_ANALYSIS_STEP_SEQUENCE_H

#include "analysis/step_meter.h"

struct step_sources {
    VECTOR(struct step_source *) all;
    struct map by_key;
};

/* `key` tells apart the sources of one kind. NULL once there are too many. */
struct step_source *step_sources_find(struct step_sources *sources, enum step_kind kind,
                                      uint64_t key);

/* A zeroed one is ready. It keeps operations back until it has enough to find the period. */
struct step_sequence {
    VECTOR(struct step_operation) held;
    uint32_t anchor;
    uint64_t patience, since_anchor; /* no anchor is known while patience is 0 */
    struct step_meter replay;        /* the process's meter as it was before those held */
    struct step_cursor cursor;
};

void step_sequence_hold(struct step_sequence *sequence, struct step_sources *sources,
                        const struct step_meter *meter, struct step_operation operation);

/* For each operation, before the meter takes it. */
static inline void step_sequence_add(struct step_sequence *sequence, struct step_sources *sources,
                                     const struct step_meter *meter,
                                     const struct step_operation *operation)
{
    if (UNLIKELY(!sequence->patience)) {
        step_sequence_hold(sequence, sources, meter, *operation);
        return;
    }
    if (operation->site == sequence->anchor && operation->new_launch) {
        step_cursor_turn(&sequence->cursor, meter, NULL, NULL);
        sequence->since_anchor = 0;
    }
    if (++sequence->since_anchor > sequence->patience) {
        sequence->patience = 0;
        sequence->cursor = (struct step_cursor){0};
    }
}

/* Looks for the period now, if what it holds lasts long enough to show one. */
void step_sequence_hurry(struct step_sequence *sequence, struct step_sources *sources);
/* Also frees what it holds. */
void step_sequence_finish(struct step_sequence *sequence, struct step_sources *sources,
                          const struct step_meter *meter);

#endif
