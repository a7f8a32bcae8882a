/* The definitions that a writer's tracker still refers to, and so may have to restate. */
#ifndef GPUTAPE_WRITING_OPEN_IDS_H
#define GPUTAPE_WRITING_OPEN_IDS_H

#include "format/definitions.h"
#include "tracker/calls.h"

void open_ids_mark(const struct tracker *tracker, struct definitions *definitions);

/* After a sweep, drops what the tracker noted of the definitions that have gone. */
void open_ids_drop_freed(struct tracker *tracker, const struct definitions *definitions);

/* Puts in `oldest`, by its name's id, the open scope of each name that began first. They are valid
 * until the tracker takes a record. */
void open_ids_find_oldest_scopes(const struct tracker *tracker, struct map *oldest);

#endif
