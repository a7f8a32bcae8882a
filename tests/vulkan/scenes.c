/* vulkan_scenes SCENE [NUMBER...] */
#include "scenes.h"

#include <dlfcn.h>
#include <gputape/gputape.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 200 };

void sleep_ms(long milliseconds)
{
    usleep((useconds_t)milliseconds * 1000);
}

static void spin(const struct rig *rig, VkCommandBuffer commands)
{
    rig_spin(rig, commands, rig->spin, 4, ROUNDS);
}

static VkCommandBuffer ended(VkCommandBuffer commands)
{
    CHECK(vkEndCommandBuffer(commands));
    return commands;
}

static void scene_compute(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkPipeline unnamed = rig_spin_pipeline(rig, 16);
    rig_name(rig, VK_OBJECT_TYPE_PIPELINE, unnamed, "DawnDbg=1;Dawn_ComputePipeline");
    VkCommandBuffer commands = rig_begin(rig, ONCE);
    rig_label(rig, commands, "simulate");
    spin(rig, commands);
    rig_label(rig, commands, "nothing");
    rig->end_label(commands);
    rig_label(rig, commands, "alone");
    rig_spin(rig, commands, unnamed, 3, ROUNDS);
    rig->end_label(commands);
    rig_spin(rig, commands, unnamed, 5, ROUNDS);
    rig->end_label(commands);

    rig_barrier(commands);
    vkCmdFillBuffer(commands, rig->output.handle, 1024, VK_WHOLE_SIZE, 7);
    vkCmdUpdateBuffer(commands, rig->output.handle, 0, 12, (uint32_t[]){2, 1, 1});
    rig_barrier(commands);
    rig_bind(rig, commands, rig->spin, ROUNDS);
    vkCmdDispatchIndirect(commands, rig->output.handle, 0);
    rig_barrier(commands);
    vkCmdCopyBuffer(commands, rig->values.handle, rig->output.handle, 2,
                    (VkBufferCopy[]){{0, 2048, 100}, {512, 4096, 28}});
    rig_finish(rig, commands);
    vkDestroyPipeline(rig->device, unnamed, NULL);
}

/* Submitted again at once, long before the layer's thread can have looked. */
static void scene_reused(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkCommandBuffer commands = rig_begin(rig, 0);
    for (int i = 0; i < 70; i++)
        spin(rig, commands);
    ended(commands);
    for (int i = 0; i < 5; i++)
        CHECK(rig_run(rig, rig->queue, 1, &commands));
    rig_label(rig, rig_restart(commands, 0), "again");
    spin(rig, commands);
    rig->end_label(commands);
    rig_finish(rig, commands);
}

/* The layer has loaded the runtime, so the other scenes need not link it. */
#define RUNTIME(function) ((__typeof__(function) *)dlsym(runtime, #function))

/* Records its commands and runs them twice while a recording is paused, and then thrice more. */
static void scene_paused(struct rig *rig, const long *numbers)
{
    (void)numbers;
    void *runtime = dlopen("libgputape.so", RTLD_LAZY);
    gputape_recording *recording;
    if (RUNTIME(gputape_start)(getenv("SCENE_TAPE"), NULL, &recording) ||
        RUNTIME(gputape_pause)(recording))
        exit(1);
    VkCommandBuffer commands = rig_begin(rig, 0);
    spin(rig, commands);
    ended(commands);
    for (int i = 0; i < 5; i++) {
        if (i == 2)
            RUNTIME(gputape_resume)(recording);
        CHECK(rig_run(rig, rig->queue, 1, &commands));
    }
}

static void scene_simultaneous(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkCommandBuffer commands = rig_begin(rig, SIMULTANEOUS);
    spin(rig, commands);
    VkCommandBuffer thrice[] = {ended(commands), commands, commands};
    VkSubmitInfo batches[] = {{VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 3, thrice},
                              {VK_STRUCTURE_TYPE_SUBMIT_INFO},
                              {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, thrice}};
    CHECK(vkQueueSubmit(rig->queue, 3, batches, NULL));
    CHECK(rig_run(rig, rig->queue, 2, thrice));
}

/* One simultaneous command buffer on two queues, one after the other. */
static void scene_roaming(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkCommandBuffer commands = rig_begin(rig, SIMULTANEOUS);
    spin(rig, commands);
    ended(commands);
    for (uint32_t i = 0; i < 4; i++) {
        VkQueue queue;
        vkGetDeviceQueue(rig->device, 0, i % 2, &queue);
        CHECK(rig_run(rig, queue, 1, &commands));
    }
}

