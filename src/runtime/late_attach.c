/* Brings in back ends for a program that `gputape record` did not start. */
#include "runtime/state.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>

static const struct late_api {
    const char *name;
    const char *backend; /* if it can join a running program */
    const char *library; /* by which it is seen to be in use */
} apis[] = {
    {"CUDA", "gputape/libgputape-cuda.so", "libcuda.so"},
    {"OpenCL", "gputape/libgputape-opencl.so", "libOpenCL"},
    {"Vulkan", NULL, "libvulkan.so"},
    {"AMD", "gputape/libgputape-hsa.so", "libhsa-runtime64.so"},
};

static int has_name(struct dl_phdr_info *library, size_t size, void *name)
{
    (void)size;
    return library->dlpi_name && strstr(library->dlpi_name, name);
}

static bool attach_backend(const char *relative)
{
    char path[PATH_MAX];
    void *backend = installed_path(relative, path, sizeof path) ? dlopen(path, RTLD_NOW) : NULL;
    void (*attach)(void) =
        backend ? (void (*)(void))dlsym(backend, "gputape_backend_attach") : NULL;
    if (attach)
        attach();
    return attach;
}

void late_attach(void)
{
    for (const struct late_api *api = apis; api < apis + COUNT_OF(apis); api++) {
        if ((api->backend && attach_backend(api->backend)) ||
            !dl_iterate_phdr(has_name, (void *)api->library))
            continue;
        if (api->backend)
            gtrt_note(NOTE_WARNING, "%s work is not recorded: this gputape was built without it.",
                      api->name);
        else
            gtrt_note(
                NOTE_WARNING,
                "%s work is not recorded, because it must be hooked before it starts. Run "
                "the program under `gputape record --no-tape`; its own recordings then see it.",
                api->name);
    }
}
