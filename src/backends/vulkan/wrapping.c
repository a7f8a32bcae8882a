#include "backends/vulkan/wrapping.h"

#include "base/macros.h"

#include <string.h>

/* Command buffers of a batch among which no query is written twice. */
struct run {
    uint64_t serial;
    struct command_buffer *const *buffers;
    uint32_t count;
    uint32_t first_chunk; /* among the carrier's */
};

static VkCommandBuffer new_helper(struct queue *queue)
{
    struct device *device = queue->device;
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                    VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    queue->family_index};
    if (!queue->pool &&
        device->next.CreateCommandPool(device->handle, &pool, NULL, &queue->pool) < 0)
        return NULL;
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                        queue->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkCommandBuffer helper;
    if (device->next.AllocateCommandBuffers(device->handle, &info, &helper) < 0 ||
        device->set_loader_data(device->handle, helper) < 0)
        return NULL;
    return helper;
}

static void add_buffer(struct wrapping *wrapping, VkCommandBuffer handle,
                       struct command_buffer *given)
{
    wrapping->failed |= !ARRAY_RESERVE(&wrapping->buffers, wrapping->buffers.count + 1);
    if (!wrapping->failed)
        wrapping->buffers.items[wrapping->buffers.count++] = (struct wrapped_buffer){handle, given};
}

static VkCommandBuffer begin_helper(struct wrapping *wrapping)
{
    struct carrier *carrier = wrapping->submission->carrier;
    if (carrier->helpers_used == carrier->helpers.count) {
        VkCommandBuffer made = ARRAY_RESERVE(&carrier->helpers, carrier->helpers.count + 1)
                                   ? new_helper(wrapping->queue)
                                   : NULL;
        if (made)
            carrier->helpers.items[carrier->helpers.count++] = made;
        wrapping->failed |= !made;
    }
    if (wrapping->failed)
        return NULL;
    VkCommandBuffer helper = carrier->helpers.items[carrier->helpers_used++];
    VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL,
                                     VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    wrapping->failed = wrapping->queue->device->next.BeginCommandBuffer(helper, &info) < 0;
    return wrapping->failed ? NULL : helper;
}

static void end_helper(struct wrapping *wrapping, VkCommandBuffer helper)
{
    wrapping->failed |= wrapping->queue->device->next.EndCommandBuffer(helper) < 0;
    add_buffer(wrapping, helper, NULL);
}

static void add_chunk(struct wrapping *wrapping, struct chunk chunk)
{
    struct carrier *carrier = wrapping->submission->carrier;
    if (!wrapping->on_host && (chunk.page = result_page_take(wrapping->queue->device)))
        memset(chunk.page->stamps, 0, chunk_bytes(&chunk));
    wrapping->failed |= !wrapping->on_host && !chunk.page;
    carrier->chunks.items[carrier->chunks.count++] = chunk;
}

static void barrier(const struct device *device, VkCommandBuffer helper, VkPipelineStageFlags from,
                    VkPipelineStageFlags to, VkAccessFlags access)
{
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                              access};
    device->next.CmdPipelineBarrier(helper, from, to, 0, 1, &memory, 0, NULL, 0, NULL);
}

static void reset_queries(const struct wrapping *wrapping, VkCommandBuffer helper,
                          const struct chunk *chunk)
{
    const struct device *device = wrapping->queue->device;
    const struct query_block *block = chunk->block;
    if (wrapping->on_host)
        device->next.ResetQueryPool(device->handle, block->pool, block->first, chunk->used);
    else
        device->next.CmdResetQueryPool(helper, block->pool, block->first, chunk->used);
}

static bool repeats_in(const struct command_buffer *buffer, uint64_t serial)
{
    for (uint32_t i = 0; buffer->runs_repeatedly && i < buffer->chunks.count; i++)
        if (atomic_load_explicit(&buffer->chunks.items[i].block->run, memory_order_relaxed) ==
            serial)
            return true;
    return false;
}

