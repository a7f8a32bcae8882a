/* Times render passes from outside, and follows what their subpasses allow inside. */
#include "backends/vulkan/chain.h"
#include "backends/vulkan/statistics.h"

enum { RENDERING_CONTENTS_INLINE = 0x10 }; /* lets secondaries mix with the primary's commands */

struct render_pass {
    struct object object;
    uint32_t subpass_count;
    uint32_t view_masks[];
};

static uint32_t views_of(uint32_t view_mask)
{
    return view_mask ? (uint32_t)__builtin_popcount(view_mask) : 1;
}

static uint32_t subpass_views(const struct render_pass *pass, uint32_t subpass)
{
    return views_of(pass && subpass < pass->subpass_count ? pass->view_masks[subpass] : 0);
}

uint32_t inherited_views(const struct device *device, const VkCommandBufferInheritanceInfo *info)
{
    if (info->renderPass)
        return subpass_views(
            object_find(device, VK_OBJECT_TYPE_RENDER_PASS, HANDLE_BITS(info->renderPass)),
            info->subpass);
    const VkCommandBufferInheritanceRenderingInfo *rendering =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_RENDERING_INFO);
    return views_of(rendering ? rendering->viewMask : 0);
}

static struct render_pass *adopt_pass(struct device *device, VkRenderPass handle,
                                      uint32_t subpasses)
{
    struct render_pass *pass = object_new(device, VK_OBJECT_TYPE_RENDER_PASS, HANDLE_BITS(handle),
                                          sizeof *pass + subpasses * sizeof *pass->view_masks);
    if (pass)
        pass->subpass_count = subpasses;
    return pass;
}

static VkResult VKAPI_CALL hook_CreateRenderPass(VkDevice device_handle,
                                                 const VkRenderPassCreateInfo *info,
                                                 const VkAllocationCallbacks *allocator,
                                                 VkRenderPass *handle)
{
    struct device *device = device_of(device_handle);
    VkResult result = device->next.CreateRenderPass(device_handle, info, allocator, handle);
    if (result != VK_SUCCESS)
        return result;
    const VkRenderPassMultiviewCreateInfo *multiview =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO);
    struct render_pass *pass = adopt_pass(device, *handle, multiview ? multiview->subpassCount : 0);
    for (uint32_t i = 0; pass && multiview && i < pass->subpass_count; i++)
        pass->view_masks[i] = multiview->pViewMasks[i];
    return result;
}

static VkResult VKAPI_CALL hook_CreateRenderPass2(VkDevice device_handle,
                                                  const VkRenderPassCreateInfo2 *info,
                                                  const VkAllocationCallbacks *allocator,
                                                  VkRenderPass *handle)
{
    struct device *device = device_of(device_handle);
    VkResult result = device->next.CreateRenderPass2(device_handle, info, allocator, handle);
    if (result != VK_SUCCESS)
        return result;
    struct render_pass *pass = adopt_pass(device, *handle, info->subpassCount);
    for (uint32_t i = 0; pass && i < pass->subpass_count; i++)
        pass->view_masks[i] = info->pSubpasses[i].viewMask;
    return result;
}

/* With no name at all, it is named for its size when it is reported. */
static void begin_pass(struct command_buffer *buffer, uint32_t own_name, uint32_t target_name,
                       VkExtent2D size)
{
    uint32_t start = stamp_here(buffer);
    struct mark *mark = mark_add(buffer, MARK_PASS_BEGIN);
    buffer->untimed += start == NO_STAMP;
    if (!mark)
        return;
    mark->kind = OPERATION_PASS;
    mark->start = start;
    mark->stack = gtrt_stack();
    mark->identity = (struct identity){own_name ? own_name : target_name, .is_named = own_name};
    mark->grid[0] = size.width;
    mark->grid[1] = size.height;
}

static void enter_subpass(struct command_buffer *buffer, uint32_t views, bool only_secondaries)
{
    buffer->views = views;
    buffer->stamps_barred = only_secondaries;
    buffer->has_worked = true;
}

static void end_pass(struct command_buffer *buffer)
{
    /* A label that the pass's last commands opened is for what comes after it. */
    buffer->waiting_labels = 0;
    enter_subpass(buffer, 1, false);
    uint32_t end = stamp_here(buffer);
    struct mark *mark = mark_add(buffer, MARK_PASS_END);
    if (mark)
        mark->end = end;
}

static struct command_buffer *begin_render_pass(VkCommandBuffer handle,
                                                const VkRenderPassBeginInfo *info,
                                                VkSubpassContents contents)
{
    struct command_buffer *buffer = command_buffer_of(handle);
    const struct render_pass *pass =
        object_find(buffer->device, VK_OBJECT_TYPE_RENDER_PASS, HANDLE_BITS(info->renderPass));
    begin_pass(
        buffer, pass ? pass->object.name : 0,
        object_name(buffer->device, VK_OBJECT_TYPE_FRAMEBUFFER, HANDLE_BITS(info->framebuffer)),
        info->renderArea.extent);
    buffer->render_pass = pass;
    buffer->subpass = 0;
    enter_subpass(buffer, subpass_views(pass, 0),
                  contents == VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS);
    return buffer;
}

