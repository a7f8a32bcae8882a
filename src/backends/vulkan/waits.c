/* Records the calls in which the program waits for the GPU or the display, and its frames. */
#include "backends/vulkan/ordering.h"
#include "backends/vulkan/submission.h"
#include "runtime/polls.h"

#include <stdio.h>

static VkResult end_call(struct device *device, uint32_t queue, VkResult result)
{
    gtrt_call_end(queue, 0, result < 0 ? CALL_FAILED : 0);
    return device_check(device, result);
}

static VkResult end_wait(struct device *device, uint32_t queue_id, VkResult result)
{
    end_call(device, queue_id, result);
    for (struct queue *queue = device->queues; queue && results_need_prompt_retiring(device);
         queue = queue->next)
        queue_try_retiring(queue);
    return result;
}

/* A call that only asks, each with a code of its own for "not yet". If that ends a loop, this
 * begins the wait, and returns when the loop began. */
static int64_t note_answer(uint32_t name, uint64_t subject, VkResult result)
{
    return gtrt_poll_answered(API_VULKAN, name, subject,
                              result != VK_NOT_READY && result != VK_TIMEOUT &&
                                  result != VK_EVENT_RESET);
}

/* For what the program sets from inside a command buffer, which we do not follow. */
static VkResult end_poll(struct device *device, uint32_t name, uint64_t subject, VkResult result)
{
    return note_answer(name, subject, result) ? end_wait(device, 0, result) : result;
}

/* With `any`, it stands for the first that is found signalled. */
static VkResult end_fence_wait(struct device *device, int64_t since, uint32_t count,
                               const VkFence *fences, bool any, VkResult result)
{
    for (uint32_t i = 0; result == VK_SUCCESS && i < count && gtrt_recording(); i++) {
        if (any && device->next.GetFenceStatus(device->handle, fences[i]) != VK_SUCCESS)
            continue;
        fence_await(device, fences[i], since);
        if (any)
            break;
    }
    return end_wait(device, 0, result);
}

static VkResult end_semaphore_wait(struct device *device, int64_t since,
                                   const VkSemaphoreWaitInfo *info, VkResult result)
{
    bool any = info->flags & VK_SEMAPHORE_WAIT_ANY_BIT && info->semaphoreCount > 1;
    for (uint32_t i = 0; result == VK_SUCCESS && i < info->semaphoreCount && gtrt_recording();
         i++) {
        uint64_t value = 0;
        if (any)
            device->next.GetSemaphoreCounterValue(device->handle, info->pSemaphores[i], &value);
        if (any && value < info->pValues[i])
            continue;
        semaphore_await(device, info->pSemaphores[i], info->pValues[i], 0, since);
        if (any)
            break;
    }
    return end_wait(device, 0, result);
}

static VkResult VKAPI_CALL hook_GetFenceStatus(VkDevice handle, VkFence fence)
{
    struct device *device = device_of(handle);
    VkResult result = device->next.GetFenceStatus(handle, fence);
    int64_t since = note_answer(GTRT_NAME("vkGetFenceStatus"), HANDLE_BITS(fence), result);
    return since ? end_fence_wait(device, since, 1, &fence, false, result) : result;
}

static VkResult VKAPI_CALL hook_GetEventStatus(VkDevice handle, VkEvent event)
{
    struct device *device = device_of(handle);
    return end_poll(device, GTRT_NAME("vkGetEventStatus"), HANDLE_BITS(event),
                    device->next.GetEventStatus(handle, event));
}

/* We cannot know which value the program wants, so any new one is taken for it. */
static VkResult VKAPI_CALL hook_GetSemaphoreCounterValue(VkDevice handle, VkSemaphore semaphore,
                                                         uint64_t *value)
{
    static _Thread_local uint64_t last_subject, last_value;
    struct device *device = device_of(handle);
    VkResult result = device->next.GetSemaphoreCounterValue(handle, semaphore, value);
    if (result != VK_SUCCESS)
        return result;
    bool has_moved = last_subject == HANDLE_BITS(semaphore) && last_value != *value;
    last_subject = HANDLE_BITS(semaphore);
    last_value = *value;
    int64_t since = note_answer(GTRT_NAME("vkGetSemaphoreCounterValue"), last_subject,
                                has_moved ? VK_SUCCESS : VK_NOT_READY);
    VkSemaphoreWaitInfo reached = {.semaphoreCount = 1, &semaphore, value};
    return since ? end_semaphore_wait(device, since, &reached, result) : result;
}

