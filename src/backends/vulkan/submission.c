#include "backends/vulkan/submission.h"

#include <stdlib.h>
#include <string.h>

/* Below this many carriers, the program's thread leaves all reading to the runtime's. */
enum { CARRIERS_BEFORE_HELPING = 64 };
enum { SMALL_SUBMISSION_MARKS = 64 };

void submission_list_add(struct submission_list *list, struct submission *submission)
{
    submission->next = NULL;
    *(list->first ? &list->last->next : &list->first) = submission;
    list->last = submission;
    list->count++;
}

static struct carrier *take_spare(struct queue *queue, uint32_t *running)
{
    pthread_mutex_lock(&queue->lock);
    struct carrier *carrier = queue->spare_carriers;
    if (carrier)
        queue->spare_carriers = carrier->next_spare;
    *running = queue->running.count;
    pthread_mutex_unlock(&queue->lock);
    return carrier;
}

static void give_carrier(struct queue *queue, struct carrier *carrier)
{
    for (uint32_t i = 0; i < carrier->chunks.count; i++) {
        const struct chunk *chunk = &carrier->chunks.items[i];
        result_page_give(queue->device, chunk->page);
        if (!chunk->borrowed)
            query_block_give(queue->device, chunk->block);
    }
    carrier->chunks.count = carrier->helpers_used = 0;
    pthread_mutex_lock(&queue->lock);
    carrier->next_spare = queue->spare_carriers;
    queue->spare_carriers = carrier;
    pthread_mutex_unlock(&queue->lock);
}

static struct carrier *take_carrier(struct queue *queue)
{
    const struct device *device = queue->device;
    uint32_t running;
    struct carrier *carrier = take_spare(queue, &running);
    if (!carrier && running >= CARRIERS_BEFORE_HELPING) {
        queue_try_retiring(queue);
        carrier = take_spare(queue, &running);
    }
    if (carrier)
        return carrier;
    VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    carrier = calloc(1, sizeof *carrier);
    if (carrier && device->next.CreateFence(device->handle, &info, NULL, &carrier->fence) < 0) {
        free(carrier);
        return NULL;
    }
    return carrier;
}

struct submission *submission_new(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct submission *submission = queue->spare_submissions;
    if (submission)
        queue->spare_submissions = submission->next;
    pthread_mutex_unlock(&queue->lock);
    if (!submission && !(submission = calloc(1, sizeof *submission)))
        return NULL;
    submission->marks.count = submission->stamps.count = 0;
    submission->named_as_pending = false;
    if ((submission->carrier = take_carrier(queue)))
        return submission;
    submission_recycle(queue, submission);
    return NULL;
}

void submission_add_simultaneous(struct queue *queue, struct submission *submission)
{
    if (submission->is_simultaneous)
        return;
    submission->is_simultaneous = true;
    submission->collisions = queue->device->collisions;
    queue->simultaneous++;
}

static void end_simultaneous(struct queue *queue, struct submission *submission)
{
    if (submission->is_simultaneous)
        queue->simultaneous--;
    submission->is_simultaneous = false;
}

/* Our fence may lag behind the program's. The end of its last batch is copied out before both. */
static bool has_copied_stamps(const struct submission *submission)
{
    const struct chunk *chunks = submission->carrier->chunks.items;
    for (uint32_t i = submission->carrier->chunks.count; i--;)
        if (!chunks[i].borrowed)
            return chunks[i].page && chunks[i].page->stamps[BATCH_END_QUERY];
    return false;
}

static bool may_run_simultaneous(struct queue *queue)
{
    pthread_mutex_lock(&queue->retiring);
    pthread_mutex_lock(&queue->lock);
    uint32_t count = queue->simultaneous;
    for (const struct submission *running = queue->running.first; running; running = running->next)
        count -= running->is_simultaneous && has_copied_stamps(running);
    pthread_mutex_unlock(&queue->lock);
    pthread_mutex_unlock(&queue->retiring);
    return count;
}

void queue_look_for_collisions(const struct queue *queue)
{
    for (struct queue *other = queue->device->queues; other; other = other->next)
        if (other != queue && other->simultaneous && may_run_simultaneous(other))
            queue->device->collisions++;
}

static void shed_arrays(struct submission *submission)
{
    free(submission->marks.items);
    free(submission->stamps.items);
    *submission = (struct submission){0};
}

