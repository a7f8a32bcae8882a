/* What the host does between two calls. Most such gaps are too short to have a sample, so those
 * of one process between the same two stacks, and of about the same length, pool theirs: they are a
 * site. */
#ifndef GPUTAPE_ANALYSIS_REPLAY_HOST_SITES_H
#define GPUTAPE_ANALYSIS_REPLAY_HOST_SITES_H

#include "analysis/places.h"
#include "analysis/replay/replay.h"

struct site_stack {
    const struct stack *stack;
    int64_t ns;
};

struct host_site {
    const struct stack *before, *after;
    const struct name *scope; /* of the call after, where that has no stack */
    int64_t sampled_ns, running_ns;
    uint64_t samples, runs; /* the latter are of samples in a row that found one stack */
    VECTOR(struct site_stack) seen;
};

/* A zeroed one is empty. */
struct host_sites {
    VECTOR(struct host_site) all;
    struct map by_key;
};

/* Gives each call its `site`. */
void host_sites_add(struct host_sites *sites, struct replay *replay, const struct places *places);
void host_sites_free(struct host_sites *sites);

/* The first call of a strand that starts at a time or later; NONE if that is far off. */
uint32_t next_call_of_strand(const struct replay *replay, uint32_t strand, int64_t time_ns);

#endif
