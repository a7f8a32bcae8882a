/* polling HOW TOKENS ROUNDS: submits a dispatch, learns in some way that it has run, and thinks. */
#include "scenes.h"

#include <time.h>

enum how { WAIT, SPIN, DOZE, NO_TIMEOUT, COUNTER, QUERY, AMID_WORK };

struct signs {
    VkSemaphore timeline;
    VkQueryPool stamps;
    uint64_t token;
};

static void think(long microseconds)
{
    struct timespec from, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    do
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - from.tv_sec) * 1000000 + (now.tv_nsec - from.tv_nsec) / 1000 <
           microseconds);
}

static bool has_run(const struct rig *rig, enum how how, const struct signs *signs)
{
    uint64_t value;
    if (how == WAIT || how == NO_TIMEOUT)
        return !vkWaitForFences(rig->device, 1, &rig->fence, true, how == WAIT ? UINT64_MAX : 0);
    if (how == COUNTER)
        return !vkGetSemaphoreCounterValue(rig->device, signs->timeline, &value) &&
               value >= signs->token;
    if (how == QUERY)
        return !vkGetQueryPoolResults(rig->device, signs->stamps, (uint32_t)signs->token, 1,
                                      sizeof value, &value, sizeof value, VK_QUERY_RESULT_64_BIT);
    return !vkGetFenceStatus(rig->device, rig->fence);
}

static struct signs make_signs(const struct rig *rig, uint32_t count)
{
    struct signs signs = {0};
    VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, NULL,
                                      VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
    CHECK(vkCreateSemaphore(rig->device, &semaphore, NULL, &signs.timeline));
    VkQueryPoolCreateInfo pool = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count};
    CHECK(vkCreateQueryPool(rig->device, &pool, NULL, &signs.stamps));
    VkCommandBuffer commands = rig_begin(rig, ONCE);
    vkCmdResetQueryPool(commands, signs.stamps, 0, count);
    rig_finish(rig, commands);
    return signs;
}

static void submit_token(const struct rig *rig, const struct signs *signs, uint32_t rounds)
{
    VkCommandBuffer commands = rig_begin(rig, ONCE);
    rig_spin(rig, commands, rig->spin, RIG_MOST_GROUPS, rounds); /* records */
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, signs->stamps,
                        (uint32_t)signs->token);
    CHECK(vkEndCommandBuffer(commands));
    VkTimelineSemaphoreSubmitInfo values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .signalSemaphoreValueCount = 1, &signs->token};
    VkSubmitInfo batch = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          &values,
                          .commandBufferCount = 1,
                          &commands,
                          1,
                          &signs->timeline};
    CHECK(vkQueueSubmit(rig->queue, 1, &batch, rig->fence)); /* submits */
}

void scene_polling(struct rig *rig, const long *numbers)
{
    enum how how = (enum how)numbers[0];
    struct signs signs = make_signs(rig, (uint32_t)numbers[1] + 1);
    while (signs.token++ < (uint64_t)numbers[1]) {
        submit_token(rig, &signs, (uint32_t)numbers[2]);
        while (!has_run(rig, how, &signs)) { /* waits */
            if (how == DOZE)
                nanosleep(&(struct timespec){0, 300000}, NULL);
            else if (how == AMID_WORK)
                think(400);
        }
        /* The fence follows the other signs, and must not be reset before. */
        if (how == COUNTER || how == QUERY)
            CHECK(vkQueueWaitIdle(rig->queue));
        CHECK(vkResetFences(rig->device, 1, &rig->fence));
        think(1000);
    }
    vkDestroySemaphore(rig->device, signs.timeline, NULL);
    vkDestroyQueryPool(rig->device, signs.stamps, NULL);
}
