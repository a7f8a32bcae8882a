/* One event of a trace, in the small fixed form in which it is sorted. */
#ifndef GPUTAPE_TIMELINE_IMPORT_SPAN_H
#define GPUTAPE_TIMELINE_IMPORT_SPAN_H

#include <stdint.h>

enum span_type {
    SPAN_SCOPE,     /* subject: a name; kind: enum scope_kind */
    SPAN_FRAME,     /* subject: a frame */
    SPAN_CALL,      /* subject: a name; kind: enum call_kind; amount: its operations */
    SPAN_OPERATION, /* subject: a work; place: a queue; amount: bytes */
    SPAN_MEMORY, /* kind: enum memory_action; place: a device; link: the address; amount: bytes */
    SPAN_MARK,   /* subject: a name */
    /* What the call of the same `link` waits for. kind: enum awaited; place: its own queue, or 0;
     * subject: the queue, or a context's device; amount: the event's link, or the context. */
    SPAN_WAIT,
};

enum span_flag {
    /* The low byte has a call's or operation's own flags. */
    SPAN_RECORD_FLAGS = 0xff,
    SPAN_ONLY_IF_LAUNCH = 1 << 8, /* a call that is of no interest unless it has operations */
    SPAN_BEGINS_CAPTURE = 1 << 9,
    SPAN_ENDS_CAPTURE = 1 << 10,
    SPAN_FORWARD = 1 << 11, /* an operator that autograd follows */
    SPAN_SETS_EVENT = 1 << 12,
};

/* `subject` is a definition's id. `thread`, `place` and `attributes` count the trace's from 1. */
struct span {
    int64_t order;
    int64_t start_ns, end_ns;
    uint64_t link; /* the correlation id that a call shares with its operations, or 0 */
    uint64_t amount;
    uint32_t position; /* in the file */
    uint32_t thread, subject, place, attributes;
    uint8_t type, kind;
    uint16_t flags;
};

#endif
