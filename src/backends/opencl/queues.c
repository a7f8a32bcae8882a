#include "backends/opencl/queues.h"

#include "backends/opencl/reporting.h"
#include "runtime/dependencies.h"
#include "runtime/handle_map.h"

#include <errno.h>
#include <string.h>

enum {
    /* Events outlive their queue and still must not show times, so slots are not reused at once. */
    SLOTS_BEFORE_REUSE = 64,
    MAX_CONTEXTS = 256,
};

static struct queue queues[MAX_QUEUES];
static _Atomic size_t used;
static struct gtrt_map by_handle = {.limit = MAX_QUEUES};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

size_t queue_count(void)
{
    return used;
}

struct queue *queue_at(size_t position)
{
    return &queues[position];
}

struct queue *queue_find(cl_command_queue handle)
{
    return gtrt_map_find_pointer(&by_handle, (uintptr_t)handle);
}

/* Call with the lock. A newer queue may have its address by now. */
static void unlist(const struct queue *queue)
{
    if (queue_find(queue->handle) == queue)
        gtrt_map_remove(&by_handle, (uintptr_t)queue->handle);
}

/* Call with the lock. Takes the slots in turn, so that those released longest ago go first. */
static struct queue *free_slot(void)
{
    static size_t turn;
    for (size_t tried = 0; used >= SLOTS_BEFORE_REUSE && tried < used; tried++) {
        struct queue *queue = &queues[turn++ % used];
        if (queue->references <= 0 && pending_is_empty(&queue->pending))
            return queue;
    }
    if (used == MAX_QUEUES)
        return NULL;
    pending_init(&queues[used].pending);
    return &queues[used++];
}

/* Call with the lock. */
static uint32_t context_number(cl_context context)
{
    static cl_context contexts[MAX_CONTEXTS];
    static uint32_t count;
    for (uint32_t number = count; number && count - number < MAX_CONTEXTS; number--)
        if (contexts[number % MAX_CONTEXTS] == context)
            return number;
    contexts[++count % MAX_CONTEXTS] = context;
    return count;
}

struct request {
    bool times_hidden;
    const cl_queue_properties *properties;
    size_t count;
};

/* `request` is NULL for a queue whose creation we did not see. */
static struct queue *add_queue(cl_command_queue handle, const struct request *request)
{
    static uint64_t created;
    const cl_icd_dispatch *cl = beneath(handle);
    cl_device_id device_handle = NULL;
    cl_context context = NULL;
    cl_command_queue_properties flags = 0;
    if (cl->clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof device_handle,
                                  (void *)&device_handle, NULL) != CL_SUCCESS)
        return NULL;
    cl->clGetCommandQueueInfo(handle, CL_QUEUE_CONTEXT, sizeof context, (void *)&context, NULL);
    cl->clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
    struct device *device = device_find(device_handle);
    if (!device)
        return NULL;
    reporting_start();

    pthread_mutex_lock(&lock);
    struct queue *queue = queue_find(handle);
    if (queue && request) {
        /* The driver has given a dead queue's address to a new one. */
        unlist(queue);
        queue->references = 0;
        queue = NULL;
    }
    if (!queue && (queue = free_slot())) {
        unlist(queue);
        queue->handle = handle;
        queue->cl = cl;
        queue->device = device;
        queue->context_number = context_number(context);
        queue->number = ++created;
        queue->out_of_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        queue->timed = flags & CL_QUEUE_PROFILING_ENABLE;
        queue->times_hidden = request && request->times_hidden;
        queue->asked_count = queue->times_hidden ? request->count : 0;
        if (queue->asked_count)
            memcpy(queue->asked, request->properties, request->count * sizeof *queue->asked);
        queue->finished = 0;
        queue->defined = 0;
        queue->references = 1;
        if (!gtrt_map_add(&by_handle, (uintptr_t)handle, (uintptr_t)queue)) {
            queue->references = 0;
            queue = NULL;
        }
    }
    pthread_mutex_unlock(&lock);
    return queue;
}

struct queue *queue_adopt(cl_command_queue handle)
{
    struct queue *queue = queue_find(handle);
    return LIKELY(queue) || !handle ? queue : add_queue(handle, NULL);
}