/* A simultaneous command buffer has one set of queries, so another queue may be waiting to copy
 * them. The barrier holds our reset back until this batch's semaphores let it write them again;
 * else each queue could wait for the other. */
static void note_queue(const struct wrapping *wrapping, VkCommandBuffer helper,
                       const struct command_buffer *buffer)
{
    if (!buffer->runs_repeatedly || !buffer->chunks.count)
        return;
    /* First, so that whoever moves it next sees this queue's use. */
    submission_add_simultaneous(wrapping->queue, wrapping->submission);
    bool moves_now = false, has_moved = false;
    for (uint32_t i = 0; i < buffer->chunks.count; i++) {
        struct query_block *block = buffer->chunks.items[i].block;
        const struct queue *last = atomic_exchange(&block->queue, wrapping->queue);
        if (last && last != wrapping->queue)
            moves_now = block->has_moved = true;
        has_moved |= block->has_moved;
    }
    if (has_moved)
        queue_look_for_collisions(wrapping->queue);
    if (moves_now)
        barrier(wrapping->queue->device, helper, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0);
}

static void take_commands(struct wrapping *wrapping, VkCommandBuffer helper,
                          const struct command_buffer *buffer, uint64_t serial)
{
    struct submission *submission = wrapping->submission;
    note_queue(wrapping, helper, buffer);
    if (buffer->marks.count)
        marks_copy(submission->marks.items + submission->marks.count, buffer->marks.items,
                   buffer->marks.count, submission->carrier->chunks.count);
    submission->marks.count += buffer->marks.count;
    for (uint32_t i = 0; i < buffer->chunks.count; i++) {
        const struct chunk *chunk = &buffer->chunks.items[i];
        add_chunk(wrapping, chunk_borrow(chunk));
        if (atomic_load_explicit(&chunk->block->run, memory_order_relaxed) != serial)
            reset_queries(wrapping, helper, chunk);
        atomic_store_explicit(&chunk->block->run, serial, memory_order_relaxed);
    }
}

/* Takes as many of the command buffers as make a run, and resets their queries. */
static struct run begin_run(struct wrapping *wrapping, VkCommandBuffer helper,
                            struct command_buffer *const *buffers, uint32_t available)
{
    static _Atomic uint64_t runs;
    struct run run = {++runs, buffers, 0, wrapping->submission->carrier->chunks.count};
    do
        take_commands(wrapping, helper, buffers[run.count++], run.serial);
    while (run.count < available &&
           (buffers[run.count - 1]->suspended || !repeats_in(buffers[run.count], run.serial)));
    return run;
}

