#include "collect/costs/vacancy.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

/* Two contexts take about half of this on the largest GPUs. */
#define LEAST_FREE_BYTES (UINT64_C(5) << 29)

/* From nvml.h. A process's record has grown with the versions, and is under 64 bytes. */
enum { NVML_INSUFFICIENT_SIZE = 7, NVML_SHARED_MODE = 0, MOST_PROCESSES = 16, PROCESS_WORDS = 8 };

struct nvml_memory {
    uint64_t total, free, used;
};

static struct {
    int (*find)(const char *uuid, void **device);
    int (*mode)(void *device, int *mode);
    int (*memory)(void *device, struct nvml_memory *memory);
    int (*processes)(void *device, unsigned *count, void *processes);
    bool has_started;
} nvml;

static bool start(void)
{
    void *library = nvml.has_started ? NULL : dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library)
        return nvml.has_started;
    int (*initialise)(void) = dlsym(library, "nvmlInit_v2");
    nvml.find = dlsym(library, "nvmlDeviceGetHandleByUUID");
    nvml.mode = dlsym(library, "nvmlDeviceGetComputeMode");
    nvml.memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    nvml.processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3");
    return nvml.has_started = initialise && nvml.find && nvml.mode && nvml.memory &&
                              nvml.processes && initialise() == 0;
}

static unsigned count_processes(void *device)
{
    uint64_t room[MOST_PROCESSES][PROCESS_WORDS];
    unsigned count = MOST_PROCESSES;
    int result = nvml.processes(device, &count, room);
    return !result || result == NVML_INSUFFICIENT_SIZE ? count : 0;
}

enum vacancy vacancy_of(const char *uuid, unsigned own_processes, struct error *error)
{
    char name[64];
    void *device;
    int mode;
    struct nvml_memory memory;
    snprintf(name, sizeof name, "GPU-%s", uuid);
    if (!start() || nvml.find(name, &device) || nvml.mode(device, &mode) ||
        nvml.memory(device, &memory)) {
        error_set(error, "libnvidia-ml.so.1 cannot tell whether %s is free", name);
        return VACANCY_UNKNOWN;
    }
    if (mode != NVML_SHARED_MODE)
        error_set(error, "the GPU is in exclusive mode");
    else if (count_processes(device) > own_processes)
        error_set(error, "another program is using the GPU");
    else if (!own_processes && memory.free < LEAST_FREE_BYTES)
        error_set(error, "the GPU has under 2.5 GiB of free memory");
    else
        return VACANCY_FREE;
    return VACANCY_TAKEN;
}
