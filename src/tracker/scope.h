/* Scopes and their attributes, as the tracker makes them and a timeline hands them on. */
#ifndef GPUTAPE_TRACKER_SCOPE_H
#define GPUTAPE_TRACKER_SCOPE_H

#include "format/vocabulary.h"

#include <stdbool.h>

#define TIME_UNKNOWN INT64_MIN

/* Names and threads are a reader's things: in a writer they are NULL, and ids stand for them. */
struct attribute {
    const struct name *key;
    const struct name *text; /* NULL for a number */
    double number;
    struct attribute *next;
};

struct scope {
    uint64_t id;    /* unique among the timeline's scopes */
    uint32_t depth; /* 1 with no parent */
    enum scope_kind kind;
    const struct name *name;
    const struct scope *parent;
    /* The scope that this one stands for, if it is a copy under another parent: part of a replayed
     * graph's capture path, or the rest of a scope whose parent ended first. Else NULL. */
    const struct scope *original;
    /* NULL if it has no events of its own: it is borrowed from another thread or a capture. */
    const struct thread *thread;
    int64_t begin_ns;
    const struct scope_path *path; /* NULL until an analysis has annotated it */
    int64_t end_ns;                /* sure to be known only from its end event on */
    bool left_open;                /* it was ended by the end of its thread's records */
    struct attribute *attributes;
};

#endif
