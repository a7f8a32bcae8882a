/* Serves rows of cells as an Arrow C stream. */
#ifndef GPUTAPE_READER_ARROW_STREAM_H
#define GPUTAPE_READER_ARROW_STREAM_H

#include "base/ledger.h"
#include "print/table.h"

#include <gputape/reader.h>

#define OUT_OF_MEMORY "out of memory while reading"

struct row_source {
    const struct column *columns; /* those with no key are left out */
    size_t column_count;
    /* Gives cells that are valid until the next call, or NULL at the end and ever after. */
    const struct cell *(*next)(struct row_source *source);
    void (*close)(struct row_source *source);
};

/* Takes over the source and the ledger that it was made under, also when it fails for lack of
 * memory. A stream closes the reader when it is released. */
bool arrow_stream_open(struct ArrowArrayStream *stream, struct row_source *source,
                       struct ledger *ledger, struct gputape_reader *reader);

#endif
