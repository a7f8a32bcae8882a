/* Records what each fence and semaphore stands for, and who waits for it: see
 * runtime/dependencies.h. Any handle may be null. */
#ifndef GPUTAPE_BACKENDS_VULKAN_ORDERING_H
#define GPUTAPE_BACKENDS_VULKAN_ORDERING_H

#include "backends/vulkan/device.h"
#include "runtime/dependencies.h"

/* A binary semaphore's `value` is ignored. A host's wait has no queue. */
void semaphore_signal(const struct device *device, VkSemaphore handle, uint64_t value,
                      struct gtrt_point point);
void semaphore_await(const struct device *device, VkSemaphore handle, uint64_t value,
                     uint32_t queue, int64_t since);

void fence_signal(const struct device *device, VkFence fence, struct gtrt_point point);
void fence_await(const struct device *device, VkFence fence, int64_t since);

#endif
