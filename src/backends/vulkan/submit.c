/* vkQueueSubmit and vkQueueSubmit2: each call is a launch, and each of its batches an operation. */
#include "backends/vulkan/chain.h"
#include "backends/vulkan/ordering.h"
#include "backends/vulkan/wrapping.h"
#include "runtime/tool_hooks.h"

#include <stdlib.h>

/* The program's call, in either form. */
struct submit_call {
    VkQueue handle;
    uint32_t count;
    const VkSubmitInfo *batches;
    const VkSubmitInfo2 *batches2;
    bool is_second_form;
    VkFence fence;
};

struct survey {
    uint32_t buffer_count;
    struct command_buffer **buffers; /* of all batches, one after another */
    bool has_queries, suits_host;
    uint64_t untimed;
    struct label_stack labels_before;
};

/* All 0 for a submit that is not recorded. */
struct launch {
    uint64_t id;
    uint32_t ticket;
    struct host_moment began;
};

/* Memory that lasts until the driver's call returns. */
struct scratch {
    struct scratch *next;
    _Alignas(16) char bytes[];
};

static void *scratch_take(struct scratch **scratch, size_t count, size_t size)
{
    struct scratch *taken = malloc(sizeof *taken + count * size);
    if (!taken)
        return NULL;
    taken->next = *scratch;
    *scratch = taken;
    return taken->bytes;
}

static void scratch_free(struct scratch *scratch)
{
    for (struct scratch *next; scratch; scratch = next) {
        next = scratch->next;
        free(scratch);
    }
}

static uint32_t buffer_count_of(const struct submit_call *call, uint32_t batch)
{
    return call->is_second_form ? call->batches2[batch].commandBufferInfoCount
                                : call->batches[batch].commandBufferCount;
}

static VkCommandBuffer buffer_of(const struct submit_call *call, uint32_t batch, uint32_t position)
{
    return call->is_second_form ? call->batches2[batch].pCommandBufferInfos[position].commandBuffer
                                : call->batches[batch].pCommandBuffers[position];
}

static VkResult call_driver(struct device *device, const struct submit_call *call, VkFence fence)
{
    return device_check(
        device, call->is_second_form
                    ? device->next.QueueSubmit2(call->handle, call->count, call->batches2, fence)
                    : device->next.QueueSubmit(call->handle, call->count, call->batches, fence));
}

static struct survey survey_call(struct queue *queue, const struct submit_call *call,
                                 struct scratch **scratch)
{
    struct survey survey = {.suits_host = true, .labels_before = queue->command_labels};
    for (uint32_t batch = 0; batch < call->count; batch++)
        survey.buffer_count += buffer_count_of(call, batch);
    survey.buffers = scratch_take(scratch, survey.buffer_count, sizeof *survey.buffers);
    struct command_buffer **next = survey.buffers;
    for (uint32_t batch = 0; next && batch < call->count; batch++) {
        for (uint32_t i = 0; i < buffer_count_of(call, batch); i++) {
            const struct command_buffer *buffer = *next++ =
                command_buffer_of(buffer_of(call, batch, i));
            survey.has_queries |= buffer->chunks.count != 0;
            survey.suits_host &= suits_host(buffer);
            survey.untimed += buffer->untimed;
            labels_follow(&queue->command_labels, buffer);
        }
    }
    return survey;
}

/* A device of one GPU may still be given a mask for each command buffer. */
static bool widen_device_masks(VkSubmitInfo *batch, struct scratch **scratch)
{
    const VkStructureType type = VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO;
    if (!chain_find(batch->pNext, type))
        return true;
    struct chain_room *room = scratch_take(scratch, 1, sizeof *room);
    uint32_t *masks = scratch_take(scratch, batch->commandBufferCount, sizeof *masks);
    if (!room || !masks)
        return false;
    room->used = 0;
    VkDeviceGroupSubmitInfo *group = chain_edit(&batch->pNext, type, room);
    if (!group)
        return false;
    for (uint32_t i = 0; i < batch->commandBufferCount; i++)
        masks[i] = 1;
    group->commandBufferCount = batch->commandBufferCount;
    group->pCommandBufferDeviceMasks = masks;
    return true;
}

static bool rewrite_batch(VkSubmitInfo *batch, const struct wrapped_buffer *buffers, uint32_t count,
                          struct scratch **scratch)
{
    VkCommandBuffer *handles = scratch_take(scratch, count, sizeof *handles);
    for (uint32_t i = 0; handles && i < count; i++)
        handles[i] = buffers[i].handle;
    batch->commandBufferCount = count;
    batch->pCommandBuffers = handles;
    return handles && widen_device_masks(batch, scratch);
}

