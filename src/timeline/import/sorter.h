/* Sorts any number of spans in fixed memory, through a nameless file in TMPDIR. */
#ifndef GPUTAPE_TIMELINE_IMPORT_SORTER_H
#define GPUTAPE_TIMELINE_IMPORT_SORTER_H

#include "timeline/import/heap.h"
#include "timeline/import/span.h"

/* A zeroed sorter is empty. */
struct sorter {
    VECTOR(struct span) held;
    size_t next_held;
    VECTOR(struct sorted_run *) runs;
    struct pointer_heap merging;
    struct span current;
    bool has_file;
    int descriptor;
    int failure; /* an errno value; spans have been lost */
    uint64_t count, written;
};

void sorter_add(struct sorter *sorter, const struct span *span);

/* Ends the adding. */
void sorter_sort(struct sorter *sorter);

/* In the order of `order`; then scopes and frames, calls, the rest; then the longest first; then
 * as they stood in the file. NULL after the last. */
const struct span *sorter_next(struct sorter *sorter);

bool sorter_check(const struct sorter *sorter, struct error *error);
void sorter_free(struct sorter *sorter);

#endif
