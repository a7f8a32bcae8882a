/* When each device was busy: the union of its innermost operations. */
#ifndef GPUTAPE_ANALYSIS_BUSY_H
#define GPUTAPE_ANALYSIS_BUSY_H

#include "analysis/analysis.h"
#include "base/map.h"

struct device_use {
    const struct device *device; /* NULL if it has had no operation */
    uint64_t operations;
    uint64_t late, estimated, untimed;
    bool began;
    int64_t first_ns, busy_until_ns;
    int64_t busy_ns, idle_ns, unrecorded_ns; /* these add up to the time since `first_ns` */
    /* The fold's own: */
    const struct process *process; /* of the latest operation */
    const struct name *range;      /* of that process's `record --range`, or NULL */
    struct recording_pause *pause; /* of that process's recording */
    uint64_t range_id;             /* the instance that the latest operation was launched in */
    int64_t launched_ns;           /* that operation, if there is a range */
    int64_t paused_ns, resumed_ns; /* since that operation */
    const struct queue *hiding;    /* on which work that is not recorded may still run, or NULL */
};

struct recording_pause {
    uint32_t depth; /* pauses for different reasons may overlap */
    int64_t since_ns;
};

struct busy {
    VECTOR(struct device_use) by_device;
    const struct timeline *timeline;
    struct map pauses;        /* by recording */
    const struct name *range; /* of any `record --range` so far, or NULL */
    int64_t range_began_ns;   /* its latest run */
    struct arena arena;
};

/* The column: what an operation did to its device. All is 0 for one that is not busy time. */
struct busy_change {
    int64_t gap_ns;   /* the gap that it ended */
    int64_t added_ns; /* of busy time */
    bool unrecorded;  /* some of that gap was not recorded */
};

extern const struct fold busy_fold;

/* What every output calls a device. */
static inline int64_t device_id(const struct device *device)
{
    return (int64_t)device->index - 1;
}

#endif
