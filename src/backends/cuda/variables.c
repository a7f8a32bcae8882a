#include "variables.h"

#include "base/macros.h"
#include "format/cuda_entry_points.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* setenv() may free the list under another thread's getenv(), so this leaves the old one be. */
static void set_variable(const char *name, const char *value)
{
    const char *current = getenv(name);
    if (current && strcmp(current, value) == 0)
        return;
    size_t count = 0, kept = 1, prefix = strlen(name) + 1;
    char **old = environ;
    while (old && old[count])
        count++;
    char **fresh = calloc(count + 2, sizeof *fresh);
    if (!fresh || asprintf(&fresh[0], "%s=%s", name, value) < 0) {
        free(fresh);
        return;
    }
    for (size_t i = 0; i < count && old[i]; i++)
        if (strncmp(old[i], fresh[0], prefix) != 0)
            fresh[kept++] = old[i];
    __atomic_store_n(&environ, fresh, __ATOMIC_RELEASE);
}

static void set_to_neighbour(const char *name, const char *file)
{
    Dl_info self;
    const char *slash;
    char *path;
    if (!dladdr(set_variable, &self) || !(slash = strrchr(self.dli_fname, '/')) ||
        asprintf(&path, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname, file) < 0)
        return;
    set_variable(name, path);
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
