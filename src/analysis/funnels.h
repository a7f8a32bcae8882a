/* Finds lines that only pass on what their callers chose, such as a program's launch(kernel).
 *
 * Such a line has a good part of all the kernels, and callers that have no kernel in common. A line
 * that computes something of its own launches some same kernel, whoever calls it. */
#ifndef GPUTAPE_ANALYSIS_FUNNELS_H
#define GPUTAPE_ANALYSIS_FUNNELS_H

#include "timeline/kernel_sets.h"

enum { FUNNEL_LEVELS = 5 };

/* A stack that launched kernels. */
struct launch_site {
    const struct kernel_set *kernels;
    uint32_t lines[FUNNEL_LEVELS]; /* any numbers for its line and then its callers', and then 0 */
};

struct launch_sites {
    struct launch_site *items;
    size_t count, capacity;
};

struct funnel_lines {
    uint32_t *items;
    size_t count, capacity;
};

/* Sorts the sites. The caller frees the vector. */
struct funnel_lines funnels_find(struct launch_sites *sites);

#endif