static VkResult VKAPI_CALL hook_WaitForFences(VkDevice handle, uint32_t count,
                                              const VkFence *fences, VkBool32 all, uint64_t timeout)
{
    struct device *device = device_of(handle);
    uint32_t name = GTRT_NAME("vkWaitForFences");
    bool only_asks = timeout <= LONGEST_POLL_NS;
    int64_t since = only_asks ? 0 : gtrt_call_begin(API_VULKAN, name, CALL_WAIT);
    VkResult result = device->next.WaitForFences(handle, count, fences, all, timeout);
    if (only_asks && !(since = note_answer(name, count ? HANDLE_BITS(*fences) : 0, result)))
        return result;
    return end_fence_wait(device, since, count, fences, !all && count > 1, result);
}

static VkResult VKAPI_CALL hook_WaitSemaphores(VkDevice handle, const VkSemaphoreWaitInfo *info,
                                               uint64_t timeout)
{
    struct device *device = device_of(handle);
    uint32_t name = GTRT_NAME("vkWaitSemaphores");
    bool only_asks = timeout <= LONGEST_POLL_NS;
    int64_t since = only_asks ? 0 : gtrt_call_begin(API_VULKAN, name, CALL_WAIT);
    VkResult result = device->next.WaitSemaphores(handle, info, timeout);
    uint64_t first = info->semaphoreCount ? HANDLE_BITS(*info->pSemaphores) : 0;
    if (only_asks && !(since = note_answer(name, first, result)))
        return result;
    return end_semaphore_wait(device, since, info, result);
}

static VkResult VKAPI_CALL hook_DeviceWaitIdle(VkDevice handle)
{
    struct device *device = device_of(handle);
    int64_t since = gtrt_call_begin(API_VULKAN, GTRT_NAME("vkDeviceWaitIdle"), CALL_WAIT);
    VkResult result = device->next.DeviceWaitIdle(handle);
    if (result == VK_SUCCESS && gtrt_recording())
        gtrt_await_context(since, device->id, device->context);
    return end_wait(device, 0, result);
}

static uint32_t id_of(VkQueue handle)
{
    const struct queue *queue = queue_of(handle);
    return queue ? queue->id : 0;
}

static VkResult VKAPI_CALL hook_QueueWaitIdle(VkQueue handle)
{
    struct device *device = device_of(handle);
    gtrt_call_begin(API_VULKAN, GTRT_NAME("vkQueueWaitIdle"), CALL_WAIT);
    return end_wait(device, id_of(handle), device->next.QueueWaitIdle(handle));
}

static VkResult VKAPI_CALL hook_GetQueryPoolResults(VkDevice handle, VkQueryPool pool,
                                                    uint32_t first, uint32_t count, size_t size,
                                                    void *data, VkDeviceSize stride,
                                                    VkQueryResultFlags flags)
{
    struct device *device = device_of(handle);
    uint32_t name = GTRT_NAME("vkGetQueryPoolResults");
    if (flags & VK_QUERY_RESULT_WAIT_BIT)
        gtrt_call_begin(API_VULKAN, name, CALL_WAIT);
    VkResult result =
        device->next.GetQueryPoolResults(handle, pool, first, count, size, data, stride, flags);
    return flags & VK_QUERY_RESULT_WAIT_BIT
               ? end_wait(device, 0, result)
               : end_poll(device, name, HANDLE_BITS(pool) + first, result);
}

/* Frames belong to a surface, which outlives the swapchains that resizing makes. */
static uint32_t window_name(struct device *device, VkSurfaceKHR surface)
{
    uint32_t window = 0;
    pthread_mutex_lock(&device->lock);
    while (window < MOST_WINDOWS - 1 && device->windows[window] &&
           device->windows[window] != surface)
        window++;
    device->windows[window] = surface;
    pthread_mutex_unlock(&device->lock);
    char text[32];
    snprintf(text, sizeof text, "window %u", window + 1);
    return gtrt_name(text);
}

