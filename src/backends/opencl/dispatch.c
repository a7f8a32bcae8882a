#include "backends/opencl/dispatch.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_DRIVERS = 32 };

typedef void (*entry)(void);

static struct driver {
    const void *table;
    cl_icd_dispatch original;
} drivers[MAX_DRIVERS];
static _Atomic size_t driver_count;

static cl_icd_dispatch layer_target;
static atomic_bool layered;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *table_of(const void *object)
{
    return *(void *const *)object;
}

const cl_icd_dispatch *beneath(const void *object)
{
    size_t count = object ? atomic_load_explicit(&driver_count, memory_order_acquire) : 0;
    for (size_t i = 0; i < count; i++)
        if (drivers[i].table == table_of(object))
            return &drivers[i].original;
    if (layered)
        return &layer_target;
    /* A driver may have copied its table after we entered it. */
    return &drivers[0].original;
}

/* Call with the lock. */
static const cl_icd_dispatch *wrappers(void)
{
    static cl_icd_dispatch table;
    if (!table.clFinish) {
        wrap_devices(&table);
        wrap_queues(&table);
        wrap_events(&table);
        wrap_ordering(&table);
        wrap_programs(&table);
        wrap_kernels(&table);
        wrap_transfers(&table);
        wrap_allocations(&table);
        wrap_extensions(&table);
    }
    return &table;
}

static void keep_loaded(const void *address)
{
    Dl_info library;
    if (dladdr(address, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

const cl_icd_dispatch *dispatch_become_layer(const cl_icd_dispatch *target, size_t entries)
{
    /* A second loader's calls go through the first, which takes any driver's objects. */
    keep_loaded((const void *)target->clFinish);
    pthread_mutex_lock(&lock);
    if (!layered) {
        memcpy(&layer_target, target, LESSER(entries * sizeof(entry), sizeof layer_target));
        layered = true;
    }
    const cl_icd_dispatch *table = wrappers();
    pthread_mutex_unlock(&lock);
    return table;
}

bool dispatch_is_layer(void)
{
    return layered;
}

int platform_version(const cl_icd_dispatch *cl, cl_platform_id platform)
{
    char text[512] = "";
    cl->clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof text - 1, text, NULL);
    if (strncmp(text, "OpenCL ", strlen("OpenCL ")) != 0)
        return 0;
    char *dot;
    long major = strtol(text + strlen("OpenCL "), &dot, 10);
    return (int)(major * 100 + (*dot == '.' ? strtol(dot + 1, NULL, 10) * 10 : 0));
}

/* A driver's table may end with the last function of its version. */
static size_t table_size(int version)
{
    if (version >= 300)
        return offsetof(cl_icd_dispatch, clSetContextDestructorCallback);
    if (version >= 210)
        return offsetof(cl_icd_dispatch, clSetProgramReleaseCallback);
    if (version >= 200)
        return offsetof(cl_icd_dispatch, clGetKernelSubGroupInfoKHR);
    if (version >= 120)
        return offsetof(cl_icd_dispatch, clCreateFromGLTexture);
    return offsetof(cl_icd_dispatch, clCreateSubDevicesEXT);
}

/* PROT_* flags, or -1. */
static int protection_of(uintptr_t address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return -1;
    int protection = -1;
    char *line = NULL, *at;
    size_t capacity = 0;
    while (protection < 0 && getline(&line, &capacity, maps) > 0) {
        uintptr_t begin = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);
        if (begin <= address && address < end)
            protection = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
                         (at[3] == 'x' ? PROT_EXEC : 0);
    }
    free(line);
    fclose(maps);
    return protection;
}

/* Tables are often constant, and shorter than a page, so they lie on at most two. */
static bool overwrite_table(void *table, size_t size)
{
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t pages[2] = {(uintptr_t)table & -page_size,
                          ((uintptr_t)table + size - 1) & -page_size};
    int protections[2] = {protection_of(pages[0]), protection_of(pages[1])};
    if (protections[0] < 0 || protections[1] < 0)
        return false;

    bool writable = true;
    for (int i = 0; i < 2; i++)
        writable &= mprotect((void *)pages[i], page_size, protections[i] | PROT_WRITE) == 0;
    entry *theirs = table;
    const entry *ours = (const void *)wrappers();
    for (size_t i = 0; writable && i < size / sizeof(entry); i++)
        if (ours[i] && theirs[i])
            __atomic_store_n(&theirs[i], ours[i], __ATOMIC_RELEASE);
    for (int i = 0; i < 2; i++)
        mprotect((void *)pages[i], page_size, protections[i]);
    return writable;
}

/* With version 2 of cl_khr_icd, the driver's table is marked "OPENCL31", and a loader that knows
 * that calls through a copy, which each object's second word points to. NULL if there is none. */
static cl_icd_dispatch *loaders_copy(cl_platform_id platform, const cl_icd_dispatch *original)
{
    if ((uintptr_t)original->clGetPlatformIDs != UINT64_C(0x4f50454e434c3331))
        return NULL;
    cl_icd_dispatch *copy = ((void *const *)platform)[1];
    return copy && copy->clGetPlatformInfo == original->clGetPlatformInfo ? copy : NULL;
}

void dispatch_enter_platform(cl_platform_id platform)
{
    cl_icd_dispatch *table = table_of(platform);
    size_t size = table_size(platform_version(table, platform));
    pthread_mutex_lock(&lock);
    size_t position = 0;
    while (position < driver_count && drivers[position].table != table)
        position++;
    if (position == driver_count && position < MAX_DRIVERS) {
        drivers[position].table = table;
        memcpy(&drivers[position].original, table, size);
        driver_count++;
    }
    cl_icd_dispatch *copy = loaders_copy(platform, table);
    if (position == MAX_DRIVERS || !overwrite_table(table, size) ||
        (copy && !overwrite_table(copy, size)))
        gtrt_note(NOTE_WARNING,
                  "An OpenCL driver is not recorded, since its function table cannot be changed. "
                  "Name a loader that has layers with --library opencl=PATH.");
    pthread_mutex_unlock(&lock);
}
