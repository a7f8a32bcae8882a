#include "devices.h"

#include "base/macros.h"
#include "runtime/runtime.h"

#include <stdatomic.h>
#include <stdio.h>

enum { CACHED_DEVICES = 256 };

static const struct {
    const char *key;
    CUdevice_attribute attribute;
} limits[] = {
    {"multiprocessors", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
    {"warp_size", CU_DEVICE_ATTRIBUTE_WARP_SIZE},
    {"threads_per_block", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
    {"threads_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
    {"blocks_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR},
    {"registers_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR},
    {"shared_bytes_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
    {"reserved_shared_bytes_per_block", CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK},
    {"l2_bytes", CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
    {"clock_khz", CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
    {"memory_clock_khz", CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
    {"memory_bus_bits", CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
};

static _Atomic uint32_t known_devices[CACHED_DEVICES];

static uint32_t uuid_name(CUdevice device)
{
    CUuuid uuid;
    char text[40], *end = text;
    if (driver.cuDeviceGetUuid_v2(&uuid, device) != CUDA_SUCCESS)
        return 0;
    for (size_t i = 0; i < sizeof uuid.bytes; i++) {
        bool starts_group = i >= 4 && i <= 10 && i % 2 == 0;
        end += sprintf(end, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return gtrt_name(text);
}

bool device_capability(CUdevice device, int *major, int *minor)
{
    return !driver.cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                        device) &&
           !driver.cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                        device);
}

static void describe_limits(uint32_t id, CUdevice device)
{
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        int value;
        if (driver.cuDeviceGetAttribute(&value, limits[i].attribute, device) == CUDA_SUCCESS)
            gtrt_property(id, limits[i].key, "%d", value);
    }
    size_t memory_bytes;
    if (driver.cuDeviceTotalMem_v2(&memory_bytes, device) == CUDA_SUCCESS)
        gtrt_property(id, "memory_bytes", "%zu", memory_bytes);

    int major, minor;
    if (device_capability(device, &major, &minor))
        gtrt_property(id, "compute_capability", "%d.%d", major, minor);
}

/* Two threads may describe a device at once. They say the same, and get the same id. */
uint32_t device_define(uint32_t ordinal)
{
    if (ordinal < CACHED_DEVICES && known_devices[ordinal])
        return known_devices[ordinal];

    char name[256] = "CUDA device";
    CUdevice device = (CUdevice)ordinal;
    driver.cuDeviceGetName(name, sizeof name, device);
    uint32_t id = gtrt_define(RECORD(device, .api = API_CUDA, .ordinal = ordinal,
                                     .name = gtrt_name(name), .uuid = uuid_name(device)));
    if (id && ordinal < CACHED_DEVICES) {
        describe_limits(id, device);
        known_devices[ordinal] = id;
    }
    return id;
}
