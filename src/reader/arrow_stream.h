/* Serves sheets as an Arrow C stream. */
#ifndef GPUTAPE_READER_ARROW_STREAM_H
#define GPUTAPE_READER_ARROW_STREAM_H

#include "base/ledger.h"
#include "reader/arrow_layout.h"

#include <gputape/reader.h>

#define OUT_OF_MEMORY "out of memory while reading"

struct sheet_source {
    VECTOR(struct bundled_table) tables; /* one, unless it is a bundle */
    bool is_bundle;
    const char *warnings; /* as JSON, if they are known before the rows */
    /* As tabulator_next(), and false ever after. */
    bool (*next)(struct sheet_source *source, size_t *position);
    void (*close)(struct sheet_source *source);
};

/* Takes over the source and the ledger that it was made under, also when it fails for lack of
 * memory. A stream closes the reader when it is released. */
bool arrow_stream_open(struct ArrowArrayStream *stream, struct sheet_source *source,
                       struct ledger *ledger, struct gputape_reader *reader);

#endif