static struct command_buffer *next_subpass(VkCommandBuffer handle, VkSubpassContents contents)
{
    struct command_buffer *buffer = command_buffer_of(handle);
    statistics_end(buffer);
    enter_subpass(buffer, subpass_views(buffer->render_pass, ++buffer->subpass),
                  contents == VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS);
    return buffer;
}

static void VKAPI_CALL hook_CmdBeginRenderPass(VkCommandBuffer handle,
                                               const VkRenderPassBeginInfo *info,
                                               VkSubpassContents contents)
{
    struct command_buffer *buffer = begin_render_pass(handle, info, contents);
    buffer->device->next.CmdBeginRenderPass(handle, info, contents);
    statistics_begin_subpass(buffer, contents != VK_SUBPASS_CONTENTS_INLINE);
}

static void VKAPI_CALL hook_CmdBeginRenderPass2(VkCommandBuffer handle,
                                                const VkRenderPassBeginInfo *info,
                                                const VkSubpassBeginInfo *subpass)
{
    struct command_buffer *buffer = begin_render_pass(handle, info, subpass->contents);
    buffer->device->next.CmdBeginRenderPass2(handle, info, subpass);
    statistics_begin_subpass(buffer, subpass->contents != VK_SUBPASS_CONTENTS_INLINE);
}

static void VKAPI_CALL hook_CmdNextSubpass(VkCommandBuffer handle, VkSubpassContents contents)
{
    struct command_buffer *buffer = next_subpass(handle, contents);
    buffer->device->next.CmdNextSubpass(handle, contents);
    statistics_begin_subpass(buffer, contents != VK_SUBPASS_CONTENTS_INLINE);
}

static void VKAPI_CALL hook_CmdNextSubpass2(VkCommandBuffer handle, const VkSubpassBeginInfo *begin,
                                            const VkSubpassEndInfo *end)
{
    struct command_buffer *buffer = next_subpass(handle, begin->contents);
    buffer->device->next.CmdNextSubpass2(handle, begin, end);
    statistics_begin_subpass(buffer, begin->contents != VK_SUBPASS_CONTENTS_INLINE);
}

static void VKAPI_CALL hook_CmdEndRenderPass(VkCommandBuffer handle)
{
    struct command_buffer *buffer = command_buffer_of(handle);
    statistics_end(buffer);
    buffer->device->next.CmdEndRenderPass(handle);
    end_pass(buffer);
}

static void VKAPI_CALL hook_CmdEndRenderPass2(VkCommandBuffer handle, const VkSubpassEndInfo *end)
{
    struct command_buffer *buffer = command_buffer_of(handle);
    statistics_end(buffer);
    buffer->device->next.CmdEndRenderPass2(handle, end);
    end_pass(buffer);
}

static uint32_t first_attachment_name(const struct device *device, const VkRenderingInfo *info)
{
    const VkRenderingAttachmentInfo *first =
        info->colorAttachmentCount ? info->pColorAttachments : info->pDepthAttachment;
    return first ? object_name(device, VK_OBJECT_TYPE_IMAGE_VIEW, HANDLE_BITS(first->imageView))
                 : 0;
}

/* Nothing may come between a pass that is suspended and its resumption, so the parts are one. */
static void VKAPI_CALL hook_CmdBeginRendering(VkCommandBuffer handle, const VkRenderingInfo *info)
{
    struct command_buffer *buffer = command_buffer_of(handle);
    if (info->flags & VK_RENDERING_RESUMING_BIT)
        stamps_break(buffer);
    else
        begin_pass(buffer, 0, first_attachment_name(buffer->device, info), info->renderArea.extent);
    buffer->suspended = false;
    buffer->will_suspend = info->flags & VK_RENDERING_SUSPENDING_BIT;
    enter_subpass(buffer, views_of(info->viewMask),
                  info->flags & VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT &&
                      !(info->flags & RENDERING_CONTENTS_INLINE));
    buffer->device->next.CmdBeginRendering(handle, info);
    statistics_begin_subpass(buffer,
                             info->flags & VK_RENDERING_CONTENTS_SECONDARY_COMMAND_BUFFERS_BIT);
}

static void leave_rendering(struct command_buffer *buffer)
{
    buffer->suspended = buffer->will_suspend;
    if (buffer->suspended)
        stamps_break(buffer);
    else
        end_pass(buffer);
}

static void VKAPI_CALL hook_CmdEndRendering(VkCommandBuffer handle)
{
    struct command_buffer *buffer = command_buffer_of(handle);
    statistics_end(buffer);
    buffer->device->next.CmdEndRendering(handle);
    leave_rendering(buffer);
}

static void VKAPI_CALL hook_CmdEndRendering2(VkCommandBuffer handle, const void *info)
{
    struct command_buffer *buffer = command_buffer_of(handle);
    statistics_end(buffer);
    buffer->device->next.CmdEndRendering2(handle, info);
    leave_rendering(buffer);
}

const struct hook pass_hooks[] = {
    HOOK(CreateRenderPass),    HOOK(CreateRenderPass2), HOOK(CmdBeginRenderPass),
    HOOK(CmdBeginRenderPass2), HOOK(CmdNextSubpass),    HOOK(CmdNextSubpass2),
    HOOK(CmdEndRenderPass),    HOOK(CmdEndRenderPass2), HOOK(CmdBeginRendering),
    HOOK(CmdEndRendering),     HOOK(CmdEndRendering2),  {0},
};