/* Without shedding, each would in the end have room for the program's largest submit. */
void submission_recycle(struct queue *queue, struct submission *submission)
{
    end_simultaneous(queue, submission);
    if (submission->carrier)
        give_carrier(queue, submission->carrier);
    if (submission->marks.capacity > SMALL_SUBMISSION_MARKS + 4 * (size_t)submission->marks.count)
        shed_arrays(submission);
    pthread_mutex_lock(&queue->lock);
    submission->next = queue->spare_submissions;
    queue->spare_submissions = submission;
    pthread_mutex_unlock(&queue->lock);
}

void queue_free(struct queue *queue)
{
    for (struct submission *spare = queue->spare_submissions, *next; spare; spare = next) {
        next = spare->next;
        shed_arrays(spare);
        free(spare);
    }
    tree_room_free(&queue->tree_room);
    free(queue);
}

/* A query that is not available stays 0, which reads as never written. */
static void read_stamps(struct device *device, struct submission *submission)
{
    const struct carrier *carrier = submission->carrier;
    if (!ARRAY_RESERVE(&submission->stamps, carrier->chunks.count * BLOCK_VALUES))
        return;
    submission->stamps.count = carrier->chunks.count * BLOCK_VALUES;
    bool may_be_mixed = submission->is_simultaneous && submission->collisions != device->collisions;
    if (may_be_mixed)
        gtrt_note(
            NOTE_WARNING,
            "A simultaneous Vulkan command buffer may have run on two queues at once, so only "
            "its submits have times then. Record one for each queue.");
    for (size_t i = 0; i < carrier->chunks.count; i++) {
        const struct chunk *chunk = &carrier->chunks.items[i];
        uint64_t *stamps = submission->stamps.items + i * BLOCK_VALUES;
        size_t size = chunk_bytes(chunk);
        if (may_be_mixed && chunk->borrowed) {
            memset(stamps, 0, size);
            continue;
        }
        if (chunk->page) {
            memcpy(stamps, chunk->page->stamps, size);
            continue;
        }
        memset(stamps, 0, size);
        device_check(device, device->next.GetQueryPoolResults(device->handle, chunk->block->pool,
                                                              chunk->block->first, chunk->used,
                                                              size, stamps, size / chunk->used,
                                                              VK_QUERY_RESULT_64_BIT));
    }
}

static struct submission *first_running(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct submission *submission = queue->running.first;
    pthread_mutex_unlock(&queue->lock);
    return submission;
}

/* One that never finished has no stamps. */
static void finish_first(struct queue *queue, struct submission *submission)
{
    end_simultaneous(queue, submission);
    give_carrier(queue, submission->carrier);
    submission->carrier = NULL;
    pthread_mutex_lock(&queue->lock);
    queue->running.first = submission->next;
    queue->running.count--;
    submission_list_add(&queue->finished, submission);
    pthread_mutex_unlock(&queue->lock);
}

static void retire(struct queue *queue)
{
    struct device *device = queue->device;
    for (struct submission *submission; (submission = first_running(queue));) {
        const VkFence *fence = &submission->carrier->fence;
        VkResult status = device_check(device, device->next.GetFenceStatus(device->handle, *fence));
        if (status != VK_SUCCESS && status != VK_ERROR_DEVICE_LOST)
            break;
        submission->finished_ns = gtrt_monotonic_ns();
        if (status == VK_SUCCESS && submission->launch)
            read_stamps(device, submission);
        if (status == VK_SUCCESS)
            device->next.ResetFences(device->handle, 1, fence);
        finish_first(queue, submission);
    }
}

void queue_retire(struct queue *queue)
{
    pthread_mutex_lock(&queue->retiring);
    retire(queue);
    pthread_mutex_unlock(&queue->retiring);
}

void queue_try_retiring(struct queue *queue)
{
    if (pthread_mutex_trylock(&queue->retiring) != 0)
        return;
    retire(queue);
    pthread_mutex_unlock(&queue->retiring);
}

void queue_destroy_carriers(struct queue *queue)
{
    const struct device *device = queue->device;
    while (queue->running.first)
        finish_first(queue, queue->running.first);
    for (struct carrier *carrier; (carrier = queue->spare_carriers);) {
        queue->spare_carriers = carrier->next_spare;
        device->next.DestroyFence(device->handle, carrier->fence, NULL);
        free(carrier->helpers.items);
        free(carrier->chunks.items);
        free(carrier);
    }
    device->next.DestroyCommandPool(device->handle, queue->pool, NULL);
}
