/* A critical path, for people and programs. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_PATH_TABLE_H
#define GPUTAPE_ANALYSIS_REPLAY_PATH_TABLE_H

#include "analysis/replay/critical_path.h"

extern const struct column path_columns[];
extern const size_t path_column_count;

/* The table has those columns. `steps` is how many the path runs through, or 0 for a whole run. */
void path_table_fill(struct table *table, const struct critical_path *path,
                     const struct own_code *own_code, uint64_t steps);

/* Whichever of the host, kernels, copies and communication has the most of the path. */
struct bottleneck {
    const char *kind; /* as in the table, or "communication"; NULL for an empty path */
    double share;
    const struct path_part *part; /* its longest */
};

struct bottleneck bottleneck_of(const struct critical_path *path);

/* In a cell, a part's name: that of its operation, call or function. */
void row_set_part_name(struct row *row, size_t column, const struct path_part *part,
                       const struct own_code *own_code);

#endif
