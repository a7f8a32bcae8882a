/* Copies, fills and maps. Each is named after the call that enqueued it. */
#include "backends/opencl/launch.h"

struct transfer {
    enum operation_kind kind;
    enum memory_kind source, destination;
};

static const struct transfer to_host = {OPERATION_COPY, MEMORY_DEVICE, MEMORY_HOST};
static const struct transfer to_device = {OPERATION_COPY, MEMORY_HOST, MEMORY_DEVICE};
static const struct transfer on_device = {OPERATION_COPY, MEMORY_DEVICE, MEMORY_DEVICE};
static const struct transfer fill = {OPERATION_FILL, MEMORY_UNKNOWN, MEMORY_DEVICE};
static const struct transfer map = {OPERATION_MAP, MEMORY_DEVICE, MEMORY_HOST};
static const struct transfer unmap = {OPERATION_MAP, MEMORY_HOST, MEMORY_DEVICE};
/* Either end may be shared virtual memory or the host's own. */
static const struct transfer shared_copy = {OPERATION_COPY, MEMORY_UNKNOWN, MEMORY_UNKNOWN};
static const struct transfer shared_fill = {OPERATION_FILL, MEMORY_UNKNOWN, MEMORY_MANAGED};

static struct transfer migration(cl_mem_migration_flags flags)
{
    return (struct transfer){OPERATION_COPY, MEMORY_UNKNOWN,
                             flags & CL_MIGRATE_MEM_OBJECT_HOST ? MEMORY_HOST : MEMORY_DEVICE};
}

static void begin(struct launch *launch, struct transfer transfer, uint64_t bytes)
{
    uint32_t work =
        gtrt_define(RECORD(work, .kind = transfer.kind, .name = launch->name,
                           .source = transfer.source, .destination = transfer.destination));
    launch_begin(launch, work, bytes);
}

static uint64_t volume(const size_t *region)
{
    return region ? region[0] * region[1] * region[2] : 0;
}

static uint64_t image_bytes(cl_mem image, const size_t *region)
{
    size_t element = 0;
    if (image)
        beneath(image)->clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof element, &element,
                                       NULL);
    return element * volume(region);
}

static uint64_t total_bytes(cl_uint count, const cl_mem *memories)
{
    uint64_t total = 0;
    for (cl_uint i = 0; memories && i < count && memories[i]; i++) {
        size_t size = 0;
        beneath(memories[i])
            ->clGetMemObjectInfo(memories[i], CL_MEM_SIZE, sizeof size, &size, NULL);
        total += size;
    }
    return total;
}

static uint64_t sum(cl_uint count, const size_t *sizes)
{
    uint64_t total = 0;
    for (cl_uint i = 0; sizes && i < count; i++)
        total += sizes[i];
    return total;
}

/* Declares `launch` in a wrapper with the usual parameters, and begins it if it is recorded. */
#define BEGIN_TRANSFER(function, blocks, transfer, bytes)                                          \
    struct launch launch = {.name = GTRT_NAME(#function), .blocking = (blocks), .event = event};   \
    if (launch_prepare(&launch, queue, wait_count, waits))                                         \
    begin(&launch, transfer, bytes)

/* The whole body of a wrapper. The last arguments are those between the queue and the waits. */
#define RETURN_TRANSFER(function, blocks, transfer, bytes, ...)                                    \
    BEGIN_TRANSFER(function, blocks, transfer, bytes);                                             \
    return launch_end(                                                                             \
        &launch, beneath(queue)->function(queue, __VA_ARGS__, wait_count, waits, launch.event))

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *host, cl_uint wait_count, const cl_event *waits,
                          cl_event *event)
{
    RETURN_TRANSFER(clEnqueueReadBuffer, blocking, to_host, size, buffer, blocking, offset, size,
                    host);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, const void *host, cl_uint wait_count, const cl_event *waits,
                           cl_event *event)
{
    RETURN_TRANSFER(clEnqueueWriteBuffer, blocking, to_device, size, buffer, blocking, offset, size,
                    host);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                          size_t to_offset, size_t size, cl_uint wait_count, const cl_event *waits,
                          cl_event *event)
{
    RETURN_TRANSFER(clEnqueueCopyBuffer, false, on_device, size, from, to, from_offset, to_offset,
                    size);
}

static cl_int read_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                             const size_t *origin, const size_t *host_origin, const size_t *region,
                             size_t row_pitch, size_t slice_pitch, size_t host_row_pitch,
                             size_t host_slice_pitch, void *host, cl_uint wait_count,
                             const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueReadBufferRect, blocking, to_host, volume(region), buffer, blocking,
                    origin, host_origin, region, row_pitch, slice_pitch, host_row_pitch,
                    host_slice_pitch, host);
}

