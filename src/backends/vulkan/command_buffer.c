#include "backends/vulkan/command_buffer.h"

#include "backends/vulkan/statistics.h"
#include "base/macros.h"

#include <stdlib.h>
#include <string.h>

/* A thread records many commands into one buffer, so it remembers the last that it found. Freeing
 * any command buffer voids all such memories. */
static _Thread_local struct {
    VkCommandBuffer handle;
    struct command_buffer *buffer;
    uint64_t frees;
} last_found;
static _Atomic uint64_t frees;

struct command_buffer *command_buffer_of(VkCommandBuffer handle)
{
    uint64_t frees_now = atomic_load_explicit(&frees, memory_order_acquire);
    __typeof__(last_found) *last = &last_found;
    if (UNLIKELY(last->handle != handle || last->frees != frees_now)) {
        last->buffer = object_find(NULL, VK_OBJECT_TYPE_COMMAND_BUFFER, HANDLE_BITS(handle));
        last->handle = handle;
        last->frees = frees_now;
    }
    return last->buffer;
}

struct mark *mark_add(struct command_buffer *buffer, enum mark_type type)
{
    if (UNLIKELY(!ARRAY_RESERVE(&buffer->marks, buffer->marks.count + 1))) {
        buffer->untimed++;
        return NULL;
    }
    struct mark *mark = &buffer->marks.items[buffer->marks.count++];
    *mark = (struct mark){.type = type, .start = NO_STAMP, .end = NO_STAMP, .counts = NO_STAMP};
    return mark;
}

static bool add_chunk(struct command_buffer *buffer, enum query_kind kind)
{
    struct query_block *block = ARRAY_RESERVE(&buffer->chunks, buffer->chunks.count + 1)
                                    ? query_block_take(buffer->device, kind)
                                    : NULL;
    if (!block)
        return false;
    buffer->chunks.items[buffer->chunks.count] = (struct chunk){block};
    buffer->filling[kind] = ++buffer->chunks.count;
    return true;
}

uint32_t query_take(struct command_buffer *buffer, enum query_kind kind, uint32_t views,
                    VkQueryPool *pool, uint32_t *query)
{
    const uint32_t *filling = &buffer->filling[kind];
    bool has_room =
        *filling &&
        (buffer->chunks.items[*filling - 1].used + views) * query_values(kind) <= BLOCK_VALUES;
    if (UNLIKELY(!has_room) && !add_chunk(buffer, kind))
        return NO_STAMP;
    struct chunk *chunk = &buffer->chunks.items[*filling - 1];
    uint32_t position = chunk->used;
    chunk->used += views;
    chunk->other_views |= ((UINT64_C(1) << views) - 2) << position;
    *pool = chunk->block->pool;
    *query = chunk->block->first + position;
    return (*filling - 1) * BLOCK_VALUES + position * query_values(kind);
}

static uint32_t write_stamp(struct command_buffer *buffer)
{
    VkQueryPool pool;
    uint32_t query;
    if (!buffer->timed || buffer->stamps_barred)
        return NO_STAMP;
    uint32_t stamp = query_take(buffer, QUERY_TIMESTAMP, buffer->views, &pool, &query);
    if (stamp != NO_STAMP)
        buffer->device->next.CmdWriteTimestamp(buffer->handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                               pool, query);
    return stamp;
}

uint32_t stamp_here(struct command_buffer *buffer)
{
    if (buffer->has_worked || buffer->last_stamp == NO_STAMP)
        buffer->last_stamp = write_stamp(buffer);
    buffer->has_worked = false;
    for (; buffer->waiting_labels; buffer->waiting_labels--)
        buffer->marks.items[buffer->marks.count - buffer->waiting_labels].start =
            buffer->last_stamp;
    return buffer->last_stamp;
}

void stamps_break(struct command_buffer *buffer)
{
    buffer->last_stamp = NO_STAMP;
    buffer->has_worked = false;
    buffer->waiting_labels = 0;
}

