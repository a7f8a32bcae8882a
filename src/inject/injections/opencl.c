/* Makes any OpenCL loader load our back end; backends/opencl/entry.c tells the ways. */
#include "base/macros.h"
#include "inject/injection.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY_VARIABLE "GPUTAPE_OPENCL_LIBRARY"
#define DEFAULT_LOADER "libOpenCL.so.1"
#define BACK_END "libgputape-opencl.so"
#define NVIDIA_DRIVER "libnvidia-opencl.so.1"

/* What a library is, told by the variables whose names it holds. */
enum library_kind {
    LIBRARY_OTHER,
    LIBRARY_DRIVER,
    LIBRARY_CLOSED_LOADER,
    LIBRARY_LISTING_LOADER,
    LIBRARY_LAYERED_LOADER,
};

static enum library_kind kind_of_contents(const void *bytes, size_t size)
{
    static const struct {
        const char *text;
        enum library_kind kind;
    } signs[] = {
        {"OPENCL_LAYERS", LIBRARY_LAYERED_LOADER},
        {"OCL_ICD_FILENAMES", LIBRARY_LISTING_LOADER},
        {"OpenCL/vendors", LIBRARY_CLOSED_LOADER},
        {"clGetExtensionFunctionAddress", LIBRARY_DRIVER},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (memmem(bytes, size, signs[i].text, strlen(signs[i].text)))
            return signs[i].kind;
    return LIBRARY_OTHER;
}

static enum library_kind kind_of_library(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return LIBRARY_OTHER;
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(descriptor, &status) == 0 && status.st_size > SELFMAG)
        bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return LIBRARY_OTHER;
    enum library_kind kind = memcmp(bytes, ELFMAG, SELFMAG) == 0
                                 ? kind_of_contents(bytes, status.st_size)
                                 : LIBRARY_OTHER;
    munmap(bytes, status.st_size);
    return kind;
}

/* The absolute path of a file, or of a library that the dynamic linker finds; or NULL. Opening a
 * loader starts no driver. */
static char *locate(const char *name)
{
    if (strchr(name, '/'))
        return realpath(name, NULL);
    void *library = dlopen(name, RTLD_LAZY);
    struct link_map *map;
    if (!library)
        return NULL;
    char *path =
        dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 ? text_copy(map->l_name) : NULL;
    dlclose(library);
    return path;
}

/* Applies --library. A preloaded loader answers to its SONAME, for dlopen too. A driver becomes
 * the only one: each kind of loader takes a library in one of these variables. */
static bool choose_library(struct environment *environment, char **loader, struct error *error)
{
    const char *wanted = environment_get(environment, LIBRARY_VARIABLE);
    char *path = wanted ? locate(wanted) : NULL;
    enum library_kind kind = path ? kind_of_library(path) : LIBRARY_OTHER;
    if (wanted && kind == LIBRARY_OTHER) {
        error_set(error, "--library opencl: '%s' %s", wanted,
                  path ? "is neither an OpenCL loader nor a driver" : "was not found");
        free(path);
        return false;
    }
    if (kind == LIBRARY_DRIVER) {
        environment_set(environment, "OCL_ICD_VENDORS", path);
        environment_set(environment, "OCL_ICD_FILENAMES", path);
    }
    if (kind > LIBRARY_DRIVER) {
        environment_preload(environment, path);
        *loader = path;
    } else {
        free(path);
        *loader = locate(DEFAULT_LOADER);
    }
    return true;
}

static bool prepare(struct environment *environment, struct error *error)
{
    char *loader;
    if (!choose_library(environment, &loader, error))
        return false;
    char *back_end = installed_file(BACK_END);
    char *preload = installed_file("libgputape-opencl-preload.so");
    if (back_end) {
        environment_append(environment, "OPENCL_LAYERS", back_end, ':');
        environment_append(environment, "OCL_ICD_FILENAMES", back_end, ':');
    }
    if (preload && loader && kind_of_library(loader) == LIBRARY_CLOSED_LOADER)
        environment_preload(environment, preload);
    free(preload);
    free(back_end);
    free(loader);
    return true;
}

/* ---- doctor ---- */

/* The little of OpenCL that is needed here, so that this builds without its headers. */
enum { MAX_HANDLES = 16, QUERY_DEVICE_NAME = 0x102b, QUERY_DEVICE_VERSION = 0x102f };
#define ALL_DEVICE_TYPES UINT64_C(0xffffffff)

struct loader {
    int32_t (*list_platforms)(uint32_t, void **, uint32_t *);
    int32_t (*list_devices)(void *, uint64_t, uint32_t, void **, uint32_t *);
    int32_t (*device_info)(void *, uint32_t, size_t, void *, size_t *);
};

