/* Whose code a native module holds, by its file's name. Usable inside a traced process. */
#ifndef GPUTAPE_FORMAT_MODULE_ROLES_H
#define GPUTAPE_FORMAT_MODULE_ROLES_H

#include "format/gpu_libraries.h"

enum module_role { MODULE_PROGRAM, MODULE_OURS, MODULE_GPU_API, MODULE_LIBC };

static inline enum module_role module_role_of(const char *path)
{
    static const struct {
        const char *beginning;
        enum module_role role;
    } known[] = {
        {"libgputape", MODULE_OURS},        {"libcupti.", MODULE_GPU_API},
        {"libcuda.", MODULE_GPU_API},       {"libcudart", MODULE_GPU_API},
        {"libOpenCL", MODULE_GPU_API},      {"libvulkan.", MODULE_GPU_API},
        {"libVkLayer", MODULE_GPU_API},     {"libamdhip64", MODULE_GPU_API},
        {"libhsa-runtime", MODULE_GPU_API}, {"librocprofiler", MODULE_GPU_API},
        {"libc.so", MODULE_LIBC},           {"libpthread.", MODULE_LIBC},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (library_name_begins(path, known[i].beginning))
            return known[i].role;
    return MODULE_PROGRAM;
}

#endif