struct mark *work_untimed(struct command_buffer *buffer)
{
    if (UNLIKELY(buffer->waiting_labels))
        stamp_here(buffer);
    buffer->has_worked = true;
    return NULL;
}

struct mark *work_begin(struct command_buffer *buffer, enum operation_kind kind,
                        const struct identity *identity)
{
    uint32_t start = stamp_here(buffer);
    buffer->has_worked = true;
    if (start == NO_STAMP) {
        buffer->untimed++;
        return NULL;
    }
    struct mark *mark = mark_add(buffer, MARK_WORK);
    if (mark) {
        mark->kind = kind;
        mark->start = start;
        mark->identity = *identity;
        mark->stack = gtrt_stack();
    }
    return mark;
}

void work_end(struct command_buffer *buffer, struct mark *mark)
{
    if (mark->counts != NO_STAMP)
        statistics_end(buffer);
    mark->end = stamp_here(buffer);
}

void marks_copy(struct mark *to, const struct mark *from, uint32_t count, uint32_t chunk_offset)
{
    for (uint32_t i = 0; i < count; i++) {
        to[i] = from[i];
        if (from[i].start != NO_STAMP)
            to[i].start += chunk_offset * BLOCK_VALUES;
        if (from[i].end != NO_STAMP)
            to[i].end += chunk_offset * BLOCK_VALUES;
        if (from[i].counts != NO_STAMP)
            to[i].counts += chunk_offset * BLOCK_VALUES;
    }
}

