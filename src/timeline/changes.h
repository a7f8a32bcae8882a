/* Changes that the join wants to make to what other threads may be reading. They wait here, in
 * order, until the timeline is between two batches and has nobody reading. */
#ifndef GPUTAPE_TIMELINE_CHANGES_H
#define GPUTAPE_TIMELINE_CHANGES_H

#include "timeline/model.h"
#include "tracker/instances.h"

enum change_kind {
    CHANGE_SCOPE_END,
    CHANGE_SCOPE_ATTRIBUTE,
    CHANGE_SHARED_ATTRIBUTES, /* a copy of a scope takes its original's */
    CHANGE_CALL,
    CHANGE_PROPERTY,
    CHANGE_PROCESS_END,
    CHANGE_NOTE,
    CHANGE_TALLY,
};

struct change {
    enum change_kind kind;
    struct scope *scope; /* held; of the first three kinds */
    union {
        struct {
            int64_t time_ns;
            bool left_open;
        } scope_end;
        struct attribute_instance attribute;
        struct {
            struct call *row; /* its page is held */
            const struct call *newer;
        } call;
        struct {
            struct property **list;
            const struct name *key, *value;
        } property;
        struct {
            struct process *process;
            int64_t time_ns;
        } process_end;
        struct {
            enum note_level level;
            const struct name *text;
        } note;
        struct {
            const struct name *name;
            uint64_t count;
            bool lost;
        } tally;
    };
};

struct stage;

void changes_apply(struct stage *stage);

#endif
