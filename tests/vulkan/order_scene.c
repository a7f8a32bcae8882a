/* order: submits that wait for semaphores, and a host that waits for those and for fences. Each
 * dispatch has a number, which is the width of its grid. */
#include "scenes.h"

/* Either value may be 0, for no wait or no signal. */
static void submit(const struct rig *rig, uint32_t number, VkSemaphore timeline, uint64_t awaited,
                   uint64_t signalled, VkFence fence)
{
    VkCommandBuffer commands = rig_begin(rig, ONCE);
    rig_spin(rig, commands, rig->spin, number, 1);
    CHECK(vkEndCommandBuffer(commands));
    VkTimelineSemaphoreSubmitInfo values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .waitSemaphoreValueCount = awaited > 0, &awaited,
                                            signalled > 0, &signalled};
    VkSubmitInfo batch = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          &values,
                          awaited > 0,
                          &timeline,
                          &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
                          1,
                          &commands,
                          signalled > 0,
                          &timeline};
    CHECK(vkQueueSubmit(rig->queue, 1, &batch, fence));
}

static void wait_for(const struct rig *rig, VkSemaphore timeline, uint64_t value)
{
    VkSemaphoreWaitInfo wait = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1,
                                &timeline, &value};
    CHECK(vkWaitSemaphores(rig->device, &wait, UINT64_MAX));
}

void scene_order(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkSemaphore timeline;
    VkFence unused;
    VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, NULL,
                                      VK_SEMAPHORE_TYPE_TIMELINE, 5};
    VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
    CHECK(vkCreateSemaphore(rig->device, &semaphore, NULL, &timeline));
    CHECK(vkCreateFence(rig->device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO},
                        NULL, &unused));
    submit(rig, 1, timeline, 0, 10, VK_NULL_HANDLE);
    submit(rig, 2, timeline, 10, 20, rig->fence);
    submit(rig, 3, timeline, 0, 30, VK_NULL_HANDLE);
    wait_for(rig, timeline, 5);
    wait_for(rig, timeline, 7);
    CHECK(vkWaitForFences(rig->device, 2, (VkFence[]){unused, rig->fence}, false, UINT64_MAX));
    CHECK(vkResetFences(rig->device, 1, &rig->fence));
    wait_for(rig, timeline, 30);

    submit(rig, 4, timeline, 40, 0, VK_NULL_HANDLE);
    CHECK(vkSignalSemaphore(
        rig->device,
        &(VkSemaphoreSignalInfo){VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, timeline, 45}));
    CHECK(vkDeviceWaitIdle(rig->device));
    vkDestroySemaphore(rig->device, timeline, NULL);
    vkDestroyFence(rig->device, unused, NULL);
}
