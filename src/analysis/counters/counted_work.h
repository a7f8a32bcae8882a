/* Counters by variant and device: those that operations carry, and their part of the samples. */
#ifndef GPUTAPE_ANALYSIS_COUNTERS_COUNTED_WORK_H
#define GPUTAPE_ANALYSIS_COUNTERS_COUNTED_WORK_H

#include "analysis/analysis.h"
#include "analysis/counters/figures.h"

struct counted_variant {
    uint32_t index; /* dense from 0 */
    const struct work *work;
    const struct device *device;
    const struct process *process; /* the first that ran it */
    uint64_t count, serialised;
    int64_t total_ns;
    struct figures figures; /* complete once the fold is finished */
    uint32_t owner;         /* in its device's sharings */
};

struct counted_work {
    VECTOR(struct counted_variant *) variants;
    bool has_counters;
    double interval_ns;   /* of the samples; 0 with none */
    double unowned_share; /* of sampled DRAM bytes, those moved while no operation ran */
};

/* Its state begins with a struct counted_work. */
extern const struct fold counted_work_fold;

/* Once the fold is finished. Every operation that is no shadow has one. */
const struct counted_variant *counted_variant_find(const struct counted_work *counted,
                                                   const struct work *work,
                                                   const struct device *device);

/* What a reader of figures should know, or how to get any. */
void counted_work_add_notes(const struct counted_work *counted, const struct analysis *analysis,
                            struct table *table);

#endif
