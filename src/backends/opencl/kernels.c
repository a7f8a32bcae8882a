/* Kernel launches. What the driver says of a kernel is asked once and kept by its address. */
#include "backends/opencl/launch.h"
#include "backends/opencl/programs.h"
#include "base/hash.h"

#include <stdlib.h>

enum { CACHED_KERNELS = 4096, SHORT_NAME = 256 };

/* A launch's sizes as given, with 0 for what is absent. */
struct range {
    size_t global[3], local[3];
};

struct kernel_facts {
    cl_kernel kernel;
    const struct device *device;
    uint32_t generation;
    uint32_t name, code, shared_bytes, private_bytes;
    size_t required_block[3];
};

/* Whoever finds an entry busy asks the driver instead, so nobody waits, even in a forked child.
 * `changes` counts the times that a kernel of this entry was released or resized. */
static struct cache_entry {
    atomic_flag busy;
    _Atomic uint32_t changes;
    uint32_t changes_seen;
    uint32_t work; /* of its last launch, or 0 */
    struct range range;
    struct kernel_facts facts;
} cache[CACHED_KERNELS];

static struct cache_entry *entry_of(cl_kernel kernel)
{
    return &cache[hash_mix(0, (uintptr_t)kernel) % CACHED_KERNELS];
}

static uint32_t kernel_name(const cl_icd_dispatch *cl, cl_kernel kernel)
{
    char short_name[SHORT_NAME];
    size_t size = 0;
    if (cl->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size) != CL_SUCCESS)
        return 0;
    char *text = size <= sizeof short_name ? short_name : malloc(size);
    uint32_t name = 0;
    if (text &&
        cl->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, text, NULL) == CL_SUCCESS)
        name = gtrt_name_sized(text, strnlen(text, size));
    if (text != short_name)
        free(text);
    return name;
}

static void ask_driver(const struct queue *queue, cl_kernel kernel, struct kernel_facts *facts)
{
    const cl_icd_dispatch *cl = queue->cl;
    *facts = (struct kernel_facts){kernel, queue->device, gtrt_generation()};
    if (!kernel || !(facts->name = kernel_name(cl, kernel)))
        return;
    cl_device_id device = NULL;
    cl_program program = NULL;
    cl_ulong shared_bytes = 0, private_bytes = 0;
    cl->clGetCommandQueueInfo(queue->handle, CL_QUEUE_DEVICE, sizeof device, (void *)&device, NULL);
    cl->clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, (void *)&program, NULL);
    cl->clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof shared_bytes,
                                 &shared_bytes, NULL);
    cl->clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_PRIVATE_MEM_SIZE, sizeof private_bytes,
                                 &private_bytes, NULL);
    cl->clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                 sizeof facts->required_block, facts->required_block, NULL);
    facts->code = program_code(program, device);
    facts->shared_bytes = (uint32_t)shared_bytes;
    facts->private_bytes = (uint32_t)private_bytes;
}

static uint32_t narrowed(size_t count)
{
    return (uint32_t)LESSER(count, UINT32_MAX);
}

/* Where the driver chooses the work-group size it never tells: the block is then 0, and the grid
 * counts work-items. */
static uint32_t define_work(const struct kernel_facts *facts, const struct range *range)
{
    const size_t *local = range->local[0] ? range->local : facts->required_block;
    uint32_t grid[3], block[3];
    for (int i = 0; i < 3; i++) {
        size_t items = GREATER(range->global[i], 1), group = GREATER(local[i], 1);
        grid[i] = narrowed(items / group + (items % group != 0));
        block[i] = local[0] ? narrowed(group) : 0;
    }
    return gtrt_define(RECORD(work, .kind = OPERATION_KERNEL, .name = facts->name,
                              .code = facts->code, .grid_x = grid[0], .grid_y = grid[1],
                              .grid_z = grid[2], .block_x = block[0], .block_y = block[1],
                              .block_z = block[2], .shared_bytes = facts->shared_bytes,
                              .local_bytes = facts->private_bytes));
}

