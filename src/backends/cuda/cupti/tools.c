#include "tools.h"

#include "base/hash.h"
#include "queues.h"
#include "runtime/tool_hooks.h"

#include <stdatomic.h>

/* Changes when a function's handle may have come to mean another. */
static _Atomic uint32_t code_epoch;

static uint32_t kernel_work(struct kernel_memory *memory, const struct call_entry *entry,
                            const CUpti_CallbackData *call)
{
    uint64_t words[MOST_ARGUMENTS];
    call_entry_unpack(entry, call, words);
    struct kernel_launch launch = kernel_launch_of(&entry->call, words);
    launch.scope = atomic_load_explicit(&code_epoch, memory_order_relaxed);
    struct remembered_kernel *known =
        &memory->kernels[hash_mix((uintptr_t)launch.function, launch.grid[0]) % REMEMBERED_KERNELS];
    if (!launch.function || !known->work || memcmp(&known->launch, &launch, sizeof launch) != 0)
        *known = (struct remembered_kernel){
            launch, gtrt_define(KERNEL_WORK(&launch, .name = gtrt_name(call->symbolName),
                                            .shared_bytes = launch.shared_bytes))};
    return known->work;
}

void tools_enqueue(struct kernel_memory *memory, const struct call_entry *entry,
                   const CUpti_CallbackData *call, uint32_t queue)
{
    uint32_t work =
        entry->call.flags & CALL_GRAPH
            ? gtrt_define(RECORD(work, .kind = OPERATION_GRAPH, .name = GTRT_NAME("Graph")))
            : kernel_work(memory, entry, call);
    gtrt_tools_enqueue(&(struct gtrt_dispatch){
        .work = work, .queue = queue, .device = queue ? 0 : device_of_context(call->context)});
}

void tools_code_changed(bool loaded, const CUpti_ResourceData *resource)
{
    const CUpti_ModuleResourceData *module = resource->resourceDescriptor;
    if (!loaded)
        code_epoch++;
    gtrt_tools_code(API_CUDA, loaded, module->moduleId, NULL, module->pCubin, module->cubinSize);
}