static void scene_secondary(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkCommandBuffer single = rig_allocate(rig, 0, VK_COMMAND_BUFFER_LEVEL_SECONDARY);
    VkCommandBuffer shared = rig_allocate(rig, 0, VK_COMMAND_BUFFER_LEVEL_SECONDARY);
    spin(rig, rig_restart(single, 0));
    rig_label(rig, rig_restart(shared, SIMULTANEOUS), "shared");
    spin(rig, shared);
    rig->end_label(shared);
    VkCommandBuffer secondaries[] = {ended(shared), ended(single), shared, shared};

    VkCommandBuffer primaries[] = {rig_begin(rig, 0), rig_begin(rig, 0)};
    /* Some validation layers overlook a secondary's barriers between primaries. */
    rig_barrier(primaries[0]);
    rig_barrier(primaries[1]);
    rig_label(rig, primaries[0], "outer");
    vkCmdExecuteCommands(primaries[0], 4, secondaries);
    rig->end_label(primaries[0]);
    vkCmdExecuteCommands(primaries[1], 1, &shared);
    ended(primaries[0]);
    ended(primaries[1]);
    for (int i = 0; i < 2; i++)
        CHECK(rig_run(rig, rig->queue, 2, primaries));
}

static VkSemaphore new_timeline(const struct rig *rig)
{
    VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, NULL,
                                      VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphore semaphore;
    CHECK(vkCreateSemaphore(
        rig->device, &(VkSemaphoreCreateInfo){VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type}, NULL,
        &semaphore));
    return semaphore;
}

/* One command buffer is in flight on two queues at once, and afterwards on one. */
static void scene_colliding(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkSemaphore gate = new_timeline(rig);
    VkCommandBuffer commands = rig_begin(rig, SIMULTANEOUS);
    spin(rig, commands);
    ended(commands);
    VkTimelineSemaphoreSubmitInfo value = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, NULL,
                                           1, &(uint64_t){1}};
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkSubmitInfo batch = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &value, 1, &gate, &stage, 1, &commands};
    for (uint32_t i = 0; i < 2; i++) {
        VkQueue queue;
        vkGetDeviceQueue(rig->device, 0, i, &queue);
        CHECK(vkQueueSubmit(queue, 1, &batch, NULL));
    }
    CHECK(vkSignalSemaphore(
        rig->device,
        &(VkSemaphoreSignalInfo){VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, gate, 1}));
    CHECK(vkDeviceWaitIdle(rig->device));
    CHECK(rig_run(rig, rig->queue, 1, &commands));
    vkDestroySemaphore(rig->device, gate, NULL);
}

/* held [LONGER_MS]: nothing can run until every submit has returned. A layer that waited would
 * hang. */
static void scene_held(struct rig *rig, const long *numbers)
{
    enum { SUBMITS = 100 };
    VkSemaphore timeline = new_timeline(rig);
    for (uint64_t step = 1; step <= SUBMITS; step++) {
        VkCommandBuffer commands = rig_begin(rig, ONCE);
        spin(rig, commands);
        VkSemaphoreSubmitInfo wait = {VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO, NULL, timeline, step,
                                      VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT};
        VkSemaphoreSubmitInfo signal = wait;
        signal.value++;
        VkCommandBufferSubmitInfo buffer = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, NULL,
                                            ended(commands)};
        VkSubmitInfo2 batch = {
            VK_STRUCTURE_TYPE_SUBMIT_INFO_2, NULL, 0, 1, &wait, 1, &buffer, 1, &signal};
        CHECK(vkQueueSubmit2(rig->queue, 1, &batch, NULL));
    }
    sleep_ms(250 + numbers[0]);
    CHECK(vkSignalSemaphore(
        rig->device,
        &(VkSemaphoreSignalInfo){VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, timeline, 1}));
    VkSemaphoreWaitInfo last = {
        VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, NULL, 0, 1, &timeline, &(uint64_t){SUBMITS + 1}};
    CHECK(vkWaitSemaphores(rig->device, &last, UINT64_MAX));
    CHECK(vkQueueWaitIdle(rig->queue));
    vkDestroySemaphore(rig->device, timeline, NULL);
}

/* Labels across command buffers and submits, and on the queue. */
static void scene_spanning(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkCommandBuffer first[] = {rig_begin(rig, ONCE), rig_begin(rig, ONCE)};
    rig_label(rig, first[0], "long");
    rig_label(rig, first[0], "short");
    spin(rig, first[0]);
    spin(rig, first[1]);
    rig->end_label(first[1]);
    ended(first[0]);
    ended(first[1]);
    CHECK(rig_run(rig, rig->queue, 2, first));

    VkCommandBuffer second = rig_begin(rig, ONCE);
    rig_name(rig, VK_OBJECT_TYPE_COMMAND_BUFFER, second, "second \"=1+1\"");
    spin(rig, second);
    rig->end_label(second);
    spin(rig, second);
    VkDebugUtilsLabelEXT label = {VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, NULL, "on the queue"};
    ((PFN_vkQueueBeginDebugUtilsLabelEXT)vkGetInstanceProcAddr(
        rig->instance, "vkQueueBeginDebugUtilsLabelEXT"))(rig->queue, &label);
    VkDeviceGroupSubmitInfo masks = {VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO,
                                     .commandBufferCount = 1, &(uint32_t){1}};
    ended(second);
    VkSubmitInfo batch = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &masks, .commandBufferCount = 1, &second};
    CHECK(vkQueueSubmit(rig->queue, 1, &batch, NULL));
    ((PFN_vkQueueEndDebugUtilsLabelEXT)vkGetInstanceProcAddr(
        rig->instance, "vkQueueEndDebugUtilsLabelEXT"))(rig->queue);
    CHECK(vkDeviceWaitIdle(rig->device));
}