static cl_int write_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                              const size_t *origin, const size_t *host_origin, const size_t *region,
                              size_t row_pitch, size_t slice_pitch, size_t host_row_pitch,
                              size_t host_slice_pitch, const void *host, cl_uint wait_count,
                              const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueWriteBufferRect, blocking, to_device, volume(region), buffer, blocking,
                    origin, host_origin, region, row_pitch, slice_pitch, host_row_pitch,
                    host_slice_pitch, host);
}

static cl_int copy_rectangle(cl_command_queue queue, cl_mem from, cl_mem to,
                             const size_t *from_origin, const size_t *to_origin,
                             const size_t *region, size_t from_row_pitch, size_t from_slice_pitch,
                             size_t to_row_pitch, size_t to_slice_pitch, cl_uint wait_count,
                             const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueCopyBufferRect, false, on_device, volume(region), from, to,
                    from_origin, to_origin, region, from_row_pitch, from_slice_pitch, to_row_pitch,
                    to_slice_pitch);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                          size_t pattern_size, size_t offset, size_t size, cl_uint wait_count,
                          const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueFillBuffer, false, fill, size, buffer, pattern, pattern_size, offset,
                    size);
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                         const size_t *origin, const size_t *region, size_t row_pitch,
                         size_t slice_pitch, void *host, cl_uint wait_count, const cl_event *waits,
                         cl_event *event)
{
    RETURN_TRANSFER(clEnqueueReadImage, blocking, to_host, image_bytes(image, region), image,
                    blocking, origin, region, row_pitch, slice_pitch, host);
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                          const size_t *origin, const size_t *region, size_t row_pitch,
                          size_t slice_pitch, const void *host, cl_uint wait_count,
                          const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueWriteImage, blocking, to_device, image_bytes(image, region), image,
                    blocking, origin, region, row_pitch, slice_pitch, host);
}

static cl_int copy_image(cl_command_queue queue, cl_mem from, cl_mem to, const size_t *from_origin,
                         const size_t *to_origin, const size_t *region, cl_uint wait_count,
                         const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueCopyImage, false, on_device, image_bytes(from, region), from, to,
                    from_origin, to_origin, region);
}

static cl_int copy_image_to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer,
                                   const size_t *origin, const size_t *region, size_t offset,
                                   cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueCopyImageToBuffer, false, on_device, image_bytes(image, region), image,
                    buffer, origin, region, offset);
}

static cl_int copy_buffer_to_image(cl_command_queue queue, cl_mem buffer, cl_mem image,
                                   size_t offset, const size_t *origin, const size_t *region,
                                   cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueCopyBufferToImage, false, on_device, image_bytes(image, region),
                    buffer, image, offset, origin, region);
}

