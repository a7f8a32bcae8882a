/* Tracing's costs as they were measured on machines like this one, in the user's cache folder. */
#ifndef GPUTAPE_COLLECT_COSTS_COST_CACHE_H
#define GPUTAPE_COLLECT_COSTS_COST_CACHE_H

#include "base/error.h"
#include "base/vector.h"
#include "format/costs.h"
#include "format/vocabulary.h"

#include <stdint.h>

/* All that costs depend on, besides the machine. The texts are not its own, and never NULL. */
struct cost_setup {
    enum api api;
    const char *device, *engine, *graphs, *driver;
    const char *version; /* of the vendor's tracing library */
};

/* `property` gives the value of one of a process's properties, or NULL. */
struct cost_setup cost_setup_of(enum api api, const char *device,
                                const char *(*property)(void *process, const char *key),
                                void *process);

struct cost_figures {
    struct cost_figure {
        bool is_known;
        int64_t ns, error_ns;
    } of[COST_COUNT];
};

/* A zeroed one is empty. */
struct cost_cache {
    char *machine;
    VECTOR(char *) lines; /* the oldest first */
};

enum cost_finding {
    COSTS_ABSENT,
    COSTS_FAILED,  /* measuring did, within the last day */
    COSTS_SIMILAR, /* of another version of the library, and so with wider errors */
    COSTS_FOUND,
};

/* Of a file in our cache folder, to be freed; NULL if there is no such folder. */
char *cost_cache_path(const char *file);

void cost_cache_read(struct cost_cache *cache);
void cost_cache_free(struct cost_cache *cache);

enum cost_finding cost_cache_find(const struct cost_cache *cache, const struct cost_setup *setup,
                                  struct cost_figures *figures);

/* The right to measure and to store, until the descriptor is closed; or -1. It does not wait. */
int cost_cache_lock(struct error *error);

/* With no figures, it notes a failure. */
bool cost_cache_store(const struct cost_setup *setup, const struct cost_figures *figures,
                      struct error *error);

/* Appends the line "cost.<api>.<name>=NS ERROR" for each that is known. */
void cost_figures_print(const struct cost_figures *figures, enum api api, struct buffer *lines);

#endif
