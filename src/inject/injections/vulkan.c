/* Makes the Vulkan loader load our layer, and wgpu pass on its labels. */
#include "base/macros.h"
#include "inject/injection.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY_VARIABLE "GPUTAPE_VULKAN_LIBRARY"
#define SHADERS_VARIABLE "GPUTAPE_SHADERS"
#define LAYER "libgputape-vulkan.so"
#define LOADER "libvulkan.so.1"
#define MANIFEST_FOLDER "vulkan/implicit_layer.d"

/* An implicit layer lies above those that the program or the user asks for, works with loaders of
 * any age, and is not announced to the program's debug callback. */
static void enable_layer(struct environment *environment, char *layer)
{
    *strrchr(layer, '/') = '\0';
    environment_set_default(environment, "XDG_DATA_DIRS", "/usr/local/share:/usr/share");
    environment_prepend(environment, "XDG_DATA_DIRS", layer, ':');
    if (environment_get(environment, "VK_IMPLICIT_LAYER_PATH")) {
        char *folder = text_format("%s/" MANIFEST_FOLDER, layer);
        environment_prepend(environment, "VK_IMPLICIT_LAYER_PATH", folder, ':');
        free(folder);
    }
}

static void show_wgpu_labels(struct environment *environment)
{
    if (environment_get(environment, "GPUTAPE_NO_WGPU_LABELS"))
        return;
    /* Rust's wgpu takes anything but 0 as yes. On 1, wgpu-py wants a library that it does not ship.
     */
    environment_set_default(environment, "WGPU_DEBUG", "true");
    environment_set_default(environment, "WGPU_DISCARD_HAL_LABELS", "0");
    char *wrapper = installed_file("libgputape-wgpu.so");
    if (wrapper)
        environment_preload(environment, wrapper);
    free(wrapper);
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* Applies --library: a driver's manifest, or a loader. `loader` gets a path to free, or NULL. */
static bool choose_library(struct environment *environment, char **loader, struct error *error)
{
    const char *wanted = environment_get(environment, LIBRARY_VARIABLE);
    char *path = wanted ? realpath(wanted, NULL) : NULL;
    *loader = NULL;
    if (wanted && !path) {
        error_set(error, "--library vulkan: '%s' was not found", wanted);
        return false;
    }
    if (path && ends_with(path, ".json")) {
        environment_set(environment, "VK_DRIVER_FILES", path);
        environment_set(environment, "VK_ICD_FILENAMES", path);
        free(path);
    } else if (path && strstr(strrchr(path, '/'), "libvulkan.so")) {
        *loader = path;
    } else if (path) {
        error_set(error, "--library vulkan: '%s' is neither a libvulkan.so nor a driver's .json",
                  wanted);
        free(path);
        return false;
    }
    return true;
}

static bool prepare(struct environment *environment, struct error *error)
{
    char *loader;
    if (!choose_library(environment, &loader, error))
        return false;
    if (loader)
        environment_preload(environment, loader);
    char *layer = installed_file(LAYER);
    if (layer) {
        enable_layer(environment, layer);
        show_wgpu_labels(environment);
    }
    free(layer);
    free(loader);
    return true;
}

/* ---- doctor ---- */

/* The little of Vulkan that is needed here, so that this builds without its headers. */
enum { TYPE_INSTANCE_INFO = 1, MOST_DEVICES = 16, MOST_FAMILIES = 32 };

struct instance_info {
    uint32_t type;
    const void *unused[7];
};

struct device_properties {
    uint32_t api_version, driver_version, vendor, device, type;
    char name[256];
    uint64_t rest[128];
};

struct family_properties {
    uint32_t flags, queue_count, timestamp_bits, granularity[3];
};

struct loader {
    int32_t (*create_instance)(const struct instance_info *, const void *, void **);
    int32_t (*list_devices)(void *, uint32_t *, void **);
    void (*describe_device)(void *, struct device_properties *);
    void (*list_families)(void *, uint32_t *, struct family_properties *);
};

/* Returns whether it has timestamps. */
static bool describe_device(const struct loader *loader, void *device, struct buffer *text)
{
    struct device_properties properties = {0};
    struct family_properties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    bool timed = false;
    loader->describe_device(device, &properties);
    loader->list_families(device, &count, families);
    for (uint32_t i = 0; i < count; i++)
        timed |= families[i].timestamp_bits != 0;
    buffer_printf(text, "%s%s (Vulkan %u.%u%s)", text->count ? ", " : "", properties.name,
                  properties.api_version >> 22 & 0x7f, properties.api_version >> 12 & 0x3ff,
                  timed ? "" : ", no timestamps");
    return timed;
}

static bool describe_devices(void *library, struct buffer *text)
{
    struct loader loader = {dlsym(library, "vkCreateInstance"),
                            dlsym(library, "vkEnumeratePhysicalDevices"),
                            dlsym(library, "vkGetPhysicalDeviceProperties"),
                            dlsym(library, "vkGetPhysicalDeviceQueueFamilyProperties")};
    void *instance, *devices[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    bool timed = false;
    if (loader.create_instance && loader.list_devices && loader.describe_device &&
        loader.list_families &&
        loader.create_instance(&(struct instance_info){TYPE_INSTANCE_INFO}, NULL, &instance) == 0 &&
        loader.list_devices(instance, &count, devices) >= 0)
        for (uint32_t i = 0; i < count; i++)
            timed |= describe_device(&loader, devices[i], text);
    return timed;
}

static void diagnose_loader(const char *path, struct diagnosis *diagnosis)
{
    void *library = dlopen(path, RTLD_LAZY);
    struct link_map *map;
    if (!library) {
        diagnosis_conclude(diagnosis, DIAGNOSIS_UNAVAILABLE,
                           LOADER
                           " could not be loaded; a program that brings its own is still recorded",
                           "install the Vulkan loader (Debian: libvulkan1)");
        return;
    }
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0)
        snprintf(diagnosis->library, sizeof diagnosis->library, "%s", map->l_name);
    struct buffer devices = {0};
    if (describe_devices(library, &devices))
        diagnosis_conclude(diagnosis, DIAGNOSIS_READY, buffer_text(&devices), "");
    else
        diagnosis_conclude(diagnosis, DIAGNOSIS_UNAVAILABLE,
                           devices.count ? buffer_text(&devices) : "the loader finds no device",
                           "install your GPU's Vulkan driver, or name its manifest with "
                           "--library vulkan=FILE.json");
    VECTOR_FREE(&devices);
}

static void diagnose(const struct environment *given, struct diagnosis *diagnosis)
{
    struct environment environment = {0};
    const char *wanted = environment_get(given, LIBRARY_VARIABLE);
    if (wanted)
        environment_set(&environment, LIBRARY_VARIABLE, wanted);
    char *layer = installed_file(LAYER), *loader = NULL;
    struct error error;
    if (!layer) {
        diagnosis_conclude(diagnosis, DIAGNOSIS_NOT_BUILT, "this build has no Vulkan layer",
                           "install the Vulkan headers (Debian: libvulkan-dev) and build again");
    } else if (!choose_library(&environment, &loader, &error)) {
        diagnosis_conclude(diagnosis, DIAGNOSIS_UNAVAILABLE, error.text,
                           "name a libvulkan.so.1, or a driver's manifest");
    } else {
        const char *driver = environment_get(&environment, "VK_DRIVER_FILES");
        if (driver) {
            setenv("VK_DRIVER_FILES", driver, true);
            setenv("VK_ICD_FILENAMES", driver, true);
        }
        diagnose_loader(loader ? loader : LOADER, diagnosis);
    }
    free(loader);
    free(layer);
    environment_free(&environment);
}

/* The program may change its working folder. */
static bool settle_shaders(struct environment *environment, struct error *error)
{
    const char *folder = environment_get(environment, SHADERS_VARIABLE);
    if (!folder)
        return true;
    char *inside = text_format("%s/.", folder);
    char *whole = mkdir(folder, 0700) == 0 || errno == EEXIST ? realpath(inside, NULL) : NULL;
    bool is_usable = whole && access(whole, W_OK) == 0;
    if (is_usable)
        environment_set(environment, SHADERS_VARIABLE, whole);
    else
        error_set(error, "--shaders: cannot write into '%s': %s", folder, strerror(errno));
    free(whole);
    free(inside);
    return is_usable;
}

static const struct injection_option options[] = {
    {{"draws", NULL, "time each Vulkan draw too, which slows the GPU"}, "GPUTAPE_DRAWS"},
    {{"shaders", "FOLDER", "write each Vulkan pipeline's SPIR-V into this folder"},
     SHADERS_VARIABLE,
     .needs_launcher = true},
    {{"no-wgpu-labels", NULL, "leave wgpu's debug flag as the program sets it"},
     "GPUTAPE_NO_WGPU_LABELS"},
    {{0}},
};

const struct injection injection_vulkan = {
    .name = "vulkan",
    .library_variable = LIBRARY_VARIABLE,
    .options = options,
    .settle_options = settle_shaders,
    .prepare = prepare,
    .diagnose = diagnose,
};