static void describe_platform(const struct loader *loader, void *platform, struct buffer *text)
{
    void *devices[MAX_HANDLES];
    uint32_t count = 0;
    if (loader->list_devices(platform, ALL_DEVICE_TYPES, MAX_HANDLES, devices, &count) != 0)
        return;
    for (uint32_t i = 0; i < LESSER(count, MAX_HANDLES); i++) {
        char name[256] = "", version[256] = "";
        loader->device_info(devices[i], QUERY_DEVICE_NAME, sizeof name - 1, name, NULL);
        loader->device_info(devices[i], QUERY_DEVICE_VERSION, sizeof version - 1, version, NULL);
        /* "OpenCL 3.0 CUDA" is worth showing; some drivers go on for a line. */
        char *rest = version;
        for (int word = 0; word < 3 && *rest; word++)
            rest += 1 + strcspn(rest + 1, " ");
        *rest = '\0';
        buffer_printf(text, "%s%s (%s)", text->count ? ", " : "", name, version);
    }
}

static void describe_devices(const char *path, struct buffer *text)
{
    void *library = dlopen(path, RTLD_LAZY);
    if (!library)
        return;
    struct loader loader = {dlsym(library, "clGetPlatformIDs"), dlsym(library, "clGetDeviceIDs"),
                            dlsym(library, "clGetDeviceInfo")};
    void *platforms[MAX_HANDLES];
    uint32_t count = 0;
    if (loader.list_platforms && loader.list_devices && loader.device_info &&
        loader.list_platforms(MAX_HANDLES, platforms, &count) == 0)
        for (uint32_t i = 0; i < LESSER(count, MAX_HANDLES); i++)
            describe_platform(&loader, platforms[i], text);
}

static void diagnose_loader(const char *loader, struct diagnosis *diagnosis)
{
    snprintf(diagnosis->library, sizeof diagnosis->library, "%s", loader);
    struct buffer devices = {0};
    describe_devices(loader, &devices);
    char *nvidia = devices.count ? NULL : locate(NVIDIA_DRIVER);
    char *remedy = text_format("write " NVIDIA_DRIVER
                               " into /etc/OpenCL/vendors/nvidia.icd, or pass --library opencl=%s",
                               nvidia ? nvidia : "");
    if (devices.count)
        diagnosis_conclude(diagnosis, DIAGNOSIS_READY, buffer_text(&devices), "");
    else if (nvidia)
        diagnosis_conclude(diagnosis, DIAGNOSIS_UNAVAILABLE,
                           "the loader finds no device, though NVIDIA's driver is installed",
                           remedy);
    else
        diagnosis_conclude(
            diagnosis, DIAGNOSIS_UNAVAILABLE, "the loader finds no device",
            "install your GPU's OpenCL driver, or pocl-opencl-icd to run on the processor");
    free(remedy);
    free(nvidia);
    VECTOR_FREE(&devices);
}

static void diagnose(const struct environment *given, struct diagnosis *diagnosis)
{
    struct environment environment = {0};
    const char *wanted = environment_get(given, LIBRARY_VARIABLE);
    if (wanted)
        environment_set(&environment, LIBRARY_VARIABLE, wanted);
    char *back_end = installed_file(BACK_END), *loader = NULL;
    struct error error;
    if (!back_end) {
        diagnosis_conclude(
            diagnosis, DIAGNOSIS_NOT_BUILT, "this build has no OpenCL back end",
            "install the OpenCL headers (Debian: ocl-icd-opencl-dev) and build again");
    } else if (!choose_library(&environment, &loader, &error)) {
        diagnosis_conclude(diagnosis, DIAGNOSIS_UNAVAILABLE, error.text,
                           "name a libOpenCL.so.1, or a driver that an .icd file would name");
    } else if (!loader) {
        diagnosis_conclude(
            diagnosis, DIAGNOSIS_UNAVAILABLE,
            DEFAULT_LOADER " was not found; a program that brings its own is still recorded",
            "install a loader (Debian: ocl-icd-libopencl1), or pass --library opencl=PATH");
    } else {
        const char *driver = environment_get(&environment, "OCL_ICD_VENDORS");
        if (driver) {
            setenv("OCL_ICD_VENDORS", driver, true);
            setenv("OCL_ICD_FILENAMES", driver, true);
        }
        diagnose_loader(loader, diagnosis);
    }
    free(loader);
    free(back_end);
    environment_free(&environment);
}

const struct injection injection_opencl = {
    .name = "opencl",
    .library_variable = LIBRARY_VARIABLE,
    .prepare = prepare,
    .diagnose = diagnose,
};
