/* Code objects and their kernels. Nothing is forgotten at unloading: buffered records come later,
 * and the SDK never uses an id twice. */
#include "backends/rocprofiler/services.h"
#include "runtime/handle_map.h"
#include "runtime/tool_hooks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static struct gtrt_map names = {.limit = 1 << 20};

uint32_t code_name(uint64_t code_id)
{
    return (uint32_t)gtrt_map_find(&names, code_id);
}

static void add_code(const struct sdk_code_payload *code)
{
    /* The address of code in memory would differ from run to run. */
    char label[48];
    snprintf(label, sizeof label, "code object %" PRIu64, code->id);
    uint32_t name = gtrt_name(code->uri && strncmp(code->uri, "file:", 5) == 0 ? code->uri : label);
    gtrt_map_add(&names, code->id, name);
}

static void on_object(const struct sdk_code_payload *code, bool is_loaded)
{
    if (code->size < sizeof *code)
        return;
    if (is_loaded)
        add_code(code);
    bool has_image = is_loaded && code->storage == SDK_CODE_IN_MEMORY;
    if (gtrt_has_tools())
        gtrt_tools_code(API_HIP, is_loaded, code->id, code->uri, has_image ? code->image : NULL,
                        has_image ? code->image_bytes : 0);
}

static void on_code(const struct sdk_call *call)
{
    const struct sdk_kernel_payload *kernel = call->payload;
    bool is_loaded = call->phase == SDK_PHASE_ENTER;
    if (call->operation == SDK_CODE_OBJECT)
        on_object(call->payload, is_loaded);
    else if (is_loaded && kernel->size > offsetof(struct sdk_kernel_payload, accumulators) &&
             kernel->symbol)
        rocm_kernel_add(kernel->id, kernel->symbol, strlen(kernel->symbol), code_name(kernel->code),
                        kernel->vector_registers + kernel->accumulators);
}

sdk_status code_configure(sdk_context context)
{
    static const int32_t operations[] = {SDK_CODE_OBJECT, SDK_CODE_KERNEL};
    return sdk_listen(context, SDK_CALLS_CODE, operations, 2, on_code);
}
