/* Preloaded only where the OpenCL loader is ocl-icd before 2.3, as on Ubuntu 22.04, which has no
 * way to add a library. It gives itself away by listing its drivers, whether the program linked it
 * or opened it; a wrapper of clGetPlatformIDs would see only the first kind. */
#include "backends/opencl/preload/loader_watch.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool equals_variable(const char *path, const char *variable)
{
    const char *value = getenv(variable);
    return value && strcmp(path, value) == 0;
}

static bool is_vendors_folder(const char *path)
{
    return strstr(path, "/OpenCL/vendors") || equals_variable(path, "OCL_ICD_VENDORS") ||
           equals_variable(path, "OPENCL_VENDOR_PATH");
}

static void load_back_end(const char *folder, const void *caller)
{
    Dl_info self, loader;
    if (!dladdr(caller, &loader) || !strstr(basename(loader.dli_fname), "OpenCL") ||
        !dladdr((const void *)load_back_end, &self))
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibgputape-opencl.so",
             (int)(basename(self.dli_fname) - self.dli_fname), self.dli_fname);
    void *back_end = dlopen(path, RTLD_LAZY);
    __typeof__(gputape_opencl_vendors_listed) *tell =
        back_end ? dlsym(back_end, "gputape_opencl_vendors_listed") : NULL;
    if (tell)
        tell(folder, caller);
    dlerror();
}

__attribute__((visibility("default"))) DIR *opendir(const char *name)
{
    static DIR *(*_Atomic next)(const char *);
    int error = errno;
    if (!next)
        next = dlsym(RTLD_NEXT, "opendir");
    if (is_vendors_folder(name))
        load_back_end(name, __builtin_return_address(0));
    errno = error;
    return next(name);
}
