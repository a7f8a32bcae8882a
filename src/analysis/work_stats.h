/* Durations of named operations: by name, and within a name by code object, grid and block. */
#ifndef GPUTAPE_ANALYSIS_WORK_STATS_H
#define GPUTAPE_ANALYSIS_WORK_STATS_H

#include "analysis/analysis.h"
#include "analysis/histogram.h"
#include "analysis/own_code.h"
#include "base/map.h"

struct stack_time {
    const struct stack *stack; /* or NULL */
    int64_t total_ns;
};

/* The line that launched most of the time. */
struct line_time {
    const struct frame *frame; /* the own line, */
    int64_t total_ns;          /* its time, */
    const struct frame *inner; /* and the main one under it */
    const struct frame *shown;
    size_t shown_count; /* of all the lines that could be shown */
};

/* Of a number that operations carry. */
struct counter_sum {
    const struct name *key;
    uint64_t count;
    double total;
};

struct work_sums {
    uint64_t count; /* with those whose times are invalid, which `durations` lacks */
    struct histogram durations;
    uint64_t untimed; /* of those durations, which are estimates */
    int64_t error_ns; /* of their total; 0 unless --light recorded them */
    VECTOR(struct stack_time *) stacks;
    struct line_time line; /* once finished */
    VECTOR(struct counter_sum) counters;
};

struct variant {
    const struct work *work; /* the first of its kind */
    uint32_t most_shared_bytes;
    struct work_sums sums;
    /* From its first launch that had any: the SCOPE_KERNEL's name, and texts and settings. */
    const struct name *launch_name;
    VECTOR(struct attribute) attributes;
    bool described;
    /* Over the operations whose SCOPE_KERNEL gave them. */
    double flops, bytes;
    int64_t flops_ns, bytes_ns;
};

struct named_work {
    const struct name *name;
    enum operation_kind kind;
    struct work_sums sums;             /* of all its variants */
    VECTOR(struct variant *) variants; /* longest total first */
    uint64_t namesakes; /* of a zone: the passes directly inside it that took its name */
    /* These launches are in no other figure. */
    uint64_t autotuning_count;
    int64_t autotuning_ns;
};

struct work_stats {
    const struct own_code *own_code;
    VECTOR(struct named_work *) names; /* longest total first, once finished */
};

/* Its state begins with a struct work_stats. */
extern const struct fold work_stats_fold;

/* By what is known so far. It is all zero if there are no stacks. */
struct line_time work_stats_find_line(const struct work_stats *stats, const struct work_sums *sums);

static inline const struct line_time *work_sums_main_line(const struct work_sums *sums)
{
    return sums->line.frame ? &sums->line : NULL;
}

#endif
