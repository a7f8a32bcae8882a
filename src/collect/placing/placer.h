/* Makes operations of one process's work when only some of it was timed (`record --light`).
 *
 * The process says what it queued, which of that it timed, and when it saw a queue or an event
 * done. Work is placed once something later on its queue is known to have finished: it gets the
 * length of its timed fellows, and starts when both its launch and its queue allow. So a tape never
 * has an operation that may still be running, and all that reads one sees ordinary operations. */
#ifndef GPUTAPE_COLLECT_PLACING_PLACER_H
#define GPUTAPE_COLLECT_PLACING_PLACER_H

#include "writing/splitter.h"

struct placer;

/* Whether a record of this kind may be the placer's. */
static inline bool placer_wants(unsigned kind)
{
    return (kind >= RECORD_planned_node && kind <= RECORD_node_timing) ||
           kind == RECORD_dependency || kind == RECORD_graph_end || kind == RECORD_watermark;
}

/* Takes such a record, with the tape's ids and times, or returns false if it goes to the tape as it
 * is, as a `dependency` always does. The first that it takes makes the placer, which speaks through
 * the thread `speaker`. */
bool placer_take(struct placer **placer, struct splitter *splitter, uint32_t speaker,
                 const struct record *record);

/* After each draining of the process, which had appended all from before `now_ns`. */
void placer_advance(struct placer *placer, int64_t now_ns);

/* The process has gone. What is not known to have finished is kept, with no times. */
void placer_close(struct placer *placer, int64_t now_ns);

#endif