/* The other views' queries are left out: not every layer and driver counts them as written. */
void chunk_copy(const struct device *device, VkCommandBuffer commands, const struct chunk *chunk)
{
    VkDeviceSize stride = query_values(chunk->block->kind) * sizeof(uint64_t);
    for (uint32_t first = 0, end; first < chunk->used; first = end + 1) {
        end = first;
        while (end < chunk->used && !(chunk->other_views >> end & 1))
            end++;
        if (end > first)
            device->next.CmdCopyQueryPoolResults(
                commands, chunk->block->pool, chunk->block->first + first, end - first,
                chunk->page->buffer, chunk->page->offset + first * stride, stride,
                VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    }
}

/* The program may do this only when the commands are not running, and so neither are ours. */
static void forget_commands(struct command_buffer *buffer)
{
    for (uint32_t i = 0; i < buffer->chunks.count; i++) {
        const struct chunk *chunk = &buffer->chunks.items[i];
        result_page_give(buffer->device, chunk->page);
        if (!chunk->borrowed)
            query_block_give(buffer->device, chunk->block);
    }
    buffer->chunks.count = buffer->marks.count = buffer->untimed = 0;
    buffer->counting_pool = VK_NULL_HANDLE;
    memset(buffer->filling, 0, sizeof buffer->filling);
}

static void forget_buffer(struct command_buffer *buffer)
{
    object_remove(NULL, VK_OBJECT_TYPE_COMMAND_BUFFER, buffer->object.handle);
    atomic_fetch_add_explicit(&frees, 1, memory_order_release);
    forget_commands(buffer);
    *(buffer->previous ? &buffer->previous->next : &buffer->pool->buffers) = buffer->next;
    if (buffer->next)
        buffer->next->previous = buffer->previous;
    free(buffer->marks.items);
    free(buffer->chunks.items);
    free(buffer);
}

void command_pool_empty(struct command_pool *pool)
{
    for (struct command_buffer *buffer = pool->buffers, *next; buffer; buffer = next) {
        next = buffer->next;
        forget_buffer(buffer);
    }
}

static VkResult VKAPI_CALL hook_CreateCommandPool(VkDevice device_handle,
                                                  const VkCommandPoolCreateInfo *info,
                                                  const VkAllocationCallbacks *allocator,
                                                  VkCommandPool *handle)
{
    struct device *device = device_of(device_handle);
    VkResult result = device->next.CreateCommandPool(device_handle, info, allocator, handle);
    if (result != VK_SUCCESS)
        return result;
    struct command_pool *pool =
        object_new(device, VK_OBJECT_TYPE_COMMAND_POOL, HANDLE_BITS(*handle), sizeof *pool);
    if (!pool) {
        device->next.DestroyCommandPool(device_handle, *handle, allocator);
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    uint32_t family = info->queueFamilyIndex;
    pool->is_protected = info->flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT;
    if (!pool->is_protected && family < MOST_FAMILIES && device->families[family].clock)
        pool->family = &device->families[family];
    return result;
}

static void VKAPI_CALL hook_DestroyCommandPool(VkDevice device_handle, VkCommandPool handle,
                                               const VkAllocationCallbacks *allocator)
{
    struct device *device = device_of(device_handle);
    struct command_pool *pool =
        object_remove(device, VK_OBJECT_TYPE_COMMAND_POOL, HANDLE_BITS(handle));
    if (pool)
        command_pool_empty(pool);
    free(pool);
    device->next.DestroyCommandPool(device_handle, handle, allocator);
}

static void VKAPI_CALL hook_FreeCommandBuffers(VkDevice device_handle, VkCommandPool pool,
                                               uint32_t count, const VkCommandBuffer *handles)
{
    for (uint32_t i = 0; i < count; i++) {
        struct command_buffer *buffer =
            object_find(NULL, VK_OBJECT_TYPE_COMMAND_BUFFER, HANDLE_BITS(handles[i]));
        if (buffer)
            forget_buffer(buffer);
    }
    device_of(device_handle)->next.FreeCommandBuffers(device_handle, pool, count, handles);
}

static VkResult VKAPI_CALL hook_AllocateCommandBuffers(VkDevice device_handle,
                                                       const VkCommandBufferAllocateInfo *info,
                                                       VkCommandBuffer *handles)
{
    struct device *device = device_of(device_handle);
    struct command_pool *pool =
        object_find(device, VK_OBJECT_TYPE_COMMAND_POOL, HANDLE_BITS(info->commandPool));
    VkResult result = device->next.AllocateCommandBuffers(device_handle, info, handles);
    for (uint32_t i = 0; result == VK_SUCCESS && i < info->commandBufferCount; i++) {
        struct command_buffer *buffer = object_new(NULL, VK_OBJECT_TYPE_COMMAND_BUFFER,
                                                   HANDLE_BITS(handles[i]), sizeof *buffer);
        if (!buffer) {
            hook_FreeCommandBuffers(device_handle, info->commandPool, info->commandBufferCount,
                                    handles);
            for (uint32_t made = 0; made < info->commandBufferCount; made++)
                handles[made] = VK_NULL_HANDLE;
            return VK_ERROR_OUT_OF_HOST_MEMORY;
        }
        buffer->handle = handles[i];
        buffer->device = device;
        buffer->pool = pool;
        buffer->is_secondary = info->level == VK_COMMAND_BUFFER_LEVEL_SECONDARY;
        if ((buffer->next = pool->buffers))
            buffer->next->previous = buffer;
        pool->buffers = buffer;
    }
    return result;
}

/* A query must be reset before each write. That cannot be done inside a render pass, nor by a queue
 * that only transfers. Commands for later use are timed also while the recording is paused. */
static bool can_time(const struct command_buffer *buffer, bool continues_pass)
{
    const struct family *family = buffer->pool->family;
    return family && (family->copies_queries || buffer->runs_once) &&
           !(continues_pass && buffer->runs_repeatedly) &&
           (buffer->runs_once ? gtrt_recording() : gtrt_attached());
}

static VkResult VKAPI_CALL hook_BeginCommandBuffer(VkCommandBuffer handle,
                                                   const VkCommandBufferBeginInfo *info)
{
    struct command_buffer *buffer = command_buffer_of(handle);
    bool continues_pass =
        buffer->is_secondary && info->flags & VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT;
    forget_commands(buffer);
    stamps_break(buffer);
    buffer->runs_once =
        !buffer->is_secondary && info->flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
    buffer->runs_repeatedly =
        !buffer->runs_once && info->flags & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
    memset(buffer->bound_pipelines, 0, sizeof buffer->bound_pipelines);
    buffer->timed = can_time(buffer, continues_pass);
    buffer->stamps_barred = buffer->suspended = false;
    buffer->views = continues_pass ? inherited_views(buffer->device, info->pInheritanceInfo) : 1;
    return buffer->device->next.BeginCommandBuffer(handle, info);
}

/* A secondary command buffer is about to run again in the same primary, so its earlier results are
 * moved out of the way. */
static void spill_chunk(struct command_buffer *primary, struct chunk *chunk)
{
    const struct device_functions *next = &primary->device->next;
    const struct query_block *block = chunk->block;
    if ((chunk->page = result_page_take(primary->device))) {
        VkMemoryBarrier after_earlier_runs = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                              VK_ACCESS_TRANSFER_WRITE_BIT,
                                              VK_ACCESS_TRANSFER_WRITE_BIT};
        next->CmdPipelineBarrier(primary->handle, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                 VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1, &after_earlier_runs, 0, NULL,
                                 0, NULL);
        chunk_copy(primary->device, primary->handle, chunk);
    }
    next->CmdResetQueryPool(primary->handle, block->pool, block->first, chunk->used);
}

static void spill_earlier_run(struct command_buffer *primary,
                              const struct command_buffer *secondary)
{
    uint32_t count = secondary->chunks.count, end = primary->chunks.count;
    while (end && primary->chunks.items[end - 1].block != secondary->chunks.items[count - 1].block)
        end--;
    for (uint32_t i = end >= count ? end - count : end; i < end; i++)
        spill_chunk(primary, &primary->chunks.items[i]);
}

static void absorb_secondary(struct command_buffer *primary, const struct command_buffer *secondary)
{
    primary->untimed += secondary->untimed;
    primary->suspended = secondary->suspended;
    if (!ARRAY_RESERVE(&primary->marks, primary->marks.count + secondary->marks.count) ||
        !ARRAY_RESERVE(&primary->chunks, primary->chunks.count + secondary->chunks.count)) {
        primary->untimed += secondary->marks.count;
        return;
    }
    if (secondary->marks.count)
        marks_copy(primary->marks.items + primary->marks.count, secondary->marks.items,
                   secondary->marks.count, primary->chunks.count);
    primary->marks.count += secondary->marks.count;
    for (uint32_t i = 0; i < secondary->chunks.count; i++) {
        primary->chunks.items[primary->chunks.count++] = chunk_borrow(&secondary->chunks.items[i]);
        primary->runs_once = false;
        primary->runs_repeatedly |= secondary->runs_repeatedly;
    }
}

static void VKAPI_CALL hook_CmdExecuteCommands(VkCommandBuffer handle, uint32_t count,
                                               const VkCommandBuffer *handles)
{
    struct command_buffer *primary = command_buffer_of(handle);
    PFN_vkCmdExecuteCommands execute = primary->device->next.CmdExecuteCommands;
    stamps_break(primary);
    uint32_t executed = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct command_buffer *secondary = command_buffer_of(handles[i]);
        if (secondary->runs_repeatedly && secondary->chunks.count && !primary->suspended) {
            if (executed < i)
                execute(handle, i - executed, handles + executed);
            executed = i;
            spill_earlier_run(primary, secondary);
        }
        absorb_secondary(primary, secondary);
    }
    execute(handle, count - executed, handles + executed);
}

const struct hook command_buffer_hooks[] = {
    HOOK(CreateCommandPool),
    HOOK(DestroyCommandPool),
    HOOK(AllocateCommandBuffers),
    HOOK(FreeCommandBuffers),
    HOOK(BeginCommandBuffer),
    HOOK(CmdExecuteCommands),
    {0},
};
