/* What `gputape dump` prints of an input's index, one JSON object a line. */
#ifndef GPUTAPE_CLI_INDEX_DUMP_H
#define GPUTAPE_CLI_INDEX_DUMP_H

#include "format/source.h"

void index_dump_segments(struct record_source *source);

/* Bins are as wide as the power of two at or below `bin_ns`, or wider if they would be too many. */
void index_dump_levels(struct record_source *source, int64_t bin_ns);

#endif
