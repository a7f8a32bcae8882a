/* The ways in. Only a process that starts an OpenCL loader ever loads this library:
 *
 *   - a loader with layers finds it in OPENCL_LAYERS;
 *   - the CUDA toolkit's, and Khronos's older ones, take it for a driver in OCL_ICD_FILENAMES;
 *   - for ocl-icd before 2.3, which reads neither, the preloaded library loads it;
 *   - gputape_start() loads it into a running program. */
#include "backends/opencl/dispatch.h"
#include "backends/opencl/drivers.h"
#include "backends/opencl/preload/loader_watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From cl_layer.h, which older sets of headers lack. */
enum { LAYER_QUERY_VERSION = 0x4240, LAYER_QUERY_NAME = 0x4241, LAYER_VERSION = 100 };

static void name_loader(const void *caller, const char *way)
{
    Dl_info loader;
    if (dladdr(caller, &loader))
        gtrt_property(GTRT_THIS_PROCESS, "opencl.library", "%s", loader.dli_fname);
    gtrt_property(GTRT_THIS_PROCESS, "opencl.hook", "%s", way);
}

/* Loaders split these lists in place, which leaves a child process only the first entry. So we
 * come last, where we cost the user's entry nothing, and add ourselves again afterwards. */
static void list_self_in(const char *variable)
{
    Dl_info self;
    const char *old = getenv(variable);
    char *list;
    if (!dladdr((const void *)list_self_in, &self) || (old && strstr(old, self.dli_fname)) ||
        asprintf(&list, "%s%s%s", old ? old : "", old && *old ? ":" : "", self.dli_fname) < 0)
        return;
    gtrt_variable_set(variable, list);
    free(list);
}

GTRT_EXPORT cl_int clGetLayerInfo(cl_uint query, size_t size, void *value, size_t *needed)
{
    static const cl_uint version = LAYER_VERSION;
    static const char name[] = "gputape";
    size_t answer_size = query == LAYER_QUERY_NAME ? sizeof name : sizeof version;
    if ((query != LAYER_QUERY_VERSION && query != LAYER_QUERY_NAME) ||
        (value && size < answer_size))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, query == LAYER_QUERY_NAME ? (const void *)name : &version, answer_size);
    if (needed)
        *needed = answer_size;
    return CL_SUCCESS;
}

static cl_int become_layer(const void *loader, cl_uint target_entries,
                           const cl_icd_dispatch *target, cl_uint *entries,
                           const cl_icd_dispatch **table)
{
    if (!target || !entries || !table)
        return CL_INVALID_VALUE;
    int error = errno;
    *table = dispatch_become_layer(target, target_entries);
    *entries = LESSER(target_entries, sizeof **table / sizeof(void *));
    name_loader(loader, "layer");
    list_self_in("OPENCL_LAYERS");
    errno = error;
    return CL_SUCCESS;
}

GTRT_EXPORT cl_int clInitLayer(cl_uint target_entries, const cl_icd_dispatch *target,
                               cl_uint *entries, const cl_icd_dispatch **table)
{
    return become_layer(__builtin_return_address(0), target_entries, target, entries, table);
}

/* The newest loaders look only for this one. They unload drivers when they are unloaded
 * themselves, but we keep them until our exit handler has run. */
GTRT_EXPORT cl_int clInitLayerWithProperties(cl_uint target_entries, const cl_icd_dispatch *target,
                                             cl_uint *entries, const cl_icd_dispatch **table,
                                             const cl_ulong *properties)
{
    (void)properties;
    return become_layer(__builtin_return_address(0), target_entries, target, entries, table);
}

static int find_layer_support(struct dl_phdr_info *library, size_t size, void *caller)
{
    (void)size;
    bool is_loader = false;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        is_loader |= segment->p_type == PT_LOAD &&
                     (uintptr_t)caller - library->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    }
    for (int i = 0; is_loader && i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
            memmem((const void *)(library->dlpi_addr + segment->p_vaddr), segment->p_filesz,
                   "OPENCL_LAYERS", sizeof "OPENCL_LAYERS"))
            return true;
    }
    return false;
}

/* Loaders look at drivers before layers, and have no way to be asked what they support. One that
 * reads the variable must hold its name. */
static bool loader_has_layers(const void *caller)
{
    return dl_iterate_phdr(find_layer_support, (void *)caller);
}

/* The loader's first question to a driver. With no answer it goes on to the real ones. */
GTRT_EXPORT void *clGetExtensionFunctionAddress(const char *name)
{
    int error = errno;
    const void *caller = __builtin_return_address(0);
    if (name && strcmp(name, "clIcdGetPlatformIDsKHR") == 0 && !loader_has_layers(caller)) {
        const char *folder = secure_getenv("OCL_ICD_VENDORS");
        drivers_enter_loaded(caller); /* those listed before us */
        drivers_enter_folder(folder ? folder : "/etc/OpenCL/vendors");
        name_loader(caller, "driver table");
    }
    list_self_in("OCL_ICD_FILENAMES");
    errno = error;
    return NULL;
}

GTRT_EXPORT void gputape_opencl_vendors_listed(const char *folder, const void *caller)
{
    if (loader_has_layers(caller))
        return;
    drivers_enter_folder(folder);
    name_loader(caller, "driver table");
}

/* Drivers are entered if a loader has started them, and otherwise left alone until one does. */
void gputape_backend_attach(void)
{
    int error = errno;
    if (!dispatch_is_layer())
        drivers_enter_loaded(NULL);
    list_self_in("OPENCL_LAYERS");
    list_self_in("OCL_ICD_FILENAMES");
    errno = error;
}