uint32_t queue_id(struct queue *queue)
{
    if (!queue)
        return 0;
    uint64_t generation = gtrt_generation(), defined = queue->defined;
    if (UNLIKELY(defined >> 32 != generation || !(uint32_t)defined)) {
        uint32_t id = gtrt_define(RECORD(
            queue, .device = device_id(queue->device), .clock = clock_id(&queue->device->clock),
            .context = queue->context_number, .number = queue->number));
        if (queue->out_of_order)
            gtrt_queue_order(id, ORDER_ANY);
        gtrt_records_dependencies(API_OPENCL);
        queue->defined = defined = generation << 32 | id;
    }
    return (uint32_t)defined;
}

void queues_reset_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    gtrt_map_sweep(&by_handle, NULL, NULL);
    used = 0;
}

/* For nvtxNameClCommandQueue. */
GTRT_EXPORT void gputape_backend_name_queue(void *handle, const char *name)
{
    uint32_t id = queue_id(queue_find(handle));
    if (id && name)
        gtrt_property(id, "name", "%s", name);
}

/* ---- Wrappers ---- */

/* A program that has been recorded once may be again, with the queues that it makes meanwhile. */
static bool wants_times(void)
{
    return gtrt_attached() || used;
}

/* Past our limits the queue is released again, to be made as the program asked. */
static cl_command_queue take_on(cl_command_queue handle, const struct request *request)
{
    if (!handle)
        return NULL;
    int error = errno;
    struct queue *queue = add_queue(handle, request);
    if (queue && queue->timed)
        clock_probe(&queue->device->clock, handle);
    if (!queue && request->times_hidden) {
        beneath(handle)->clReleaseCommandQueue(handle);
        handle = NULL;
    }
    errno = error;
    return handle;
}

static cl_command_queue create(cl_context context, cl_device_id device,
                               cl_command_queue_properties flags, cl_int *status)
{
    const cl_icd_dispatch *cl = beneath(context);
    if (!wants_times())
        return cl->clCreateCommandQueue(context, device, flags, status);
    cl_command_queue handle = NULL;
    if (!(flags & CL_QUEUE_PROFILING_ENABLE))
        handle = take_on(
            cl->clCreateCommandQueue(context, device, flags | CL_QUEUE_PROFILING_ENABLE, status),
            &(struct request){.times_hidden = true});
    if (!handle)
        handle =
            take_on(cl->clCreateCommandQueue(context, device, flags, status), &(struct request){0});
    return handle;
}

/* False if profiling is on already, or must not or cannot be added. */
static bool add_profiling(const cl_queue_properties *asked, size_t *asked_count,
                          cl_queue_properties changed[MAX_QUEUE_PROPERTIES + 2])
{
    size_t count = 0;
    cl_queue_properties *flags = NULL;
    for (; asked && asked[count]; count += 2) {
        if (count + 2 >= MAX_QUEUE_PROPERTIES)
            return false;
        changed[count] = asked[count];
        changed[count + 1] = asked[count + 1];
        if (asked[count] == CL_QUEUE_PROPERTIES)
            flags = &changed[count + 1];
    }
    *asked_count = asked ? count + 1 : 0;
    if (!flags) {
        changed[count++] = CL_QUEUE_PROPERTIES;
        flags = &changed[count++];
        *flags = 0;
    }
    changed[count] = 0;
    bool addable = !(*flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE));
    *flags |= CL_QUEUE_PROFILING_ENABLE;
    return addable;
}

static bool is_on_device(const cl_queue_properties *properties)
{
    for (; properties && *properties; properties += 2)
        if (properties[0] == CL_QUEUE_PROPERTIES && (properties[1] & CL_QUEUE_ON_DEVICE))
            return true;
    return false;
}

