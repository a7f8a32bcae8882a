#include "backends/opencl/drivers.h"

#include "backends/opencl/dispatch.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 32 };

/* A loader exports the same function as a driver, and so do we. */
static bool belongs_to_driver(const void *function, const void *loader)
{
    Dl_info library, starting;
    if (!function || !dladdr(function, &library) ||
        (loader && dladdr(loader, &starting) && starting.dli_fbase == library.dli_fbase))
        return false;
    const char *name = basename(library.dli_fname);
    return strncmp(name, "libOpenCL", strlen("libOpenCL")) != 0 && !strstr(name, "libgputape");
}

static void enter_library(const char *path, int flags, const void *loader)
{
    void *library = dlopen(path, flags);
    if (!library) {
        dlerror();
        return;
    }
    void *(*find)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
    cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) =
        belongs_to_driver((const void *)find, loader) ? find("clIcdGetPlatformIDsKHR") : NULL;
    dlerror();
    if (!list) {
        dlclose(library);
        return;
    }
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (list(0, NULL, &count) != CL_SUCCESS || !count)
        return;
    count = LESSER(count, MAX_PLATFORMS);
    if (list(count, platforms, NULL) == CL_SUCCESS)
        for (cl_uint i = 0; i < count; i++)
            dispatch_enter_platform(platforms[i]);
}

static void enter_icd_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    bool named = fgets(path, sizeof path, file);
    fclose(file);
    path[strcspn(path, "\n")] = '\0';
    if (named && *path)
        enter_library(path, RTLD_LAZY, NULL);
}

void drivers_enter_folder(const char *folder)
{
    /* Not opendir, which the preloaded library watches. */
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return;
    for (int i = 0; i < count; i++) {
        const char *suffix = strrchr(entries[i]->d_name, '.');
        if (suffix && strcmp(suffix, ".icd") == 0)
            enter_icd_file(folder, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
}

static int list_library(struct dl_phdr_info *library, size_t size, void *names)
{
    (void)size;
    if (*library->dlpi_name)
        fwrite(library->dlpi_name, strlen(library->dlpi_name) + 1, 1, names);
    return 0;
}

void drivers_enter_loaded(const void *loader)
{
    /* dlopen inside the walk would take the dynamic linker's locks in the wrong order. */
    char *names = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&names, &size);
    if (!stream)
        return;
    dl_iterate_phdr(list_library, stream);
    if (fclose(stream) == 0)
        for (const char *name = names; name < names + size; name += strlen(name) + 1)
            enter_library(name, RTLD_LAZY | RTLD_NOLOAD, loader);
    free(names);
}
