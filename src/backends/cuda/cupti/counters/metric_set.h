/* The metrics to read from a device: as many of those asked for as one pass can give. A second pass
 * would mean running the program's kernels again. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_METRIC_SET_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_COUNTERS_METRIC_SET_H

#include "backends/cuda/cupti/counters/catalogue.h"

/* It points into itself, so it must not be copied. */
struct metric_set {
    size_t count;
    const char *names[COUNTER_SAMPLE_VALUES];
    char texts[COUNTER_SAMPLE_VALUES][METRIC_NAME_BYTES];
    bool is_usual;
    CUpti_Profiler_Host_Object *host;
    uint8_t *configuration;
    size_t configuration_size;
};

/* `setting` joins names with commas, or is "1" for the usual ones. What is left out gets a note.
 * Free the set even if this fails. */
CUptiResult metric_set_choose(struct metric_set *set, uint32_t ordinal, CUpti_ProfilerType type,
                              const char *setting);
void metric_set_free(struct metric_set *set);

/* The values of one sample or range in an image of counter data. */
CUptiResult metric_set_evaluate(struct metric_set *set, const uint8_t *image, size_t image_size,
                                size_t position, double values[COUNTER_SAMPLE_VALUES]);

#endif