static uint32_t work_of(const struct queue *queue, cl_kernel kernel, cl_uint dimensions,
                        const size_t *global, const size_t *local)
{
    struct range range = {0};
    for (cl_uint i = 0; global && dimensions <= 3 && i < dimensions; i++) {
        range.global[i] = global[i];
        range.local[i] = local ? local[i] : 0;
    }
    struct cache_entry *entry = entry_of(kernel);
    if (atomic_flag_test_and_set_explicit(&entry->busy, memory_order_acquire)) {
        struct kernel_facts facts;
        ask_driver(queue, kernel, &facts);
        return define_work(&facts, &range);
    }
    uint32_t changes = entry->changes;
    if (entry->facts.kernel != kernel || entry->facts.device != queue->device ||
        entry->facts.generation != gtrt_generation() || entry->changes_seen != changes) {
        ask_driver(queue, kernel, &entry->facts);
        entry->changes_seen = changes;
        entry->work = 0;
    }
    if (!entry->work || memcmp(&entry->range, &range, sizeof range) != 0) {
        entry->work = define_work(&entry->facts, &range);
        entry->range = range;
    }
    uint32_t work = entry->work;
    atomic_flag_clear_explicit(&entry->busy, memory_order_release);
    return work;
}

static cl_int enqueue_range(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                            const size_t *offset, const size_t *global, const size_t *local,
                            cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    struct launch launch = {
        .name = GTRT_NAME("clEnqueueNDRangeKernel"), .is_kernel = true, .event = event};
    if (launch_prepare(&launch, queue, wait_count, waits))
        launch_begin(&launch, work_of(launch.queue, kernel, dimensions, global, local), 0);
    return launch_end(
        &launch, beneath(queue)->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global,
                                                        local, wait_count, waits, launch.event));
}

static cl_int enqueue_task(cl_command_queue queue, cl_kernel kernel, cl_uint wait_count,
                           const cl_event *waits, cl_event *event)
{
    static const size_t one = 1;
    struct launch launch = {.name = GTRT_NAME("clEnqueueTask"), .is_kernel = true, .event = event};
    if (launch_prepare(&launch, queue, wait_count, waits))
        launch_begin(&launch, work_of(launch.queue, kernel, 1, &one, &one), 0);
    return launch_end(
        &launch, beneath(queue)->clEnqueueTask(queue, kernel, wait_count, waits, launch.event));
}

static cl_int enqueue_native(cl_command_queue queue, void (*function)(void *), void *arguments,
                             size_t size, cl_uint memory_count, const cl_mem *memories,
                             const void **places, cl_uint wait_count, const cl_event *waits,
                             cl_event *event)
{
    struct launch launch = {
        .name = GTRT_NAME("clEnqueueNativeKernel"), .is_kernel = true, .event = event};
    if (launch_prepare(&launch, queue, wait_count, waits))
        launch_begin(
            &launch,
            gtrt_define(RECORD(work, .kind = OPERATION_KERNEL, .name = GTRT_NAME("native kernel"))),
            0);
    return launch_end(&launch, beneath(queue)->clEnqueueNativeKernel(
                                   queue, function, arguments, size, memory_count, memories, places,
                                   wait_count, waits, launch.event));
}

/* An argument with no value is local memory, which adds to the kernel's own. */
static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (!value)
        entry_of(kernel)->changes++;
    return beneath(kernel)->clSetKernelArg(kernel, index, size, value);
}

static cl_int release(cl_kernel kernel)
{
    const cl_icd_dispatch *cl = beneath(kernel);
    entry_of(kernel)->changes++;
    if (kernel && gtrt_has_tools()) {
        cl_uint references = 0;
        cl_program program = NULL;
        cl->clGetKernelInfo(kernel, CL_KERNEL_REFERENCE_COUNT, sizeof references, &references,
                            NULL);
        cl->clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, (void *)&program, NULL);
        if (references == 1)
            program_will_be_released(program);
    }
    return cl->clReleaseKernel(kernel);
}

void wrap_kernels(cl_icd_dispatch *table)
{
    table->clEnqueueNDRangeKernel = enqueue_range;
    table->clEnqueueTask = enqueue_task;
    table->clEnqueueNativeKernel = enqueue_native;
    table->clSetKernelArg = set_argument;
    table->clReleaseKernel = release;
}
