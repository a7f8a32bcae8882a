/* Lays a stretch of one queue's work out in time, so that it ends as it is known to have.
 *
 * First each piece gets its guessed length, and starts as soon as it can. What that misses the end
 * by is shared out as the doubts are: among lengths by their variance, and among the gaps between
 * them. A large remainder goes to a hold or the waits if there are any, and else to the least
 * certain piece, whose error grows by as much: a queue with work waiting is not idle. */
#ifndef GPUTAPE_COLLECT_PLACING_FITTING_H
#define GPUTAPE_COLLECT_PLACING_FITTING_H

#include "collect/placing/lengths.h"

enum piece_kind {
    PIECE_WORK,
    PIECE_WAIT, /* for something that ends at about `ready_ns`, if that is still to come */
    PIECE_HOLD, /* for something that may take any time */
};

struct piece {
    enum piece_kind kind;
    double began_ns, ready_ns; /* when its launch began, and when it could have started */
    struct guess guess;        /* the fitting changes its length and error */
    double start_ns;
    double delay_ns; /* beyond the usual, before it */
};

enum end_kind {
    END_UNKNOWN,
    END_BY,      /* it had ended by then */
    END_AWAITED, /* a thread that waited for it woke then */
    END_STAMPED, /* the device went on to the next work then */
};

struct known_end {
    enum end_kind kind;
    double time_ns;
};

/* When a queue that is free from `free_ns` would be so again. This gives a wait its length, so that
 * it moves with the work around it, as what it waits for mostly does. */
double piece_follow(struct piece *piece, double free_ns);

/* Returns when the queue is free again. */
double pieces_fit(struct piece *pieces, size_t count, double free_ns, struct known_end end);

#endif