static VkResult VKAPI_CALL hook_CreateSwapchainKHR(VkDevice device_handle,
                                                   const VkSwapchainCreateInfoKHR *info,
                                                   const VkAllocationCallbacks *allocator,
                                                   VkSwapchainKHR *handle)
{
    struct device *device = device_of(device_handle);
    VkResult result = device->next.CreateSwapchainKHR(device_handle, info, allocator, handle);
    if (result != VK_SUCCESS)
        return result;
    struct object *swapchain =
        object_new(device, VK_OBJECT_TYPE_SWAPCHAIN_KHR, HANDLE_BITS(*handle), sizeof *swapchain);
    if (swapchain)
        swapchain->name = window_name(device, info->surface);
    return result;
}

/* The display signals these. */
static VkResult end_acquire(struct device *device, VkSemaphore semaphore, VkFence fence,
                            VkResult result)
{
    struct gtrt_point display = {AWAITS_UNKNOWN, 0, gtrt_now()};
    semaphore_signal(device, semaphore, 0, display);
    fence_signal(device, fence, display);
    return end_call(device, 0, result);
}

static VkResult VKAPI_CALL hook_AcquireNextImageKHR(VkDevice handle, VkSwapchainKHR swapchain,
                                                    uint64_t timeout, VkSemaphore semaphore,
                                                    VkFence fence, uint32_t *image)
{
    struct device *device = device_of(handle);
    gtrt_call_begin(API_VULKAN, GTRT_NAME("vkAcquireNextImageKHR"), CALL_ACQUIRE);
    return end_acquire(
        device, semaphore, fence,
        device->next.AcquireNextImageKHR(handle, swapchain, timeout, semaphore, fence, image));
}

static VkResult VKAPI_CALL hook_AcquireNextImage2KHR(VkDevice handle,
                                                     const VkAcquireNextImageInfoKHR *info,
                                                     uint32_t *image)
{
    struct device *device = device_of(handle);
    gtrt_call_begin(API_VULKAN, GTRT_NAME("vkAcquireNextImage2KHR"), CALL_ACQUIRE);
    return end_acquire(device, info->semaphore, info->fence,
                       device->next.AcquireNextImage2KHR(handle, info, image));
}

static VkResult VKAPI_CALL hook_WaitForPresentKHR(VkDevice handle, VkSwapchainKHR swapchain,
                                                  uint64_t present, uint64_t timeout)
{
    struct device *device = device_of(handle);
    gtrt_call_begin(API_VULKAN, GTRT_NAME("vkWaitForPresentKHR"), CALL_PRESENT);
    return end_call(device, 0, device->next.WaitForPresentKHR(handle, swapchain, present, timeout));
}

/* A frame ends when its present returns, so that waiting in there is part of it. */
static VkResult VKAPI_CALL hook_QueuePresentKHR(VkQueue handle, const VkPresentInfoKHR *info)
{
    struct device *device = device_of(handle);
    gtrt_call_begin(API_VULKAN, GTRT_NAME("vkQueuePresentKHR"), CALL_PRESENT);
    VkResult result = end_call(device, id_of(handle), device->next.QueuePresentKHR(handle, info));
    for (uint32_t i = 0; i < info->swapchainCount && gtrt_recording(); i++) {
        if ((info->pResults ? info->pResults[i] : result) < 0)
            continue;
        uint32_t name =
            object_name(device, VK_OBJECT_TYPE_SWAPCHAIN_KHR, HANDLE_BITS(info->pSwapchains[i]));
        gtrt_emit(RECORD(present, .name = name, .time = gtrt_now(), .device = device->id));
    }
    return result;
}

const struct hook wait_hooks[] = {
    HOOK(GetFenceStatus),
    HOOK(GetEventStatus),
    HOOK(GetSemaphoreCounterValue),
    HOOK(WaitForFences),
    HOOK(WaitSemaphores),
    HOOK(DeviceWaitIdle),
    HOOK(QueueWaitIdle),
    HOOK(GetQueryPoolResults),
    HOOK(CreateSwapchainKHR),
    HOOK(AcquireNextImageKHR),
    HOOK(AcquireNextImage2KHR),
    HOOK(WaitForPresentKHR),
    HOOK(QueuePresentKHR),
    {0},
};
