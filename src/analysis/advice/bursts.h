/* Tells a habit from one-off work, by where in the run its time lies.
 *
 * A position counts the program's ordinary work, so all of one long pause lies at one position. */
#ifndef GPUTAPE_ANALYSIS_ADVICE_BURSTS_H
#define GPUTAPE_ANALYSIS_ADVICE_BURSTS_H

#include <stdint.h>

enum { BURST_BINS = 64 };

/* A zeroed one is empty. */
struct bursts {
    unsigned shift; /* of a position, to give its bin */
    float ns[BURST_BINS];
};

/* Positions never go back. */
void bursts_add(struct bursts *bursts, uint64_t position, int64_t ns);

/* Of the time between two positions: all of it, unless one burst has over two thirds; and then the
 * share that is outside that. */
double bursts_recurring_share(struct bursts *bursts, uint64_t first, uint64_t last);

#endif
