/* The union of time intervals, with enough of its recent past to say how much of a span it covers.
 */
#ifndef GPUTAPE_ANALYSIS_RANKS_COVERAGE_H
#define GPUTAPE_ANALYSIS_RANKS_COVERAGE_H

#include "base/vector.h"

struct covered {
    int64_t start_ns, end_ns;
    int64_t before_ns; /* the length of all earlier ones */
};

/* A zeroed one is empty. */
struct coverage {
    VECTOR(struct covered) recent;
    int64_t first_ns; /* the start of the first ever */
};

/* Intervals may come in any order, but are quickest in order of their starts or ends. */
void coverage_add(struct coverage *coverage, int64_t start_ns, int64_t end_ns);

int64_t coverage_total_ns(const struct coverage *coverage);

/* Exact unless it reaches back over thousands of separate intervals, where it is interpolated. */
int64_t coverage_within_ns(const struct coverage *coverage, int64_t start_ns, int64_t end_ns);

/* The first stretch of [*start_ns, end_ns) that is not covered: moves `start_ns` to it and returns
 * its end. With none, both are `end_ns`. */
int64_t coverage_next_gap(const struct coverage *coverage, int64_t *start_ns, int64_t end_ns);

/* Keeps only the total, for when no more intervals will come. */
void coverage_shrink(struct coverage *coverage);
void coverage_free(struct coverage *coverage);

#endif
