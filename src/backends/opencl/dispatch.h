/* How the program's calls reach our wrappers, and go on from there.
 *
 * Every loader calls a driver through the table that each OpenCL object begins with. Where the
 * loader has layers we are one. Elsewhere we put our wrappers into the driver's own table. */
#ifndef GPUTAPE_BACKENDS_OPENCL_DISPATCH_H
#define GPUTAPE_BACKENDS_OPENCL_DISPATCH_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>

#include "base/macros.h"
#include "runtime/tool_hooks.h"

/* The functions beneath ours, for an object of the program's. They never lead back to a wrapper,
 * so a process with loaders of both kinds records each call once. */
const cl_icd_dispatch *beneath(const void *object);

/* Returns the table that the loader is to call instead of `target`. */
const cl_icd_dispatch *dispatch_become_layer(const cl_icd_dispatch *target, size_t entries);
bool dispatch_is_layer(void);

/* Puts our wrappers into a platform's table, once. */
void dispatch_enter_platform(cl_platform_id platform);

/* 120 for OpenCL 1.2, and so on. */
int platform_version(const cl_icd_dispatch *cl, cl_platform_id platform);

/* Each file of wrappers enters its own. */
void wrap_devices(cl_icd_dispatch *table);
void wrap_queues(cl_icd_dispatch *table);
void wrap_events(cl_icd_dispatch *table);
void wrap_ordering(cl_icd_dispatch *table);
void wrap_programs(cl_icd_dispatch *table);
void wrap_kernels(cl_icd_dispatch *table);
void wrap_transfers(cl_icd_dispatch *table);
void wrap_allocations(cl_icd_dispatch *table);
void wrap_extensions(cl_icd_dispatch *table);

/* Bracket a host call that launches nothing. */
static inline bool call_begin(uint32_t name, enum call_kind kind)
{
    if (!gtrt_recording())
        return false;
    gtrt_call_begin(API_OPENCL, name, kind);
    return true;
}

static inline cl_int call_end(bool begun, uint32_t queue, cl_int status)
{
    if (begun)
        gtrt_call_end(queue, 0, status == CL_SUCCESS ? 0 : CALL_FAILED);
    return status;
}

#endif
