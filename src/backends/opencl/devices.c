#include "backends/opencl/devices.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_DEVICES = 256,
    TEXT_SIZE = 512,
    QUERY_UUID = 0x106a, /* of cl_khr_device_uuid; others refuse it */
    UUID_BYTES = 16,
    UUID_TEXT_SIZE = 37,
};

static struct device devices[MAX_DEVICES];
static _Atomic uint32_t device_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct device *known_device(cl_device_id handle)
{
    for (uint32_t i = 0, count = device_count; i < count; i++)
        if (devices[i].handle == handle)
            return &devices[i];
    return NULL;
}

static cl_device_id root_device(cl_device_id handle)
{
    for (;;) {
        cl_device_id parent = NULL;
        beneath(handle)->clGetDeviceInfo(handle, CL_DEVICE_PARENT_DEVICE, sizeof parent,
                                         (void *)&parent, NULL);
        if (!parent || parent == handle)
            return handle;
        handle = parent;
    }
}

struct device *device_find(cl_device_id handle)
{
    struct device *device = known_device(handle);
    if (device || !handle)
        return device;
    handle = root_device(handle);
    pthread_mutex_lock(&lock);
    device = known_device(handle);
    if (!device && device_count < MAX_DEVICES) {
        device = &devices[device_count];
        device->handle = handle;
        device->ordinal = device_count;
        clock_init(&device->clock, handle, device->ordinal);
        device_count++;
    }
    pthread_mutex_unlock(&lock);
    if (!device)
        gtrt_lose("uses of OpenCL devices past the limit of 256", 1);
    return device;
}

struct device *device_of_context(cl_context context)
{
    cl_device_id handles[MAX_DEVICES];
    handles[0] = NULL;
    if (context)
        beneath(context)->clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof handles,
                                           (void *)handles, NULL);
    return device_find(handles[0]);
}

static const char *device_text(cl_device_id handle, cl_device_info query, char text[TEXT_SIZE])
{
    memset(text, 0, TEXT_SIZE);
    beneath(handle)->clGetDeviceInfo(handle, query, TEXT_SIZE - 1, text, NULL);
    return text;
}

static uint32_t uuid_name(cl_device_id handle)
{
    static const unsigned char none[UUID_BYTES];
    unsigned char uuid[UUID_BYTES] = {0};
    if (beneath(handle)->clGetDeviceInfo(handle, QUERY_UUID, sizeof uuid, uuid, NULL) !=
            CL_SUCCESS ||
        memcmp(uuid, none, sizeof uuid) == 0)
        return 0;
    char text[UUID_TEXT_SIZE], *at = text;
    for (int i = 0; i < UUID_BYTES; i++)
        at += sprintf(at, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
    return gtrt_name(text);
}

static uint32_t define_device(const struct device *device)
{
    cl_device_id handle = device->handle;
    char text[TEXT_SIZE];
    uint32_t id = gtrt_define(RECORD(device, .api = API_OPENCL, .ordinal = device->ordinal,
                                     .name = gtrt_name(device_text(handle, CL_DEVICE_NAME, text)),
                                     .uuid = uuid_name(handle)));
    gtrt_property(GTRT_THIS_PROCESS, "opencl.version", "%s",
                  device_text(handle, CL_DEVICE_VERSION, text));
    gtrt_property(GTRT_THIS_PROCESS, "opencl.driver", "%s",
                  device_text(handle, CL_DRIVER_VERSION, text));
    return id;
}

uint32_t device_id(struct device *device)
{
    if (!device)
        return 0;
    uint64_t generation = gtrt_generation(), defined = device->defined;
    if (defined >> 32 != generation || !(uint32_t)defined)
        device->defined = defined = generation << 32 | define_device(device);
    return (uint32_t)defined;
}

void devices_pair_clocks(bool now)
{
    for (uint32_t i = 0, count = device_count; i < count; i++)
        clock_pair(&devices[i].clock, now);
}

void devices_reset_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    device_count = 0;
    memset(devices, 0, sizeof devices);
}

/* Tools hear of devices as soon as the program does. A tape gets only those that are used. */
static cl_int list_devices(cl_platform_id platform, cl_device_type type, cl_uint room,
                           cl_device_id *handles, cl_uint *count)
{
    const cl_icd_dispatch *cl = beneath(platform);
    if (!handles || !gtrt_attached() || !gtrt_has_tools())
        return cl->clGetDeviceIDs(platform, type, room, handles, count);
    cl_uint own_count = 0;
    count = count ? count : &own_count;
    cl_int status = cl->clGetDeviceIDs(platform, type, room, handles, count);
    for (cl_uint i = 0; status == CL_SUCCESS && i < LESSER(room, *count); i++)
        device_id(device_find(handles[i]));
    return status;
}

void wrap_devices(cl_icd_dispatch *table)
{
    table->clGetDeviceIDs = list_devices;
}
