/* wgpu-native gives its labels to Vulkan only if its instance has the debug flag, and reads no
 * variable for that. This preloaded library sets the flag. Dawn exports the same function, and gets
 * the call unchanged. */
#include "base/macros.h"
#include "runtime/runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    FLAG_DEBUG = 1 << 0,
    FLAG_DISCARD_LABELS = 1 << 2,
    DESCRIPTOR_BYTES = 32,
    MOST_LIBRARIES = 1024,
};

/* Releases whose structs begin as those below do. */
static const struct release {
    uint32_t first, last;
    uint32_t extras_type;
    uint32_t extras_bytes; /* 0 if unknown, so that the program's own cannot be copied */
    uint64_t default_flags;
} releases[] = {
    {24, 26, 0x00030006, 0, 0},
    {27, 27, 0x00030006, 88, 0},
    {29, 29, 0x00030004, 112, 1 << 24},
};

struct chained {
    const struct chained *next;
    uint32_t type;
};

struct extras {
    struct chained chain;
    uint64_t backends, flags;
    char rest[128];
};

struct descriptor {
    const struct chained *chain;
    char rest[64];
};

typedef void *create_function(const struct descriptor *descriptor);

__attribute__((visibility("default"))) create_function wgpuCreateInstance;

struct library_list {
    size_t count;
    const char *paths[MOST_LIBRARIES];
};

static int list_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct library_list *list = context;
    if (*info->dlpi_name && list->count < MOST_LIBRARIES)
        list->paths[list->count++] = info->dlpi_name;
    return 0;
}

static void *symbol_in(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;
    void *symbol = dlsym(library, name);
    dlclose(library);
    return symbol;
}

/* RTLD_NEXT misses a library that came with a plug-in or a Python module. */
static void *real_create_instance(void)
{
    void *found = dlsym(RTLD_NEXT, "wgpuCreateInstance");
    struct library_list list = {0};
    Dl_info ours, theirs;
    if (found || !dladdr((void *)list_library, &ours))
        return found;
    dl_iterate_phdr(list_library, &list);
    for (size_t i = 0; i < list.count; i++)
        if ((found = symbol_in(list.paths[i], "wgpuCreateInstance")) && dladdr(found, &theirs) &&
            theirs.dli_fbase != ours.dli_fbase)
            return found;
    return NULL;
}

/* 0 if the function is not wgpu-native's. */
static uint32_t release_of(void *create)
{
    Dl_info library;
    uint32_t (*version)(void) = NULL;
    if (dladdr(create, &library))
        version = (uint32_t (*)(void))symbol_in(library.dli_fname, "wgpuGetVersion");
    return version ? version() >> 24 : 0;
}

/* By now the Vulkan layer has brought in the runtime, if Vulkan is used at all. */
static void tell_of_no_labels(uint32_t number)
{
    __typeof__(gtrt_note) *note = symbol_in("libgputape.so", "gtrt_note");
    if (note)
        note(NOTE_INFO,
             "Passes of wgpu-native %u have their labels only if the program sets "
             "WGPUInstanceFlag_Debug.",
             number);
    dlerror();
}

void *wgpuCreateInstance(const struct descriptor *given)
{
    create_function *create = (create_function *)real_create_instance();
    uint32_t number = create ? release_of((void *)create) : 0;
    const struct chained *chain = given ? given->chain : NULL;
    dlerror();
    const struct release *release = NULL;
    for (size_t i = 0; i < COUNT_OF(releases); i++)
        if (number >= releases[i].first && number <= releases[i].last)
            release = &releases[i];
    if (!release || (chain && (chain->type != release->extras_type || !release->extras_bytes))) {
        void *instance = create ? create(given) : NULL;
        if (number)
            tell_of_no_labels(number);
        return instance;
    }

    struct descriptor descriptor = {0};
    struct extras extras = {.chain.type = release->extras_type, .flags = release->default_flags};
    if (given)
        memcpy(&descriptor, given, DESCRIPTOR_BYTES);
    if (chain)
        memcpy(&extras, chain, release->extras_bytes);
    extras.flags = (extras.flags | FLAG_DEBUG) & ~(uint64_t)FLAG_DISCARD_LABELS;
    descriptor.chain = &extras.chain;
    return create(&descriptor);
}
