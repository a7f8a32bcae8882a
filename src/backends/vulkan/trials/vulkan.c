/* Vulkan's part of the program that tracing's cost is measured on. A launch is a submit, and its
 * work is fills, which the layer times as it does a dispatch. Long work is many in one submit. */
#include "backends/trials/trials.h"

#include <dlfcn.h>
#include <string.h>
#include <vulkan/vulkan.h>

enum { MOST_FOUND = 64, LONG_BYTES = 256 << 10 };

/* clang-format off */
#define TRIAL_FUNCTIONS(X) \
    X(vkAllocateCommandBuffers) X(vkAllocateMemory) X(vkBeginCommandBuffer) X(vkBindBufferMemory) \
    X(vkCmdFillBuffer) X(vkCmdPipelineBarrier) X(vkCreateBuffer) X(vkCreateCommandPool) \
    X(vkCreateDevice) X(vkCreateInstance) X(vkEndCommandBuffer) X(vkEnumeratePhysicalDevices) \
    X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue) X(vkGetPhysicalDeviceProperties2) \
    X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkQueueSubmit) X(vkQueueWaitIdle)
/* clang-format on */

#define VULKAN_MEMBER(function) PFN_##function function;

static struct {
    TRIAL_FUNCTIONS(VULKAN_MEMBER)
} vk;

static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue;
static VkCommandPool pool;
static VkBuffer buffer;
static VkCommandBuffer least[IN_A_TURN], few, many;

const bool trials_have_graphs = false;

static bool is_wanted(VkPhysicalDevice candidate, const char *wanted, struct trial_device *found)
{
    VkPhysicalDeviceIDProperties identity = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &identity};
    vk.vkGetPhysicalDeviceProperties2(candidate, &all);
    trials_name_uuid(found, identity.deviceUUID);
    return !*wanted || strcmp(wanted, all.properties.deviceName) == 0 ||
           strcmp(wanted, found->uuid) == 0;
}

void trials_find_device(const char *wanted, struct trial_device *found)
{
    void *library = dlopen("libvulkan.so.1", RTLD_NOW);
    TRIAL_CHECK(!library);
#define LOAD(function) TRIAL_CHECK(!(vk.function = dlsym(library, #function)));
    TRIAL_FUNCTIONS(LOAD)
#undef LOAD
    VkInstance instance;
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_2};
    TRIAL_CHECK(vk.vkCreateInstance(&(VkInstanceCreateInfo){VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                                            .pApplicationInfo = &application},
                                    NULL, &instance));
    VkPhysicalDevice all[MOST_FOUND];
    uint32_t count = MOST_FOUND;
    TRIAL_CHECK(vk.vkEnumeratePhysicalDevices(instance, &count, all) < 0);
    for (uint32_t i = 0; i < count && !physical; i++)
        physical = is_wanted(all[i], wanted, found) ? all[i] : NULL;
    TRIAL_CHECK(!physical);
}

static void open_device(void)
{
    VkQueueFamilyProperties families[MOST_FOUND];
    uint32_t count = MOST_FOUND, family = 0;
    vk.vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        family++;
    TRIAL_CHECK(family == count);
    VkDeviceQueueCreateInfo queues = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = family, 1, &(float){1}};
    VkDeviceCreateInfo wanted = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                                 &queues};
    TRIAL_CHECK(vk.vkCreateDevice(physical, &wanted, NULL, &device));
    vk.vkGetDeviceQueue(device, family, 0, &queue);
    VkCommandPoolCreateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .queueFamilyIndex = family};
    TRIAL_CHECK(vk.vkCreateCommandPool(device, &commands, NULL, &pool));
}

static void make_buffer(void)
{
    VkBufferCreateInfo wanted = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = LONG_BYTES,
                                 VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkMemoryRequirements needs;
    VkDeviceMemory memory;
    TRIAL_CHECK(vk.vkCreateBuffer(device, &wanted, NULL, &buffer));
    vk.vkGetBufferMemoryRequirements(device, buffer, &needs);
    VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size,
                                       (uint32_t)__builtin_ctz(needs.memoryTypeBits)};
    TRIAL_CHECK(vk.vkAllocateMemory(device, &allocation, NULL, &memory));
    TRIAL_CHECK(vk.vkBindBufferMemory(device, buffer, memory, 0));
}

static VkCommandBuffer record_fills(int count, VkDeviceSize bytes)
{
    VkCommandBuffer commands;
    VkCommandBufferAllocateInfo wanted = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                          pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                               VK_ACCESS_TRANSFER_WRITE_BIT};
    TRIAL_CHECK(vk.vkAllocateCommandBuffers(device, &wanted, &commands));
    TRIAL_CHECK(vk.vkBeginCommandBuffer(
        commands, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    for (int i = 0; i < count; i++) {
        vk.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                                VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1, &barrier, 0, NULL, 0, NULL);
        vk.vkCmdFillBuffer(commands, buffer, 0, bytes, 0);
    }
    TRIAL_CHECK(vk.vkEndCommandBuffer(commands));
    return commands;
}

void trials_prepare(void)
{
    open_device();
    make_buffer();
    for (int i = 0; i < IN_A_TURN; i++)
        least[i] = record_fills(1, sizeof(uint32_t));
    few = record_fills(FEW_QUEUED, LONG_BYTES);
    many = record_fills(MANY_QUEUED, LONG_BYTES);
}

static void submit(VkCommandBuffer commands)
{
    VkSubmitInfo batch = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, &commands};
    TRIAL_CHECK(vk.vkQueueSubmit(queue, 1, &batch, VK_NULL_HANDLE));
}

void trials_launch(enum trial_work work, int count)
{
    if (work == WORK_LONG)
        submit(count == FEW_QUEUED ? few : many);
    for (int i = 0; work == WORK_LEAST && i < count; i++)
        submit(least[i]);
}

void trials_wait(void)
{
    TRIAL_CHECK(vk.vkQueueWaitIdle(queue));
}
