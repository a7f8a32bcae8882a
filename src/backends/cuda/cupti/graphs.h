/* Records where each graph node was made, which nodes are copies of which, and their edges. */
#ifndef GPUTAPE_BACKENDS_CUDA_CUPTI_GRAPHS_H
#define GPUTAPE_BACKENDS_CUDA_CUPTI_GRAPHS_H

#include "library.h"

/* CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED, which older headers lack. */
enum { RESOURCE_GRAPH_NODE_UPDATED = 22 };

struct pending_link {
    CUgraphNode node; /* NULL once it has been linked, */
    uint64_t id;      /* and then its id */
    uint64_t source;
};

/* A thread's instantiation or update in progress. */
struct graph_build {
    bool open;
    uint32_t graph; /* the executable graph, once known */
    struct pending_link *links;
    size_t count, capacity;
    size_t waiting; /* how many are not linked yet */
};

void graph_build_begin(struct graph_build *build);
void graph_build_end(struct graph_build *build);
void graph_instantiation_end(struct graph_build *build, const CUpti_CallbackData *call);
void graph_update_end(struct graph_build *build, const CUpti_CallbackData *call);

/* Takes a callback of the resource domain. Returns whether the program has made a node. */
bool graph_resource_changed(struct graph_build *build, CUpti_CallbackId id,
                            const CUpti_ResourceData *resource);

#endif