static bool rewrite_batch2(VkSubmitInfo2 *batch, const struct wrapped_buffer *buffers,
                           uint32_t count, struct scratch **scratch)
{
    const VkCommandBufferSubmitInfo *given = batch->pCommandBufferInfos;
    VkCommandBufferSubmitInfo *infos = scratch_take(scratch, count, sizeof *infos);
    for (uint32_t i = 0; infos && i < count; i++)
        infos[i] = buffers[i].given
                       ? *given++
                       : (VkCommandBufferSubmitInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO,
                                                     .commandBuffer = buffers[i].handle};
    batch->commandBufferInfoCount = count;
    batch->pCommandBufferInfos = infos;
    return infos;
}

/* Protected command buffers can neither write timestamps nor share a batch with ours. */
static bool wrap_call(struct submit_call *call, struct wrapping *wrapping,
                      struct command_buffer *const *buffers, struct scratch **scratch)
{
    const struct submit_call given = *call;
    void *copies = scratch_take(
        scratch, call->count, call->is_second_form ? sizeof(VkSubmitInfo2) : sizeof(VkSubmitInfo));
    VkSubmitInfo *batches = copies;
    VkSubmitInfo2 *batches2 = copies;
    call->batches = batches;
    call->batches2 = batches2;
    for (uint32_t i = 0; copies && i < call->count; i++) {
        uint32_t count = buffer_count_of(&given, i), first = wrapping->buffers.count;
        if (call->is_second_form)
            batches2[i] = given.batches2[i];
        else
            batches[i] = given.batches[i];
        if (count && !buffers[0]->pool->is_protected)
            wrapping_add_batch(wrapping, buffers, count);
        else if (count && gtrt_recording())
            gtrt_lose("protected Vulkan batches, which cannot be timed", 1);
        buffers += count;
        if (wrapping->failed)
            return false;
        if (!(count = wrapping->buffers.count - first))
            continue;
        const struct wrapped_buffer *wrapped = wrapping->buffers.items + first;
        if (!(call->is_second_form ? rewrite_batch2(&batches2[i], wrapped, count, scratch)
                                   : rewrite_batch(&batches[i], wrapped, count, scratch)))
            return false;
    }
    return copies;
}

/* The program may reset its fence at any time, so ours follows in a submit of its own. */
static VkResult submit_with_fence(struct wrapping *wrapping, const struct submit_call *call)
{
    struct queue *queue = wrapping->queue;
    struct device *device = queue->device;
    struct submission *submission = wrapping->submission;
    VkFence own = submission->carrier->fence;
    submission->submitted_ns = gtrt_monotonic_ns();
    VkResult result = call_driver(device, call, call->fence ? call->fence : own);
    if (result != VK_SUCCESS) {
        submission_recycle(queue, submission);
        return result;
    }
    wrapping_commit(wrapping);
    /* Should this fail, the submission waits unfinished until the device goes. */
    if (call->fence)
        device_check(device, device->next.QueueSubmit(call->handle, 0, NULL, own));
    if (submission->ticket)
        gtrt_in_flight_share(submission->ticket);
    pthread_mutex_lock(&queue->lock);
    submission_list_add(&queue->running, submission);
    pthread_mutex_unlock(&queue->lock);
    return result;
}

/* Queries must be reset before they are written even when nobody wants the results. */
static VkResult submit_timed(struct queue *queue, const struct submit_call *given,
                             const struct survey *survey, const struct launch *launch,
                             struct scratch **scratch)
{
    struct device *device = queue->device;
    struct wrapping wrapping = {
        .queue = queue,
        .submission = survey->buffers ? submission_new(queue) : NULL,
        .on_host = !queue->family->copies_queries || (device->reads_on_host && survey->suits_host),
    };
    struct submit_call call = *given;
    VkResult result;
    if (wrapping.submission && wrap_call(&call, &wrapping, survey->buffers, scratch)) {
        wrapping.submission->launch = launch->id;
        wrapping.submission->ticket = launch->ticket;
        wrapping.submission->launched = launch->began;
        wrapping.submission->labels = survey->labels_before;
        if (launch->id && gtrt_has_tools())
            submission_announce(queue, wrapping.submission);
        result = submit_with_fence(&wrapping, &call);
    } else {
        if (wrapping.submission)
            submission_recycle(queue, wrapping.submission);
        gtrt_lose("Vulkan submits that could not be timed", 1);
        result = call_driver(device, given, given->fence);
    }
    free(wrapping.buffers.items);
    return result;
}

