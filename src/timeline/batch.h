/* A few thousand of a timeline's events, in order of time.
 *
 * A batch is read-only, and so is all that it points to: while it is valid nothing there changes
 * except inside timeline_read(). So any number of threads may read it at once. */
#ifndef GPUTAPE_TIMELINE_BATCH_H
#define GPUTAPE_TIMELINE_BATCH_H

#include "timeline/model.h"

enum event_kind {
    EVENT_SCOPE_BEGIN, /* `scope`; a thread's scopes always nest, and each one ends */
    EVENT_SCOPE_END,   /* `scope` */
    EVENT_CALL,        /* `call`, at its end */
    EVENT_OPERATION,   /* `operation`, at its start, or if that is invalid at its launch */
    EVENT_UNFINISHED,  /* `call`: a launch whose work never reported, when that is certain */
    EVENT_MOMENT,      /* `moment`: memory, mark, present, plot, gap and any further event */
};

struct moment {
    uint32_t input;              /* the position of the input that has it */
    const struct thread *thread; /* or NULL */
    const struct scope *scope;   /* or NULL */
    /* Its times are the timeline's and its references are indices: see timeline_name(). */
    const struct record *record;
};

struct batch_event {
    int64_t time_ns; /* never less than the last event's in its part */
    union {
        const void *subject;
        const struct scope *scope;
        const struct call *call;
        const struct operation *operation;
        const struct moment *moment;
    };
    enum event_kind kind;
    uint32_t operations_before; /* in this batch, so of an operation its position */
};

enum { BATCH_LOOKAHEAD = 16 };

struct batch {
    /* From 0. Time starts again with each part; see timeline_read_apart(). */
    uint32_t part;
    size_t event_count, operation_count, aside_count;
    const struct batch_event *events;
    const struct operation *const *operations; /* the last is repeated BATCH_LOOKAHEAD times */
    /* The events again, without the two sorts that most are: operations, and launches that were
     * plain, that is, neither blocking, failed, captured nor open. */
    const struct batch_event *asides;
};

/* Gives an operation, and starts fetching later ones, which another core may have made. */
static inline const struct operation *batch_operation(const struct batch *batch, size_t position)
{
    __builtin_prefetch(batch->operations[position + BATCH_LOOKAHEAD]);
    __builtin_prefetch(&batch->operations[position + BATCH_LOOKAHEAD]->start_ns);
    return batch->operations[position];
}

/* The same, for a loop that reads their launches too. */
static inline const struct operation *batch_launched_operation(const struct batch *batch,
                                                               size_t position)
{
    __builtin_prefetch(batch->operations[position + BATCH_LOOKAHEAD / 2]->launch);
    return batch_operation(batch, position);
}

/* NULL unless the event is a moment with a record of this kind. */
static inline const void *moment_record_of(const struct batch_event *event, enum record_kind kind)
{
    return event->kind == EVENT_MOMENT && event->moment->record->kind == kind
               ? event->moment->record
               : NULL;
}

/* One event with all that it concerns, for those who take them one by one. */
struct event {
    enum event_kind kind;
    int64_t time_ns;
    const struct process *process;
    const struct thread *thread; /* may be NULL for an operation or a moment */
    const struct scope *scope;   /* the event's scope, or the one that it lies in, or NULL */
    const struct call *call;
    const struct operation *operation;
    const struct record *record; /* of a moment, */
    uint32_t input;              /* and its input */
};

static inline struct event event_of(const struct batch_event *entry)
{
    struct event event = {entry->kind, entry->time_ns};
    if (entry->kind == EVENT_OPERATION) {
        event.operation = entry->operation;
        event.call = entry->operation->launch;
        event.scope = entry->operation->scope;
        event.thread = event.call ? event.call->thread : NULL;
        event.process = entry->operation->queue->process;
    } else if (entry->kind == EVENT_CALL || entry->kind == EVENT_UNFINISHED) {
        event.call = entry->call;
        event.scope = entry->call->scope;
        event.thread = entry->call->thread;
    } else if (entry->kind == EVENT_MOMENT) {
        event.record = entry->moment->record;
        event.scope = entry->moment->scope;
        event.thread = entry->moment->thread;
        event.input = entry->moment->input;
    } else {
        event.scope = entry->scope;
        event.thread = entry->scope->thread;
    }
    if (event.thread)
        event.process = event.thread->process;
    return event;
}

/* Goes through a batch's operations and asides in order. Set only the batch:
 *
 *     for (struct batch_walk walk = {batch}; batch_walk_on(&walk);) {
 *         for (size_t i = walk.first; i < walk.end; i++)
 *             take_operation(batch->operations[i]);
 *         if (walk.aside)
 *             take_aside(walk.aside);
 *     }
 */
struct batch_walk {
    const struct batch *batch;
    size_t first, end;               /* a run of operations, */
    const struct batch_event *aside; /* and what follows it; NULL after the last run */
    size_t steps;
};

static inline bool batch_walk_on(struct batch_walk *walk)
{
    const struct batch *batch = walk->batch;
    walk->aside = walk->steps < batch->aside_count ? &batch->asides[walk->steps] : NULL;
    walk->first = walk->end;
    walk->end = walk->aside ? walk->aside->operations_before : batch->operation_count;
    return walk->steps++ <= batch->aside_count;
}

#endif