static cl_command_queue create_with_properties(cl_context context, cl_device_id device,
                                               const cl_queue_properties *asked, cl_int *status)
{
    const cl_icd_dispatch *cl = beneath(context);
    if (!wants_times() || is_on_device(asked))
        return cl->clCreateCommandQueueWithProperties(context, device, asked, status);
    cl_queue_properties changed[MAX_QUEUE_PROPERTIES + 2];
    struct request request = {.times_hidden = true, .properties = asked};
    cl_command_queue handle = NULL;
    if (add_profiling(asked, &request.count, changed))
        handle = take_on(cl->clCreateCommandQueueWithProperties(context, device, changed, status),
                         &request);
    if (!handle)
        handle = take_on(cl->clCreateCommandQueueWithProperties(context, device, asked, status),
                         &(struct request){0});
    return handle;
}

/* Drivers differ in what they make of an empty list, so the answer comes from a queue that is made
 * as the program asked. */
static cl_int get_asked_properties(const struct queue *queue, size_t size, void *value,
                                   size_t *needed)
{
    const cl_icd_dispatch *cl = queue->cl;
    cl_context context = NULL;
    cl_device_id device = NULL;
    cl_int status = CL_SUCCESS;
    cl->clGetCommandQueueInfo(queue->handle, CL_QUEUE_CONTEXT, sizeof context, (void *)&context,
                              NULL);
    cl->clGetCommandQueueInfo(queue->handle, CL_QUEUE_DEVICE, sizeof device, (void *)&device, NULL);
    cl_command_queue twin =
        queue->asked_count
            ? cl->clCreateCommandQueueWithProperties(context, device, queue->asked, &status)
            : cl->clCreateCommandQueue(context, device, 0, &status);
    if (twin) {
        status = cl->clGetCommandQueueInfo(twin, CL_QUEUE_PROPERTIES_ARRAY, size, value, needed);
        cl->clReleaseCommandQueue(twin);
    }
    return status;
}

static cl_int get_info(cl_command_queue handle, cl_command_queue_info query, size_t size,
                       void *value, size_t *needed)
{
    const cl_icd_dispatch *cl = beneath(handle);
    const struct queue *queue = queue_find(handle);
    bool hidden = queue && queue->times_hidden;
    if (hidden && query == CL_QUEUE_PROPERTIES_ARRAY)
        return get_asked_properties(queue, size, value, needed);
    cl_int status = cl->clGetCommandQueueInfo(handle, query, size, value, needed);
    if (hidden && query == CL_QUEUE_PROPERTIES && status == CL_SUCCESS && value) {
        cl_command_queue_properties flags;
        memcpy(&flags, value, sizeof flags);
        flags &= ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
        memcpy(value, &flags, sizeof flags);
    }
    return status;
}

/* OpenCL 1.0's way to turn profiling on and off. It stays on, and is shown or hidden. */
static cl_int set_property(cl_command_queue handle, cl_command_queue_properties flags,
                           cl_bool enable, cl_command_queue_properties *old)
{
    const cl_command_queue_properties profiling = CL_QUEUE_PROFILING_ENABLE;
    struct queue *queue = queue_find(handle);
    cl_int status = beneath(handle)->clSetCommandQueueProperty(
        handle, queue && !enable ? flags & ~profiling : flags, enable, old);
    if (!queue || status != CL_SUCCESS)
        return status;
    if (old && queue->times_hidden)
        *old &= ~profiling;
    if (flags & profiling) {
        queue->timed |= enable;
        queue->times_hidden = !enable;
    }
    queue->out_of_order |= enable && (flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    return status;
}

static cl_int retain(cl_command_queue handle)
{
    struct queue *queue = queue_find(handle);
    if (queue)
        queue->references++;
    return beneath(handle)->clRetainCommandQueue(handle);
}

static cl_int release(cl_command_queue handle)
{
    struct queue *queue = queue_find(handle);
    if (queue) {
        /* Our events would keep the queue and its context alive. */
        if (queue->references == 1)
            reporting_after_wait(queue);
        queue->references--;
    }
    return beneath(handle)->clReleaseCommandQueue(handle);
}

void wrap_queues(cl_icd_dispatch *table)
{
    table->clCreateCommandQueue = create;
    table->clCreateCommandQueueWithProperties = create_with_properties;
    table->clGetCommandQueueInfo = get_info;
    table->clSetCommandQueueProperty = set_property;
    table->clRetainCommandQueue = retain;
    table->clReleaseCommandQueue = release;
}
