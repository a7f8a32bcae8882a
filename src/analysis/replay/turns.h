/* What each queue was given, in order: launches, and waits for other queues. Each is a turn, whose
 * `done` node stands for all that the queue was given until then. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_TURNS_H
#define GPUTAPE_ANALYSIS_REPLAY_TURNS_H

#include "analysis/replay/replay.h"
#include "format/dependency.h"

struct turn {
    int64_t given_ns;
    int64_t start_ns, end_ns;                 /* of its operations */
    int64_t done_ns;                          /* the latest end on its queue so far */
    uint32_t call;                            /* or NONE */
    uint32_t first_operation;                 /* NONE if it is a wait */
    uint32_t done, own_end;                   /* nodes; the latter stands for it alone */
    uint32_t gate;                            /* a node that only this launch waits for, or NONE */
    const struct kept_dependency *dependency; /* of a wait, or NULL */
};

struct queue_turns {
    const struct queue *queue;
    enum queue_order order;
    VECTOR(struct turn) turns;
};

struct turns {
    struct replay *replay;
    VECTOR(struct queue_turns) queues; /* a process's lie together */
    VECTOR(uint32_t) positions;        /* by a queue's index, from 1 */
    VECTOR(uint32_t) first_by_process; /* likewise */
    size_t searches_left;              /* so that very many queues cost no square */
};

void turns_gather(struct turns *turns, struct replay *replay);
void turns_free(struct turns *turns);

/* These give NULL if there is none. */
struct queue_turns *turns_of(const struct turns *turns, const struct queue *queue);
struct turn *turn_given_by(const struct queue_turns *queue, int64_t time_ns);
/* Goes through a process's queues. Begin with `after` NULL. */
struct queue_turns *next_queue_of(struct turns *turns, const struct process *process,
                                  struct queue_turns *after);

/* Links to a node what a record says that it awaits. False if the record does not know. */
bool link_awaited(struct turns *turns, const struct kept_dependency *dependency, uint32_t node,
                  enum edge_kind kind);

void link_calls_to_work(struct turns *turns);

#endif
