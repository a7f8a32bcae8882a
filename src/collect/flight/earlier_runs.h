/* The segments that ended runs of the same program and rank have left in a folder. They are the
 * oldest part of what `--keep` keeps, so that restarts do not pile up. */
#ifndef GPUTAPE_COLLECT_FLIGHT_EARLIER_RUNS_H
#define GPUTAPE_COLLECT_FLIGHT_EARLIER_RUNS_H

#include "base/vector.h"

struct earlier_segment {
    char *path;
    int64_t written_unix_ns, bytes;
};

struct earlier_runs {
    VECTOR(struct earlier_segment) segments; /* the oldest last */
    int64_t bytes;
};

/* `own_path` is a segment of the run that is beginning. */
struct earlier_runs earlier_runs_find(const char *own_path);

/* Unlinks the oldest until no more than this is left. */
void earlier_runs_shrink_to(struct earlier_runs *runs, int64_t bytes);

/* Unlinks what was written before this time, but for the last run: it may show why that ended. */
void earlier_runs_drop_before(struct earlier_runs *runs, int64_t unix_ns);

void earlier_runs_free(struct earlier_runs *runs);

#endif