static void count_untimed(const struct queue *queue, const struct survey *survey)
{
    if (!queue->family->clock) {
        gtrt_lose("submits to queues with no timestamps", 1);
        gtrt_note(NOTE_WARNING,
                  "Vulkan queue family %u has no timestamps that gputape can use, so its work is "
                  "not timed. Submit it to a graphics or compute queue of a single GPU to see it.",
                  queue->family_index);
    } else if (survey->untimed) {
        gtrt_count("commands timed only with their pass or submit", survey->untimed);
    }
}

static void order_batch(const struct queue *queue, const VkSubmitInfo *batch, int64_t since)
{
    const VkTimelineSemaphoreSubmitInfo none = {0}, *values = NULL;
    if (batch->waitSemaphoreCount || batch->signalSemaphoreCount)
        values = chain_find(batch->pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    values = values ? values : &none;
    for (uint32_t i = 0; since && i < batch->waitSemaphoreCount; i++)
        semaphore_await(queue->device, batch->pWaitSemaphores[i],
                        values->pWaitSemaphoreValues && i < values->waitSemaphoreValueCount
                            ? values->pWaitSemaphoreValues[i]
                            : 0,
                        queue->id, since);
    for (uint32_t i = 0; i < batch->signalSemaphoreCount; i++)
        semaphore_signal(queue->device, batch->pSignalSemaphores[i],
                         values->pSignalSemaphoreValues && i < values->signalSemaphoreValueCount
                             ? values->pSignalSemaphoreValues[i]
                             : 0,
                         gtrt_queue_point(queue->id));
}

static void order_batch2(const struct queue *queue, const VkSubmitInfo2 *batch, int64_t since)
{
    for (uint32_t i = 0; since && i < batch->waitSemaphoreInfoCount; i++)
        semaphore_await(queue->device, batch->pWaitSemaphoreInfos[i].semaphore,
                        batch->pWaitSemaphoreInfos[i].value, queue->id, since);
    for (uint32_t i = 0; i < batch->signalSemaphoreInfoCount; i++)
        semaphore_signal(queue->device, batch->pSignalSemaphoreInfos[i].semaphore,
                         batch->pSignalSemaphoreInfos[i].value, gtrt_queue_point(queue->id));
}

/* Before the driver hears of it, since another thread's wait may then end at once. With a `since`
 * of 0 no wait is recorded. */
static void order_call(const struct queue *queue, const struct submit_call *call, int64_t since)
{
    for (uint32_t i = 0; i < call->count && queue->id; i++) {
        if (call->is_second_form)
            order_batch2(queue, &call->batches2[i], since);
        else
            order_batch(queue, &call->batches[i], since);
    }
    if (call->fence)
        fence_signal(queue->device, call->fence, gtrt_queue_point(queue->id));
}

static VkResult submit(const struct submit_call *call, uint32_t name)
{
    struct queue *queue = queue_of(call->handle);
    if (!queue)
        return call_driver(device_of(call->handle), call, call->fence);
    struct scratch *scratch = NULL;
    struct survey survey = survey_call(queue, call, &scratch);
    struct launch launch = {0};
    int64_t since = 0;
    if (survey.buffer_count && gtrt_recording()) {
        launch.id = gtrt_launch_id();
        launch.ticket = gtrt_in_flight_add(API_VULKAN);
        launch.began = host_moment_now();
        since = gtrt_launch_begin(API_VULKAN, name, launch.id);
        count_untimed(queue, &survey);
    } else if (gtrt_recording()) {
        since = gtrt_now();
    }
    order_call(queue, call, since);
    bool timed = queue->family->clock && (launch.id || survey.has_queries);
    VkResult result = timed && !queue->device->lost
                          ? submit_timed(queue, call, &survey, &launch, &scratch)
                          : call_driver(queue->device, call, call->fence);
    if (launch.id) {
        bool failed = result != VK_SUCCESS;
        gtrt_call_end(queue->id, timed && !failed ? OPERATIONS_UNKNOWN : 0,
                      failed ? CALL_FAILED : 0);
        gtrt_in_flight_remove(launch.ticket, 1);
    }
    scratch_free(scratch);
    results_prepare_exit();
    return result;
}

static VkResult VKAPI_CALL hook_QueueSubmit(VkQueue handle, uint32_t count,
                                            const VkSubmitInfo *batches, VkFence fence)
{
    return submit(&(struct submit_call){handle, count, .batches = batches, .fence = fence},
                  GTRT_NAME("vkQueueSubmit"));
}

static VkResult VKAPI_CALL hook_QueueSubmit2(VkQueue handle, uint32_t count,
                                             const VkSubmitInfo2 *batches, VkFence fence)
{
    return submit(&(struct submit_call){handle, count, NULL, batches, true, fence},
                  GTRT_NAME("vkQueueSubmit2"));
}

const struct hook submit_hooks[] = {HOOK(QueueSubmit), HOOK(QueueSubmit2), {0}};
