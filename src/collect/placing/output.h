/* Where placed work goes. */
#ifndef GPUTAPE_COLLECT_PLACING_OUTPUT_H
#define GPUTAPE_COLLECT_PLACING_OUTPUT_H

#include "writing/splitter.h"

#include <math.h>

struct placing_output {
    struct splitter *splitter;
    uint32_t speaker;
};

static inline void output_record(const struct placing_output *output, const struct record *record)
{
    splitter_append(output->splitter, output->speaker, record);
}

/* NULL unless the id is a definition of that kind. */
static inline const void *output_definition(const struct placing_output *output, unsigned kind,
                                            uint32_t id)
{
    const struct record *found = definitions_get(splitter_definitions(output->splitter), id);
    return found && found->kind == kind ? found : NULL;
}

/* A length or an error as a record holds it. A process's records may say anything. */
static inline uint64_t whole_ns(double length_ns)
{
    return (uint64_t)llround(fmin(fmax(length_ns, 0), 1e17));
}

static inline uint32_t whole_error_ns(double error_ns)
{
    return (uint32_t)whole_ns(fmin(fmax(error_ns, 1), UINT32_MAX));
}

/* A placed queue's clock reads the host's time plus so much that it is never 0. */
static inline uint64_t placed_ticks(double time_ns)
{
    return (UINT64_C(1) << 60) + (uint64_t)llround(fmin(fmax(time_ns, -1e18), 1e18));
}

#endif
