/* A stand-in for NVIDIA's management library. */
#include "standin.h"

#include <string.h>

enum { NOT_FOUND = 6 };

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByUUID(const char *uuid, void **device);
int nvmlDeviceGetComputeMode(void *device, int *mode);
int nvmlDeviceGetMemoryInfo(void *device, uint64_t memory[3]);
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, void *processes);

int nvmlInit_v2(void)
{
    return 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device)
{
    *device = NULL;
    return strcmp(uuid, "GPU-00112233-4455-6677-8899-aabbccddeeff") == 0 ? 0 : NOT_FOUND;
}

int nvmlDeviceGetComputeMode(void *device, int *mode)
{
    (void)device;
    *mode = (int)standin_setting("STANDIN_COMPUTE_MODE", 0);
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *device, uint64_t memory[3])
{
    (void)device;
    memory[0] = UINT64_C(80) << 30;
    memory[1] = standin_setting("STANDIN_FREE_GIB", 80) << 30;
    memory[2] = memory[0] - memory[1];
    return 0;
}

/* A program of three processes comes after so many questions. */
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, void *processes)
{
    static uint64_t questions;
    (void)device, (void)processes;
    *count = questions++ >= standin_setting("STANDIN_TAKEN_AFTER", UINT64_MAX) ? 3 : 0;
    return 0;
}