/* A copy on each queue, once from a command buffer for one submit and once from one for many. */
static void scene_queues(struct rig *rig, const long *numbers)
{
    (void)numbers;
    for (uint32_t family = 0; family < rig->family_count; family++) {
        for (uint32_t index = 0; index < 2 && index < rig->families[family].queueCount; index++) {
            VkQueue queue;
            vkGetDeviceQueue(rig->device, family, index, &queue);
            for (int once = 0; once < 2; once++) {
                VkCommandBuffer commands =
                    rig_allocate(rig, family, VK_COMMAND_BUFFER_LEVEL_PRIMARY);
                rig_barrier(rig_restart(commands, once ? ONCE : 0));
                vkCmdCopyBuffer(commands, rig->values.handle, rig->output.handle, 1,
                                &(VkBufferCopy){.size = 4096});
                ended(commands);
                CHECK(rig_run(rig, queue, 1, &commands));
            }
        }
    }
}

/* pulses COUNT PAUSE_MS [LONG_PAUSE_MS]: dispatches, each waited for, with the long pause halfway.
 * A lost device ends them. */
static void scene_pulses(struct rig *rig, const long *numbers)
{
    VkCommandBuffer commands = rig_allocate(rig, 0, VK_COMMAND_BUFFER_LEVEL_PRIMARY);
    for (long i = 0; i < numbers[0]; i++) {
        spin(rig, rig_restart(commands, ONCE));
        ended(commands);
        if (rig_run(rig, rig->queue, 1, &commands) == VK_ERROR_DEVICE_LOST) {
            printf("lost at %ld\n", i);
            rig_close(rig);
            exit(0);
        }
        sleep_ms(numbers[1] + (i + 1 == numbers[0] / 2 ? numbers[2] : 0));
    }
}

/* counted [OWN]: 6,400 invocations. OWN puts them in a statistics query of its own, which is legal
 * only under --counters, since the rig does not ask for that feature. */
static void scene_counted(struct rig *rig, const long *numbers)
{
    VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_PIPELINE_STATISTICS, 1,
                                  VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT};
    VkQueryPool pool = VK_NULL_HANDLE;
    VkCommandBuffer commands = rig_begin(rig, ONCE);
    if (numbers[0]) {
        CHECK(vkCreateQueryPool(rig->device, &info, NULL, &pool));
        vkCmdResetQueryPool(commands, pool, 0, 1);
        vkCmdBeginQuery(commands, pool, 0, 0);
    }
    rig_spin(rig, commands, rig->spin, 6400 / (2 * RIG_GROUP_WIDTH), ROUNDS);
    if (pool)
        vkCmdEndQuery(commands, pool, 0);
    rig_finish(rig, commands);
    vkDestroyQueryPool(rig->device, pool, NULL);
}

static void *use_another_device(void *unused)
{
    struct rig rig;
    rig_open(&rig, false);
    scene_pulses(&rig, (long[]){10, 0, 0});
    rig_close(&rig);
    return unused;
}

static void scene_devices(struct rig *rig, const long *numbers)
{
    (void)numbers;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, use_another_device, NULL);
    scene_pulses(rig, (long[]){10, 0, 0});
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void scene_abandoned(struct rig *rig, const long *numbers)
{
    (void)numbers;
    scene_pulses(rig, (long[]){10, 0, 0});
    exit(0);
}

/* Shows that the validation layer is looking. */
static void scene_hazard(struct rig *rig, const long *numbers)
{
    (void)numbers;
    VkCommandBuffer commands = rig_begin(rig, ONCE);
    for (int i = 0; i < 2; i++)
        vkCmdCopyBuffer(commands, rig->values.handle, rig->output.handle, 1,
                        &(VkBufferCopy){.size = 64});
    rig_finish(rig, commands);
}

#define SCENE(name) {#name, scene_##name}

static const struct {
    const char *name;
    scene *run;
} scenes[] = {
    SCENE(compute),   SCENE(reused),  SCENE(simultaneous),    SCENE(secondary), SCENE(held),
    SCENE(spanning),  SCENE(queues),  SCENE(pulses),          SCENE(devices),   SCENE(abandoned),
    SCENE(hazard),    SCENE(passes),  SCENE(secondary_draws), SCENE(multiview), SCENE(suspended),
    SCENE(misnested), SCENE(window),  SCENE(counted),         SCENE(roaming),   SCENE(paused),
    SCENE(colliding), SCENE(polling), SCENE(order),
};

int main(int argc, char **argv)
{
    long numbers[8] = {0};
    for (int i = 2; i < argc && i < 10; i++)
        numbers[i - 2] = strtol(argv[i], NULL, 10);
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) != 0)
            continue;
        struct rig rig;
        rig_open(&rig, scenes[i].run == scene_window);
        scenes[i].run(&rig, numbers);
        rig_print_results(&rig);
        rig_close(&rig);
        return 0;
    }
    fputs("No such scene.\n", stderr);
    return 2;
}
