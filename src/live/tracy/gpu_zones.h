/* Operations, as zones in a GPU context for each queue. A zeroed one is ready.
 *
 * Tracy keeps a row in a context for each launching thread, whose zones must nest. An operation
 * goes into its launch's row if it fits there, and else into the first spare lane where it does. */
#ifndef GPUTAPE_LIVE_TRACY_GPU_ZONES_H
#define GPUTAPE_LIVE_TRACY_GPU_ZONES_H

#include "live/tracy/scene.h"

struct gpu_zones {
    VECTOR(struct gpu_context *) contexts, by_queue;
    VECTOR(struct gpu_row *) unsettled; /* those that may have zones open */
    struct places places;
    size_t lanes_named;
};

void gpu_zones_add(struct gpu_zones *zones, struct scene *scene, const struct operation *operation);

/* Ends the enclosing zones that are over by that time. */
void gpu_zones_settle(struct gpu_zones *zones, struct scene *scene, int64_t time_ns);
void gpu_zones_free(struct gpu_zones *zones);

#endif
