/* Defines a timeline's things in a new tape, each when it is first needed. */
#ifndef GPUTAPE_EXPORT_TAPE_THINGS_H
#define GPUTAPE_EXPORT_TAPE_THINGS_H

#include "base/vector.h"
#include "timeline/timeline.h"
#include "writing/tape_builder.h"

/* Zero it, and set the first two. */
struct things {
    struct timeline *timeline;
    struct tape_builder *builder;
    uint32_t devices_introduced;
    VECTOR(uint32_t) ids[FIELD_WORK + 1]; /* by type and index */
};

/* The id in the tape of a thing of the timeline, or 0. */
uint32_t things_id(struct things *things, enum field_type type, uint32_t index);

#define THING_ID(things, type, thing) ((thing) ? things_id(things, type, (thing)->index) : 0)

uint32_t things_text(struct things *things, const char *text);

/* A second definition of a thread, with the same tid, on which no scope is ever open. */
uint32_t things_twin(struct things *things, const struct thread *thread);

/* Writes the properties of the inputs and of all things as they now are. */
void things_write_properties(struct things *things);

void things_free(struct things *things);

#endif
