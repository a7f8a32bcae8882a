#include "variables.h"

#include "base/macros.h"
#include "format/cuda_entry_points.h"
#include "runtime/runtime.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void set_to_neighbour(const char *name, const char *file)
{
    Dl_info self;
    const char *slash;
    char *path;
    if (!dladdr(set_to_neighbour, &self) || !(slash = strrchr(self.dli_fname, '/')) ||
        asprintf(&path, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname, file) < 0)
        return;
    gtrt_variable_set(name, path);
    free(path);
}

bool variables_await_driver(void)
{
    const char *other = getenv(CUDA_INJECTION_VARIABLE);
    if (other && *other)
        return strstr(other, CUDA_BACKEND_FILE);
    set_to_neighbour(CUDA_INJECTION_VARIABLE, CUDA_BACKEND_FILE);
    return true;
}

void variables_lead_proton(void)
{
    static const char *const names[] = CUDA_PROTON_VARIABLES;
    for (size_t i = 0; i < COUNT_OF(names) && dlsym(RTLD_DEFAULT, "Py_IsInitialized"); i++)
        set_to_neighbour(names[i], CUDA_PROTON_FOLDER);
}
