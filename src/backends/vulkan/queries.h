/* A device's stock of queries, and of host-visible memory to copy them to. Both are lent
 * in small pieces, from any thread, and are kept until the device goes. */
#ifndef GPUTAPE_BACKENDS_VULKAN_QUERIES_H
#define GPUTAPE_BACKENDS_VULKAN_QUERIES_H

#include "backends/vulkan/functions.h"

#include <pthread.h>
#include <stdatomic.h>

struct device;
struct queue;

enum { BLOCK_VALUES = 64, PAGE_BYTES = BLOCK_VALUES * sizeof(uint64_t) };

enum query_kind { QUERY_TIMESTAMP, QUERY_COMPUTE, QUERY_GRAPHICS, QUERY_KIND_COUNT };
enum { MOST_QUERY_VALUES = 4 };

static inline uint32_t query_values(enum query_kind kind)
{
    return kind == QUERY_GRAPHICS ? MOST_QUERY_VALUES : 1;
}

/* As many queries as give BLOCK_VALUES results. */
struct query_block {
    struct query_block *next_spare;
    VkQueryPool pool;
    uint32_t first;
    enum query_kind kind;
    _Atomic uint64_t run;              /* the last run of command buffers that it was reset for */
    const struct queue *_Atomic queue; /* the last that ran it, if it may run on two at once */
    atomic_bool has_moved;             /* from one queue to another */
};

/* Room for one block's results. */
struct result_page {
    struct result_page *next_spare;
    VkBuffer buffer;
    VkDeviceSize offset;
    uint64_t *stamps;
};

struct query_store {
    pthread_mutex_t lock;
    struct query_block *spare_blocks[QUERY_KIND_COUNT];
    struct result_page *spare_pages;
    struct block_slab *block_slabs;
    struct page_slab *page_slabs;
};

/* NULL if the device has no memory for more. */
struct query_block *query_block_take(struct device *device, enum query_kind kind);
struct result_page *result_page_take(struct device *device);

/* They take NULL. */
void query_block_give(struct device *device, struct query_block *block);
void result_page_give(struct device *device, struct result_page *page);

void query_store_destroy(struct device *device);

#endif
