#include "backends/vulkan/device.h"
#include "base/macros.h"

#include <stdlib.h>

enum { SLAB_BLOCKS = 64, SLAB_PAGES = 512 };

struct block_slab {
    struct block_slab *next;
    VkQueryPool pool;
    struct query_block blocks[SLAB_BLOCKS];
};

struct page_slab {
    struct page_slab *next;
    VkBuffer buffer;
    VkDeviceMemory memory;
    struct result_page pages[SLAB_PAGES];
};

static void add_blocks(struct device *device, enum query_kind kind)
{
    static const VkQueryPipelineStatisticFlags statistics[QUERY_KIND_COUNT] = {
        [QUERY_COMPUTE] = VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT,
        [QUERY_GRAPHICS] = VK_QUERY_PIPELINE_STATISTIC_INPUT_ASSEMBLY_PRIMITIVES_BIT |
                           VK_QUERY_PIPELINE_STATISTIC_VERTEX_SHADER_INVOCATIONS_BIT |
                           VK_QUERY_PIPELINE_STATISTIC_CLIPPING_PRIMITIVES_BIT |
                           VK_QUERY_PIPELINE_STATISTIC_FRAGMENT_SHADER_INVOCATIONS_BIT,
    };
    uint32_t block_queries = BLOCK_VALUES / query_values(kind);
    struct query_store *store = &device->queries;
    VkQueryPoolCreateInfo info = {
        VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
        .queryType = statistics[kind] ? VK_QUERY_TYPE_PIPELINE_STATISTICS : VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = SLAB_BLOCKS * block_queries, .pipelineStatistics = statistics[kind]};
    struct block_slab *slab = calloc(1, sizeof *slab);
    if (!slab || device->next.CreateQueryPool(device->handle, &info, NULL, &slab->pool) < 0) {
        free(slab);
        return;
    }
    slab->next = store->block_slabs;
    store->block_slabs = slab;
    for (uint32_t i = SLAB_BLOCKS; i--;) {
        slab->blocks[i] =
            (struct query_block){store->spare_blocks[kind], slab->pool, i * block_queries, kind};
        store->spare_blocks[kind] = &slab->blocks[i];
    }
}

/* Memory that is not cached is slow to read. */
static uint32_t readable_memory_type(const struct device *device, uint32_t allowed)
{
    const VkMemoryPropertyFlags needed =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t chosen = UINT32_MAX;
    for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++) {
        VkMemoryPropertyFlags flags = device->memory.memoryTypes[i].propertyFlags;
        if (!(allowed >> i & 1) || (flags & needed) != needed)
            continue;
        if (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
            return i;
        chosen = LESSER(chosen, i);
    }
    return chosen;
}

static uint64_t *map_new_buffer(struct device *device, struct page_slab *slab)
{
    const struct device_functions *next = &device->next;
    VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = (VkDeviceSize)SLAB_PAGES * PAGE_BYTES,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer buffer;
    if (next->CreateBuffer(device->handle, &info, NULL, &buffer) < 0)
        return NULL;
    slab->buffer = buffer;
    VkMemoryRequirements needs;
    next->GetBufferMemoryRequirements(device->handle, buffer, &needs);
    VkMemoryAllocateInfo allocation = {
        VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
        .memoryTypeIndex = readable_memory_type(device, needs.memoryTypeBits)};
    VkDeviceMemory memory;
    if (allocation.memoryTypeIndex == UINT32_MAX ||
        next->AllocateMemory(device->handle, &allocation, NULL, &memory) < 0)
        return NULL;
    slab->memory = memory;
    void *mapped;
    if (next->BindBufferMemory(device->handle, buffer, memory, 0) < 0 ||
        next->MapMemory(device->handle, memory, 0, VK_WHOLE_SIZE, 0, &mapped) < 0)
        return NULL;
    return mapped;
}

static void destroy_pages(struct device *device, struct page_slab *slab)
{
    device->next.DestroyBuffer(device->handle, slab->buffer, NULL);
    device->next.FreeMemory(device->handle, slab->memory, NULL);
    free(slab);
}

static void add_pages(struct device *device)
{
    struct query_store *store = &device->queries;
    struct page_slab *slab = calloc(1, sizeof *slab);
    if (!slab)
        return;
    uint64_t *stamps = map_new_buffer(device, slab);
    if (!stamps) {
        destroy_pages(device, slab);
        return;
    }
    slab->next = store->page_slabs;
    store->page_slabs = slab;
    for (size_t i = SLAB_PAGES; i--;) {
        slab->pages[i] = (struct result_page){store->spare_pages, slab->buffer, i * PAGE_BYTES,
                                              stamps + i * BLOCK_VALUES};
        store->spare_pages = &slab->pages[i];
    }
}

struct query_block *query_block_take(struct device *device, enum query_kind kind)
{
    struct query_store *store = &device->queries;
    pthread_mutex_lock(&store->lock);
    if (!store->spare_blocks[kind])
        add_blocks(device, kind);
    struct query_block *block = store->spare_blocks[kind];
    if (block)
        store->spare_blocks[kind] = block->next_spare;
    pthread_mutex_unlock(&store->lock);
    return block;
}

struct result_page *result_page_take(struct device *device)
{
    struct query_store *store = &device->queries;
    pthread_mutex_lock(&store->lock);
    if (!store->spare_pages)
        add_pages(device);
    struct result_page *page = store->spare_pages;
    if (page)
        store->spare_pages = page->next_spare;
    pthread_mutex_unlock(&store->lock);
    return page;
}

void query_block_give(struct device *device, struct query_block *block)
{
    if (!block)
        return;
    pthread_mutex_lock(&device->queries.lock);
    atomic_store_explicit(&block->queue, NULL, memory_order_relaxed);
    atomic_store_explicit(&block->has_moved, false, memory_order_relaxed);
    block->next_spare = device->queries.spare_blocks[block->kind];
    device->queries.spare_blocks[block->kind] = block;
    pthread_mutex_unlock(&device->queries.lock);
}

void result_page_give(struct device *device, struct result_page *page)
{
    if (!page)
        return;
    pthread_mutex_lock(&device->queries.lock);
    page->next_spare = device->queries.spare_pages;
    device->queries.spare_pages = page;
    pthread_mutex_unlock(&device->queries.lock);
}

void query_store_destroy(struct device *device)
{
    struct query_store *store = &device->queries;
    for (struct block_slab *slab = store->block_slabs, *next; slab; slab = next) {
        next = slab->next;
        device->next.DestroyQueryPool(device->handle, slab->pool, NULL);
        free(slab);
    }
    for (struct page_slab *slab = store->page_slabs, *next; slab; slab = next) {
        next = slab->next;
        destroy_pages(device, slab);
    }
}
