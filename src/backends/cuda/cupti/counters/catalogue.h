/* The metrics that a chip has. CUPTI crashes on some names that it does not know, so every name is
 * looked up here first. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_CATALOGUE_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_CATALOGUE_H

#include "backends/cuda/cupti/counters/profiler.h"

enum { METRIC_NAME_BYTES = 256 };

struct catalogue {
    CUpti_ProfilerType type;
    const char *chip;
    CUpti_Profiler_Host_Object *host;
    struct base_metric {
        char *name;
        CUpti_MetricType type;
    } *metrics;
    size_t count;
};

/* Close it even if this fails. */
CUptiResult catalogue_open(struct catalogue *catalogue, uint32_t ordinal, CUpti_ProfilerType type);
void catalogue_close(struct catalogue *catalogue);

/* The name as CUPTI wants it: with its group, and with the usual ending if it had none. */
bool catalogue_resolve(const struct catalogue *catalogue, const char *typed,
                       char full[METRIC_NAME_BYTES]);

/* A few names like `typed`, joined by commas. */
void catalogue_suggest(const struct catalogue *catalogue, const char *typed, char *text,
                       size_t size);

/* CUPTI's host objects take one set of metrics each. */
CUptiResult catalogue_new_host(const struct catalogue *catalogue,
                               CUpti_Profiler_Host_Object **host);
void catalogue_free_host(CUpti_Profiler_Host_Object *host);

#endif
