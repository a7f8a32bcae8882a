/* The tape's devices. */
#ifndef GPUTAPE_BACKENDS_CUDA_DRIVER_DEVICES_H
#define GPUTAPE_BACKENDS_CUDA_DRIVER_DEVICES_H

#include "library.h"

#include <stdint.h>

/* It asks the driver when it meets a new device. */
uint32_t device_define(uint32_t ordinal);

bool device_capability(CUdevice device, int *major, int *minor);

#endif
