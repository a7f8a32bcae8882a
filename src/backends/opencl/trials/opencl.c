/* OpenCL's part of the program that tracing's cost is measured on. */
#define CL_TARGET_OPENCL_VERSION 120
#include "backends/trials/trials.h"

#include <CL/cl.h>
#include <dlfcn.h>
#include <string.h>

/* CL_DEVICE_UUID_KHR, which older headers lack. */
enum { QUERY_UUID = 0x106A, MOST_FOUND = 64 };

static const char code[] = "kernel void least(global float *cell) {}\n"
                           "kernel void spin(global float *cell) {\n"
                           "    float value = *cell;\n"
                           "    for (int i = 0; i < 24000; i++) value = value * 0.5f + 1.0f;\n"
                           "    *cell = value;\n"
                           "}\n";

#define TRIAL_FUNCTIONS(X)                                                                         \
    X(clBuildProgram)                                                                              \
    X(clCreateBuffer)                                                                              \
    X(clCreateCommandQueue)                                                                        \
    X(clCreateContext)                                                                             \
    X(clCreateKernel)                                                                              \
    X(clCreateProgramWithSource)                                                                   \
    X(clEnqueueNDRangeKernel)                                                                      \
    X(clFinish)                                                                                    \
    X(clGetDeviceIDs)                                                                              \
    X(clGetDeviceInfo)                                                                             \
    X(clGetPlatformIDs)                                                                            \
    X(clSetKernelArg)

static struct {
    TRIAL_FUNCTIONS(TRIAL_MEMBER)
} cl;

static cl_device_id device;
static cl_command_queue queue;
static cl_kernel least, spin;

const bool trials_have_graphs = false;

static bool is_wanted(cl_device_id candidate, const char *wanted, struct trial_device *found)
{
    char name[256] = "";
    unsigned char uuid[16];
    *found = (struct trial_device){0};
    cl.clGetDeviceInfo(candidate, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    if (cl.clGetDeviceInfo(candidate, QUERY_UUID, sizeof uuid, uuid, NULL) == CL_SUCCESS)
        trials_name_uuid(found, uuid);
    return !*wanted || strcmp(wanted, name) == 0 || strcmp(wanted, found->uuid) == 0;
}

void trials_find_device(const char *wanted, struct trial_device *found)
{
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_GLOBAL);
    TRIAL_CHECK(!library);
#define LOAD(function) TRIAL_CHECK(!(cl.function = dlsym(library, #function)));
    TRIAL_FUNCTIONS(LOAD)
#undef LOAD
    cl_platform_id platforms[MOST_FOUND] = {0};
    TRIAL_CHECK(cl.clGetPlatformIDs(MOST_FOUND - 1, platforms, NULL));
    for (const cl_platform_id *platform = platforms; *platform && !device; platform++) {
        cl_device_id devices[MOST_FOUND] = {0};
        cl.clGetDeviceIDs(*platform, CL_DEVICE_TYPE_ALL, MOST_FOUND - 1, devices, NULL);
        for (const cl_device_id *each = devices; *each && !device; each++)
            device = is_wanted(*each, wanted, found) ? *each : NULL;
    }
    TRIAL_CHECK(!device);
}

void trials_prepare(void)
{
    cl_context context = cl.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    TRIAL_CHECK(!context);
    queue = cl.clCreateCommandQueue(context, device, 0, NULL);
    cl_mem cell =
        cl.clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(float), &(float){1}, NULL);
    cl_program program =
        cl.clCreateProgramWithSource(context, 1, (const char *[]){code}, NULL, NULL);
    TRIAL_CHECK(!queue || !cell || !program);
    TRIAL_CHECK(cl.clBuildProgram(program, 1, &device, "", NULL, NULL));
    least = cl.clCreateKernel(program, "least", NULL);
    spin = cl.clCreateKernel(program, "spin", NULL);
    TRIAL_CHECK(cl.clSetKernelArg(least, 0, sizeof(cl_mem), (const void *)&cell));
    TRIAL_CHECK(cl.clSetKernelArg(spin, 0, sizeof(cl_mem), (const void *)&cell));
}

void trials_launch(enum trial_work work, int count)
{
    static const size_t one = 1;
    for (int i = 0; i < count; i++)
        TRIAL_CHECK(cl.clEnqueueNDRangeKernel(queue, work == WORK_LEAST ? least : spin, 1, NULL,
                                              &one, &one, 0, NULL, NULL));
}

void trials_wait(void)
{
    TRIAL_CHECK(cl.clFinish(queue));
}
