#include "backends/opencl/programs.h"

#include "base/hash.h"
#include "runtime/handle_map.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    KNOWN_PROGRAMS = 1 << 16,
    OPTIONS_SIZE = 4096,
    CODE_NAME_SIZE = 32,
    MAX_PROGRAM_DEVICES = 256
};

#define IS_KNOWN (UINT64_C(1) << 32)

/* The hash of each program's contents, with IS_KNOWN. It is taken at creation, because asking a
 * driver for a binary can make it compile. Kernels keep a released program alive, so an entry stays
 * until another program gets its address. */
static struct gtrt_map hashes = {.limit = KNOWN_PROGRAMS};
/* Those that tools know as loaded. */
static struct gtrt_map announced = {.limit = KNOWN_PROGRAMS};

static cl_program remember(cl_program program, uint64_t hash)
{
    if (program && !gtrt_map_put(&hashes, (uintptr_t)program, IS_KNOWN | (uint32_t)hash, NULL)) {
        gtrt_map_sweep(&hashes, NULL, NULL);
        gtrt_map_put(&hashes, (uintptr_t)program, IS_KNOWN | (uint32_t)hash, NULL);
    }
    gtrt_map_remove(&announced, (uintptr_t)program);
    return program;
}

/* 0 for a program that has no source. */
static uint32_t hash_source(cl_program program)
{
    const cl_icd_dispatch *cl = beneath(program);
    size_t size = 0;
    cl->clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
    char *source = size > 1 ? malloc(size) : NULL;
    uint32_t hash = 0;
    if (source &&
        cl->clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL) == CL_SUCCESS)
        hash = (uint32_t)hash_bytes(0, source, size);
    free(source);
    return hash;
}

static uint32_t contents_hash(cl_program program)
{
    uint64_t known = gtrt_map_find(&hashes, (uintptr_t)program);
    if (known)
        return (uint32_t)known;
    uint32_t hash = hash_source(program);
    remember(program, hash);
    return hash;
}

static const char *name_code(cl_program program, cl_device_id device, char name[CODE_NAME_SIZE])
{
    char options[OPTIONS_SIZE] = "";
    beneath(program)->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS,
                                            sizeof options, options, NULL);
    uint64_t hash = hash_bytes(contents_hash(program), options, strnlen(options, sizeof options));
    snprintf(name, CODE_NAME_SIZE, "program %08x", (uint32_t)hash);
    return name;
}

uint32_t program_code(cl_program program, cl_device_id device)
{
    char name[CODE_NAME_SIZE];
    return program ? gtrt_name(name_code(program, device, name)) : 0;
}

static void announce_unloading(cl_program program)
{
    if (gtrt_map_remove(&announced, (uintptr_t)program))
        gtrt_tools_code(API_OPENCL, false, (uintptr_t)program, NULL, NULL, 0);
}

static void announce_loading(cl_program program)
{
    if (!gtrt_has_tools())
        return;
    announce_unloading(program); /* of an earlier build */
    cl_device_id devices[MAX_PROGRAM_DEVICES] = {NULL};
    char name[CODE_NAME_SIZE];
    beneath(program)->clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, (void *)devices,
                                       NULL);
    gtrt_tools_code(API_OPENCL, true, (uintptr_t)program, name_code(program, devices[0], name),
                    NULL, 0);
    gtrt_map_add(&announced, (uintptr_t)program, true);
}

void program_will_be_released(cl_program program)
{
    cl_uint references = 0;
    if (program && gtrt_has_tools() &&
        beneath(program)->clGetProgramInfo(program, CL_PROGRAM_REFERENCE_COUNT, sizeof references,
                                           &references, NULL) == CL_SUCCESS &&
        references <= 1)
        announce_unloading(program);
}

static cl_int release(cl_program program)
{
    program_will_be_released(program);
    return beneath(program)->clReleaseProgram(program);
}

static cl_program create_with_source(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *status)
{
    cl_program program =
        beneath(context)->clCreateProgramWithSource(context, count, strings, lengths, status);
    return remember(program, program ? hash_source(program) : 0);
}

static cl_program create_with_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *lengths, const unsigned char **binaries,
                                     cl_int *binary_status, cl_int *status)
{
    bool begun = call_begin(GTRT_NAME("clCreateProgramWithBinary"), CALL_COMPILE);
    cl_program program = beneath(context)->clCreateProgramWithBinary(
        context, count, devices, lengths, binaries, binary_status, status);
    call_end(begun, 0, program ? CL_SUCCESS : CL_INVALID_BINARY);
    return remember(program, program && count ? hash_bytes(0, binaries[0], lengths[0]) : 0);
}

static cl_program create_with_il(cl_context context, const void *il, size_t length, cl_int *status)
{
    cl_program program = beneath(context)->clCreateProgramWithIL(context, il, length, status);
    return remember(program, program ? hash_bytes(0, il, length) : 0);
}

typedef void (*build_callback)(cl_program program, void *data);

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, build_callback callback, void *data)
{
    bool begun = call_begin(GTRT_NAME("clBuildProgram"), CALL_COMPILE);
    cl_int status =
        beneath(program)->clBuildProgram(program, count, devices, options, callback, data);
    if (call_end(begun, 0, status) == CL_SUCCESS)
        announce_loading(program);
    return status;
}

static cl_int compile(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, cl_uint header_count, const cl_program *headers,
                      const char **header_names, build_callback callback, void *data)
{
    bool begun = call_begin(GTRT_NAME("clCompileProgram"), CALL_COMPILE);
    return call_end(begun, 0,
                    beneath(program)->clCompileProgram(program, count, devices, options,
                                                       header_count, headers, header_names,
                                                       callback, data));
}

static cl_program link_programs(cl_context context, cl_uint count, const cl_device_id *devices,
                                const char *options, cl_uint input_count, const cl_program *inputs,
                                build_callback callback, void *data, cl_int *status)
{
    cl_int own_status = CL_SUCCESS;
    status = status ? status : &own_status;
    bool begun = call_begin(GTRT_NAME("clLinkProgram"), CALL_COMPILE);
    cl_program program = beneath(context)->clLinkProgram(
        context, count, devices, options, input_count, inputs, callback, data, status);
    call_end(begun, 0, *status);
    uint64_t hash = 0;
    for (cl_uint i = 0; program && *status == CL_SUCCESS && i < input_count; i++)
        hash = hash_mix(hash, contents_hash(inputs[i]));
    if (remember(program, hash) && *status == CL_SUCCESS)
        announce_loading(program);
    return program;
}

void wrap_programs(cl_icd_dispatch *table)
{
    table->clCreateProgramWithSource = create_with_source;
    table->clCreateProgramWithBinary = create_with_binary;
    table->clCreateProgramWithIL = create_with_il;
    table->clBuildProgram = build;
    table->clCompileProgram = compile;
    table->clLinkProgram = link_programs;
    table->clReleaseProgram = release;
}
