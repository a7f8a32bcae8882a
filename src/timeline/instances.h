/* Scopes, calls and operations while something still needs them. Each counts its holders, and
 * keeps its records' ids beside the public part so that a segment can restate it. */
#ifndef GPUTAPE_TIMELINE_INSTANCES_H
#define GPUTAPE_TIMELINE_INSTANCES_H

#include "base/list.h"
#include "base/map.h"
#include "timeline/model.h"

struct attribute_instance {
    struct attribute attribute;
    uint32_t key, text;
};

struct scope_instance {
    struct scope scope;
    uint32_t holders;
    uint32_t name;
    bool shares_attributes; /* with its original */
    bool withheld;          /* its beginning was not handed on */
};

struct call_instance {
    struct call call;
    uint32_t holders;
    uint32_t thread;
    struct call_begin_record begin;
    uint32_t queue, pending, pending_others;
    uint32_t outputs; /* the collector's: which tapes keep it */

    /* Of a launch that may still report. */
    uint32_t reported;
    struct list *list;
    struct link link;
    struct process_state *process;
    int64_t floor_ns;       /* neither it nor any later one in its list began before */
    int64_t heard_ns;       /* when it last reported, or was set aside */
    struct map *enclosing;  /* its operations that enclose others, by part */
    struct scope *replayed; /* the scope of its last graph node */
};

struct operation_instance {
    struct operation operation;
    uint32_t nesting;
    uint32_t holders;
};

/* A zeroed one is ready. */
struct instances {
    struct arena arena;
    struct pool attributes, scopes, calls, operations;
    uint64_t scope_count, launch_count;
};

/* Each public struct is the first member of its instance. */
#define INSTANCE(type, pointer) ((struct type##_instance *)(pointer))

/* The new scope holds its parent, and the caller holds it. */
struct scope_instance *scope_new(struct instances *instances, const struct scope *parent,
                                 const struct name *name, uint32_t name_id, uint32_t kind);
struct scope_instance *scope_copy(struct instances *instances, const struct scope *parent,
                                  const struct scope *original);

static inline struct scope *scope_hold(const struct scope *scope)
{
    if (scope)
        INSTANCE(scope, scope)->holders++;
    return (struct scope *)scope;
}

/* These take NULL. */
void scope_release(struct instances *instances, const struct scope *scope);
void call_release(struct instances *instances, const struct call *call);
void operation_release(struct instances *instances, const struct operation *operation);
void attributes_release(struct instances *instances, struct attribute *attributes);

/* Adds an attribute, or replaces the one of its key. False if there are too many. */
bool attributes_set(struct instances *instances, struct attribute **attributes,
                    const struct attribute_instance *attribute);

#endif