static void copy_run(const struct wrapping *wrapping, VkCommandBuffer helper, const struct run *run)
{
    const struct device *device = wrapping->queue->device;
    const struct chunk *own = &wrapping->submission->carrier->chunks.items[run->first_chunk];
    barrier(device, helper, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    for (uint32_t i = 0; i < run->count; i++) {
        const struct command_buffer *buffer = run->buffers[i];
        for (uint32_t position = 0; position < buffer->chunks.count; position++, own++) {
            const struct result_page *spilled = buffer->chunks.items[position].page;
            if (!spilled) {
                chunk_copy(device, helper, own);
                continue;
            }
            VkBufferCopy region = {spilled->offset, own->page->offset, chunk_bytes(own)};
            device->next.CmdCopyBuffer(helper, spilled->buffer, own->page->buffer, 1, &region);
        }
    }
}

/* A submit of one command buffer is called after that. */
static void add_batch_marks(struct wrapping *wrapping, struct command_buffer *const *buffers,
                            uint32_t count)
{
    struct submission *submission = wrapping->submission;
    uint32_t first_stamp = submission->carrier->chunks.count * BLOCK_VALUES;
    uint32_t name = count == 1 ? buffers[0]->object.name : 0;
    struct mark mark = {MARK_SUBMIT,
                        OPERATION_SUBMIT,
                        .start = first_stamp + BATCH_START_QUERY,
                        .end = first_stamp + BATCH_END_QUERY,
                        .counts = NO_STAMP,
                        .identity = {name ? name : GTRT_NAME("submit"), .is_named = true}};
    submission->marks.items[submission->marks.count++] = mark;
    const struct label_stack *labels = &wrapping->queue->queue_labels;
    for (uint32_t i = 0; i < LESSER(labels->depth, MOST_LABEL_DEPTH); i++) {
        mark.type = MARK_QUEUE_LABEL;
        mark.kind = OPERATION_ZONE;
        mark.identity.name = labels->names[i];
        submission->marks.items[submission->marks.count++] = mark;
    }
}

static bool reserve_batch(struct wrapping *wrapping, struct command_buffer *const *buffers,
                          uint32_t count)
{
    struct submission *submission = wrapping->submission;
    size_t marks =
        submission->marks.count + 1 + LESSER(wrapping->queue->queue_labels.depth, MOST_LABEL_DEPTH);
    size_t chunks = submission->carrier->chunks.count + 1;
    for (uint32_t i = 0; i < count; i++) {
        marks += buffers[i]->marks.count;
        chunks += buffers[i]->chunks.count;
    }
    return ARRAY_RESERVE(&submission->marks, marks) &&
           ARRAY_RESERVE(&submission->carrier->chunks, chunks);
}

static void write_batch_stamp(const struct device *device, VkCommandBuffer helper,
                              const struct chunk *chunk, uint32_t query)
{
    device->next.CmdWriteTimestamp(helper, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, chunk->block->pool,
                                   chunk->block->first + query);
}

/* Our command buffer after a run, which may begin the next. */
static VkCommandBuffer end_run(struct wrapping *wrapping, VkCommandBuffer before,
                               const struct run *run)
{
    end_helper(wrapping, before);
    for (uint32_t i = 0; i < run->count; i++)
        add_buffer(wrapping, run->buffers[i]->handle, run->buffers[i]);
    return begin_helper(wrapping);
}

void wrapping_add_batch(struct wrapping *wrapping, struct command_buffer *const *buffers,
                        uint32_t count)
{
    struct device *device = wrapping->queue->device;
    struct carrier *carrier = wrapping->submission->carrier;
    struct query_block *block = !wrapping->failed && reserve_batch(wrapping, buffers, count)
                                    ? query_block_take(device, QUERY_TIMESTAMP)
                                    : NULL;
    if (!block) {
        wrapping->failed = true;
        return;
    }
    add_batch_marks(wrapping, buffers, count);
    const struct chunk *own = &carrier->chunks.items[carrier->chunks.count];
    add_chunk(wrapping, (struct chunk){block, .used = BATCH_QUERIES});
    VkCommandBuffer helper = begin_helper(wrapping);
    if (helper)
        reset_queries(wrapping, helper, own);

    for (uint32_t done = 0; helper && done < count;) {
        struct run run = begin_run(wrapping, helper, buffers + done, count - done);
        if (!done)
            write_batch_stamp(device, helper, own, BATCH_START_QUERY);
        done += run.count;
        helper = end_run(wrapping, helper, &run);
        if (helper && done == count)
            write_batch_stamp(device, helper, own, BATCH_END_QUERY);
        if (helper && !wrapping->on_host)
            copy_run(wrapping, helper, &run);
    }
    if (helper && !wrapping->on_host) {
        chunk_copy(device, helper, own);
        barrier(device, helper, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                VK_ACCESS_HOST_READ_BIT);
    }
    if (helper)
        end_helper(wrapping, helper);
}

/* The program may record into its command buffers again before the host has read their queries. */
void wrapping_commit(struct wrapping *wrapping)
{
    if (!wrapping->on_host)
        return;
    struct carrier *carrier = wrapping->submission->carrier;
    for (uint32_t i = 0; i < carrier->chunks.count; i++)
        carrier->chunks.items[i].borrowed = false;
    for (uint32_t i = 0; i < wrapping->buffers.count; i++) {
        struct command_buffer *given = wrapping->buffers.items[i].given;
        if (given && given->chunks.count)
            given->chunks.count = given->marks.count = 0;
    }
}
