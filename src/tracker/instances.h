/* Scopes and attributes while something still needs them. A scope counts its holders, and both keep
 * their records' ids beside the public part, so that a segment can restate them. */
#ifndef GPUTAPE_TRACKER_INSTANCES_H
#define GPUTAPE_TRACKER_INSTANCES_H

#include "base/memory.h"
#include "tracker/scope.h"

#include <assert.h>

struct attribute_instance {
    struct attribute attribute;
    uint32_t key, text;
};

struct scope_instance {
    struct scope scope;
    uint32_t holders;
    uint32_t name;
    uint32_t adopted_depth;     /* as its record gave it */
    const struct name *sources; /* the owner's */
    bool shares_attributes;     /* with its original */
    bool withheld;              /* its beginning was not handed on */
};

/* A zeroed one is ready. The trackers of one timeline share it, and so their numbering. */
struct instances {
    struct arena arena;
    struct pool attributes, scopes, calls;
    uint64_t scope_count, launch_count;
};

/* Each public struct is the first member of its instance. */
#define INSTANCE(type, pointer) ((struct type##_instance *)(pointer))

/* The new scope holds its parent, and the caller holds it. */
struct scope *scope_new(struct instances *instances, const struct scope *parent,
                        const struct name *name, uint32_t name_id, uint32_t kind);
struct scope *scope_copy(struct instances *instances, const struct scope *parent,
                         const struct scope *original);
void scope_free(struct instances *instances, const struct scope *scope);

/* These two take NULL. */
static inline struct scope *scope_hold(const struct scope *scope)
{
    if (scope)
        INSTANCE(scope, scope)->holders++;
    return (struct scope *)scope;
}

static inline void scope_release(struct instances *instances, const struct scope *scope)
{
    assert(!scope || INSTANCE(scope, scope)->holders);
    if (scope && !--INSTANCE(scope, scope)->holders)
        scope_free(instances, scope);
}

void attributes_release(struct instances *instances, struct attribute *attributes);

/* Adds an attribute, or replaces the one of its key. False if there are too many. */
bool attributes_set(struct instances *instances, struct attribute **attributes,
                    const struct attribute_instance *attribute);

#endif
