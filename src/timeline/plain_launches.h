/* A short cut for what nearly all launches are: a call that returns at once and promises one
 * operation, which comes within a second. The tracker never hears of such a launch. It has only its
 * row, and a slot in a ring by which its operation finds that.
 *
 * As soon as a launch is not that plain after all, it is handed to the tracker in the state that it
 * would have had there: when it is a second old, when its process ends, or when any record but a
 * plain operation has its id. So the answers are the tracker's.
 *
 * The launches between two `drained` records are an epoch, which holds their rows' pages, and holds
 * back the horizon as they would. */
#ifndef GPUTAPE_TIMELINE_PLAIN_LAUNCHES_H
#define GPUTAPE_TIMELINE_PLAIN_LAUNCHES_H

#include "timeline/join.h"

struct launch_epoch {
    struct link link;
    size_t unreported;
    uint64_t lowest_id;
    int64_t floor_ns, began_ns;
    struct page_list pages;
};

struct plain_slot {
    uint64_t id;
    const struct call *call;
    struct launch_epoch *epoch; /* NULL once it has reported, */
    uint32_t reported_at;       /* and then the count of `drained` records */
    uint32_t name, stack, queue;
};

/* One process's, through one API. */
struct plain_launches {
    struct plain_slot *ring;
    uint64_t mask;
    uint32_t api;
    uint32_t collisions; /* since the last `drained` */
    struct process_state *process;
    struct list epochs;        /* the oldest first */
    struct launch_epoch *open; /* the last, or NULL if `drained` has ended that */
    struct link link;          /* among the join's that have epochs */
};

/* Each takes the records from `at` on for as long as they are plain, and returns the next. */
const char *plain_launches_take(struct join *join, struct thread_state *thread, const char *at,
                                const char *end);
const char *plain_operations_take(struct join *join, struct thread_state *thread, const char *at,
                                  const char *end);

void plain_launch_hand_over(struct join *join, struct plain_launches *plain,
                            struct plain_slot *slot, bool is_about_to_report);

/* Before the tracker takes a record with this launch id. */
static inline void plain_launches_yield(struct join *join, const struct process_state *process,
                                        uint64_t id, bool is_operation)
{
    struct plain_launches *plain = process->plain;
    if (plain && id && UNLIKELY(plain->ring[id & plain->mask].id == id))
        plain_launch_hand_over(join, plain, &plain->ring[id & plain->mask], is_operation);
}

/* Before the tracker takes a `drained` of this time. */
void plain_launches_age(struct join *join, int64_t drained_ns);
void plain_launches_end(struct join *join, struct process_state *process);

/* INT64_MAX if none is awaited. */
int64_t plain_launches_floor_ns(const struct join *join);

#endif
