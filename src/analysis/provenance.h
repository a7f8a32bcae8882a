/* Where a timeline came from: its tapes, processes, libraries and packages. */
#ifndef GPUTAPE_ANALYSIS_PROVENANCE_H
#define GPUTAPE_ANALYSIS_PROVENANCE_H

#include "print/table.h"
#include "timeline/timeline.h"

/* Each is for a cell of type COLUMN_TABLE. */
void row_set_tapes(struct row *row, size_t column, const struct timeline *timeline);
void row_set_processes(struct row *row, size_t column, const struct timeline *timeline);

/* Each appends a phrase for people, or nothing. */
void describe_command(struct buffer *text, const struct timeline *timeline);
void describe_places(struct buffer *text, const struct timeline *timeline);
void describe_libraries(struct buffer *text, const struct timeline *timeline);
void describe_packages(struct buffer *text, const struct timeline *timeline);

/* Whether any process had loaded a Python package. */
bool timeline_uses_package(const struct timeline *timeline, const char *package);

/* A process's "<api>.<what>", such as its "library", or NULL. */
const struct name *process_api_property(const struct process *process, enum api api,
                                        const char *what);

#endif