static cl_int fill_image(cl_command_queue queue, cl_mem image, const void *colour,
                         const size_t *origin, const size_t *region, cl_uint wait_count,
                         const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueFillImage, false, fill, image_bytes(image, region), image, colour,
                    origin, region);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                        size_t offset, size_t size, cl_uint wait_count, const cl_event *waits,
                        cl_event *event, cl_int *status)
{
    cl_int own_status = CL_SUCCESS;
    status = status ? status : &own_status;
    BEGIN_TRANSFER(clEnqueueMapBuffer, blocking, map, size);
    void *mapped = beneath(queue)->clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size,
                                                      wait_count, waits, launch.event, status);
    launch_end(&launch, *status);
    return mapped;
}

static void *map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags,
                       const size_t *origin, const size_t *region, size_t *row_pitch,
                       size_t *slice_pitch, cl_uint wait_count, const cl_event *waits,
                       cl_event *event, cl_int *status)
{
    cl_int own_status = CL_SUCCESS;
    status = status ? status : &own_status;
    BEGIN_TRANSFER(clEnqueueMapImage, blocking, map, image_bytes(image, region));
    void *mapped =
        beneath(queue)->clEnqueueMapImage(queue, image, blocking, flags, origin, region, row_pitch,
                                          slice_pitch, wait_count, waits, launch.event, status);
    launch_end(&launch, *status);
    return mapped;
}

static cl_int unmap_memory(cl_command_queue queue, cl_mem memory, void *mapped, cl_uint wait_count,
                           const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueUnmapMemObject, false, unmap, 0, memory, mapped);
}

static cl_int migrate(cl_command_queue queue, cl_uint count, const cl_mem *memories,
                      cl_mem_migration_flags flags, cl_uint wait_count, const cl_event *waits,
                      cl_event *event)
{
    RETURN_TRANSFER(clEnqueueMigrateMemObjects, false, migration(flags),
                    total_bytes(count, memories), count, memories, flags);
}

static cl_int copy_shared(cl_command_queue queue, cl_bool blocking, void *to, const void *from,
                          size_t size, cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueSVMMemcpy, blocking, shared_copy, size, blocking, to, from, size);
}

static cl_int fill_shared(cl_command_queue queue, void *memory, const void *pattern,
                          size_t pattern_size, size_t size, cl_uint wait_count,
                          const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueSVMMemFill, false, shared_fill, size, memory, pattern, pattern_size,
                    size);
}

static cl_int map_shared(cl_command_queue queue, cl_bool blocking, cl_map_flags flags, void *memory,
                         size_t size, cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueSVMMap, blocking, map, size, blocking, flags, memory, size);
}

static cl_int unmap_shared(cl_command_queue queue, void *memory, cl_uint wait_count,
                           const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueSVMUnmap, false, unmap, 0, memory);
}

static cl_int migrate_shared(cl_command_queue queue, cl_uint count, const void **pointers,
                             const size_t *sizes, cl_mem_migration_flags flags, cl_uint wait_count,
                             const cl_event *waits, cl_event *event)
{
    RETURN_TRANSFER(clEnqueueSVMMigrateMem, false, migration(flags), sum(count, sizes), count,
                    pointers, sizes, flags);
}

void wrap_transfers(cl_icd_dispatch *table)
{
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueReadBufferRect = read_rectangle;
    table->clEnqueueWriteBufferRect = write_rectangle;
    table->clEnqueueCopyBufferRect = copy_rectangle;
    table->clEnqueueFillBuffer = fill_buffer;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
    table->clEnqueueCopyImage = copy_image;
    table->clEnqueueCopyImageToBuffer = copy_image_to_buffer;
    table->clEnqueueCopyBufferToImage = copy_buffer_to_image;
    table->clEnqueueFillImage = fill_image;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueMapImage = map_image;
    table->clEnqueueUnmapMemObject = unmap_memory;
    table->clEnqueueMigrateMemObjects = migrate;
    table->clEnqueueSVMMemcpy = copy_shared;
    table->clEnqueueSVMMemFill = fill_shared;
    table->clEnqueueSVMMap = map_shared;
    table->clEnqueueSVMUnmap = unmap_shared;
    table->clEnqueueSVMMigrateMem = migrate_shared;
}
