/* A piece of a timeline, kept for replaying. It points only to what lives as long as the timeline.
 */
#ifndef GPUTAPE_ANALYSIS_REPLAY_STRETCH_H
#define GPUTAPE_ANALYSIS_REPLAY_STRETCH_H

#include "base/macros.h"
#include "base/vector.h"
#include "format/costs.h"
#include "timeline/job/communication.h"

/* Scopes are counted by what they cost, from COST_SCOPE on. */
enum { SCOPE_COSTS = COST_OPERATOR - COST_SCOPE + 1 };

struct kept_call {
    int64_t start_ns, end_ns;
    uint64_t launch_id;
    const struct thread *thread;
    const struct stack *stack;
    const struct name *name, *scope; /* the latter is its innermost scope's, or NULL */
    const struct queue *queue;
    uint32_t flags;
    uint32_t part;                /* its position from 1 among the communication, or 0 */
    uint16_t scopes[SCOPE_COSTS]; /* that its thread began since its last call */
    uint8_t kind, api;
};

struct kept_operation {
    int64_t start_ns, end_ns;
    int64_t launched_ns; /* when its launch began, or with none its own start */
    uint64_t launch_id, node;
    const struct work *work;
    const struct queue *queue;
    const struct stack *stack;
    const struct node_order *order;
    uint32_t flags;
    uint32_t part;     /* as a call's */
    uint32_t error_ns; /* of its length, under --light */
};

struct kept_sample {
    int64_t time_ns, period_ns, running_ns;
    const struct thread *thread;
    const struct stack *stack;
    uint32_t count;
};

struct kept_scope {
    int64_t begin_ns, end_ns;
    const struct thread *thread;
    const struct name *name;
};

struct kept_dependency {
    const struct thread *thread;
    struct dependency_record record;
};

struct kept_message {
    const struct thread *thread;
    struct message_record record;
};

/* Each list is in the timeline's order. */
struct kept_stretch {
    uint64_t number; /* counts the timeline's stretches from 0, kept or not */
    uint32_t part;
    bool starts_part, is_cut; /* the latter lacks its end, for want of room */
    int64_t from_ns, to_ns;
    size_t room; /* for operations */
    VECTOR(struct kept_call) calls;
    VECTOR(struct kept_operation) operations;
    VECTOR(struct kept_sample) samples;
    VECTOR(struct kept_scope) scopes; /* only those of names that were asked for */
    VECTOR(struct kept_dependency) dependencies;
    VECTOR(struct kept_message) messages;
    VECTOR(struct communication) communication;
};

/* Moves all of the stretch that follows it to its end, and frees that one. */
void stretch_append(struct kept_stretch *stretch, struct kept_stretch *next);
void stretch_free(struct kept_stretch *stretch);

#endif
