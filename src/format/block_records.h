/* The records of one block, as runs. Making them is most of the cost of reading a tape, and needs
 * nothing from any other block, so any thread may do it ahead of their reader. */
#ifndef GPUTAPE_FORMAT_BLOCK_RECORDS_H
#define GPUTAPE_FORMAT_BLOCK_RECORDS_H

#include "base/workers.h"
#include "format/block_file.h"
#include "format/columns.h"
#include "format/source.h"

struct block_records {
    struct task task; /* opens the block in advance */
    /* Set these first. The file's buffers are its own, and its descriptor is borrowed. */
    const struct schema *schema;
    struct block_file file;
    uint64_t offset;
    struct block_header header;
    bool decodes_ahead; /* the task makes its records too */

    bool is_sound; /* so far: a later run may yet be malformed */
    struct column_decoder decoder;
    struct buffer records;
    VECTOR(size_t) run_ends; /* runs end at the same records, however early they were decoded */
    size_t runs_given;
};

struct block_records *block_records_new(const struct schema *schema);
void block_records_free(struct block_records *block); /* takes NULL */

/* Unpacks the block, and leaves its decoding until each run is asked for. */
void block_records_open(struct block_records *block);

/* False at the end, or where it turns out not to be sound. The first run begins on no thread. */
bool block_records_next(struct block_records *block, struct record_run *run);

#endif
