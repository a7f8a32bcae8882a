/* The definitions that a writer's joiner still refers to, and so may have to restate. */
#ifndef GPUTAPE_TIMELINE_OPEN_IDS_H
#define GPUTAPE_TIMELINE_OPEN_IDS_H

#include "format/definitions.h"
#include "timeline/joiner.h"

void open_ids_mark(const struct joiner *joiner, struct definitions *definitions);

/* After a sweep, drops what the joiner noted of the definitions that have gone. */
void open_ids_drop_freed(struct joiner *joiner, const struct definitions *definitions);

/* Puts in `oldest`, by its name's id, the open scope of each name that began first. They are valid
 * until the joiner takes a record. */
void open_ids_find_oldest_scopes(const struct joiner *joiner, struct map *oldest);

#endif
