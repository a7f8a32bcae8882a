/* Offers a program the HSA route to AMD GPUs, and where it is wanted the SDK's too. Which one a
 * process then takes depends on its HSA runtime: see backends/hsa/load.c. */
#include "base/memory.h"
#include "format/counters.h"
#include "inject/injection.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY_VARIABLE "GPUTAPE_AMD_LIBRARY"
#define ROUTE_VARIABLE "GPUTAPE_AMD_ROUTE"
#define SDK_NAME "librocprofiler-sdk.so"
#define DRIVER_FILE "/dev/kfd"

enum { LOAD_LIMIT_MS = 20000 };

struct sdk_search {
    char path[PATH_MAX]; /* empty if there is none that loads */
    char reason[1024];   /* why not, to follow "because" */
};

static const char *rocm_folder(const struct environment *environment)
{
    const char *folder = environment_get(environment, "ROCM_PATH");
    return folder && *folder ? folder : "/opt/rocm";
}

static const char *path_of(void *library)
{
    struct link_map *map;
    return dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 ? map->l_name : "";
}

/* Loads a library by its name or from ROCm's folder. On failure dlerror() has the better reason. */
static void *load_rocm_library(const struct environment *environment, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lib/%s", rocm_folder(environment), name);
    bool is_in_folder = access(path, F_OK) == 0;
    void *library = dlopen(name, RTLD_LAZY);
    return library || !is_in_folder ? library : dlopen(path, RTLD_LAZY);
}

static void load_sdk(const struct environment *environment, struct sdk_search *search)
{
    const char *wanted = environment_get(environment, LIBRARY_VARIABLE);
    void *library = wanted ? dlopen(wanted, RTLD_LAZY) : load_rocm_library(environment, SDK_NAME);
    const char *failure = library ? NULL : dlerror();
    if (failure && !wanted && strncmp(failure, SDK_NAME ":", strlen(SDK_NAME ":")) == 0)
        snprintf(search->reason, sizeof search->reason,
                 "rocprofiler-sdk is neither on the library path nor in %s/lib",
                 rocm_folder(environment));
    else if (!library)
        snprintf(search->reason, sizeof search->reason, "rocprofiler-sdk does not load (%s)",
                 failure);
    else if (!dlsym(library, "rocprofiler_set_api_table") ||
             !realpath(path_of(library), search->path))
        snprintf(search->reason, sizeof search->reason, "%s is not rocprofiler-sdk",
                 path_of(library));
}

static bool has_other_sdk_tools(const struct environment *environment)
{
    const char *tools = environment_get(environment, "ROCP_TOOL_LIBRARIES");
    return tools && *tools;
}

/* The SDK changes the program: it takes the times out of its signals, and waits for its kernels
 * without a limit. So it is brought in only for what it alone can do, or if it comes anyway.
 * Returns why it is not wanted, or NULL. */
static const char *reason_against_sdk(const struct environment *environment)
{
    const char *route = environment_get(environment, ROUTE_VARIABLE);
    if (route && strcmp(route, "auto") != 0)
        return strcmp(route, "hsa") == 0 ? "--amd-route asks for it" : NULL;
    bool is_wanted = environment_get(environment, LIBRARY_VARIABLE) ||
                     environment_get(environment, COUNTERS_EXACT_VARIABLE) ||
                     environment_get(environment, PC_SAMPLING_VARIABLE) ||
                     has_other_sdk_tools(environment);
    return is_wanted ? NULL : "nothing asks for rocprofiler-sdk";
}

/* ROCm aborts a program that is told of a tool and cannot load the SDK, so only loading it is proof
 * enough. A child does that, and takes the consequences. */
static void find_sdk(const struct environment *environment, struct sdk_search *search)
{
    const char *reason = reason_against_sdk(environment);
    if (reason) {
        snprintf(search->reason, sizeof search->reason, "%s", reason);
        return;
    }
    int ends[2];
    *search = (struct sdk_search){.reason = "rocprofiler-sdk crashes or hangs as it loads"};
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    struct sdk_search found = {0};
    pid_t child = fork();
    if (child == 0) {
        load_sdk(environment, &found);
        _exit(write(ends[1], &found, sizeof found) != sizeof found);
    }
    close(ends[1]);
    size_t received = 0;
    for (ssize_t count;
         received < sizeof found && poll(&(struct pollfd){ends[0], POLLIN}, 1, LOAD_LIMIT_MS) > 0 &&
         (count = read(ends[0], (char *)&found + received, sizeof found - received)) > 0;)
        received += (size_t)count;
    if (received == sizeof found)
        *search = found;
    close(ends[0]);
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
}

static void offer_hsa_route(struct environment *environment, const char *back_end)
{
    /* The list is split at spaces, and quotes protect them. */
    char quoted[PATH_MAX + 2];
    snprintf(quoted, sizeof quoted, strchr(back_end, ' ') ? "\"%s\"" : "%s", back_end);
    /* The first tool is nearest to the GPU, and the only one whose signals get the kernel's times.
     */
    environment_prepend(environment, "HSA_TOOLS_LIB", quoted, ' ');
    /* Else any tool of the SDK's silently keeps out all of this kind: ours, and the program's. */
    if (!environment_get(environment, "HSA_TOOLS_ROCPROFILER_V1_TOOLS"))
        environment_set(environment, "HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
}

static void offer_sdk_route(struct environment *environment, const char *back_end, const char *sdk)
{
    const char *others = environment_get(environment, "ROCP_TOOL_LIBRARIES");
    if (!others || !strstr(others, back_end)) {
        /* Version 1.0 drops the last entry of a list, unless a colon ends it. */
        bool needs_colon = others && *others && others[strlen(others) - 1] != ':';
        char *list = text_format("%s%s%s:", others ? others : "", needs_colon ? ":" : "", back_end);
        environment_set(environment, "ROCP_TOOL_LIBRARIES", list);
        free(list);
    }
    /* The program may bring its own ROCm, which would not find this SDK. */
    if (environment_get(environment, LIBRARY_VARIABLE) ||
        !environment_get(environment, "ROCPROFILER_REGISTER_LIBRARY"))
        environment_set(environment, "ROCPROFILER_REGISTER_LIBRARY", sdk);
    environment_set(environment, "GPUTAPE_AMD_SDK", sdk);
    if (environment_get(environment, PC_SAMPLING_VARIABLE))
        environment_set(environment, "ROCPROFILER_PC_SAMPLING_BETA_ENABLED", "1");
}

static bool prepare(struct environment *environment, struct error *error)
{
    (void)error;
    bool was_named = environment_get(environment, LIBRARY_VARIABLE) != NULL;
    /* Under WSL the driver has another name. */
    if (!was_named && access(DRIVER_FILE, F_OK) != 0 &&
        (access("/dev/dxg", F_OK) != 0 || access(rocm_folder(environment), F_OK) != 0))
        return true;
    char *hsa = installed_file("libgputape-hsa.so"), *roctx = installed_file("libgputape-roctx.so");
    char *tool = installed_file("libgputape-rocprofiler.so");
    struct sdk_search search = {.reason = "gputape's own path has a colon in it"};
    if (tool && !strchr(tool, ':'))
        find_sdk(environment, &search);
    if (*search.path)
        offer_sdk_route(environment, tool, search.path);
    else
        environment_set(environment, "GPUTAPE_AMD_REASON", search.reason);
    if (was_named && !*search.path)
        fprintf(stderr, "gputape: --library amd is not used, because %s\n", search.reason);
    if (hsa)
        offer_hsa_route(environment, hsa);
    if (roctx)
        environment_preload(environment, roctx);
    free(hsa);
    free(roctx);
    free(tool);
    return true;
}

/* ---- doctor ---- */

struct gpu_list {
    int (*get_info)(uint64_t agent, int attribute, void *value);
    unsigned count;
    char first[160];
};

static int add_gpu(uint64_t agent, void *context)
{
    enum { NAME = 0, TYPE = 17, PRODUCT = 0xa009, TYPE_GPU = 1 };
    struct gpu_list *gpus = context;
    char name[65] = "", product[65] = "";
    int type = 0;
    gpus->get_info(agent, TYPE, &type);
    if (type == TYPE_GPU && gpus->count++ == 0) {
        gpus->get_info(agent, NAME, name);
        gpus->get_info(agent, PRODUCT, product);
        snprintf(gpus->first, sizeof gpus->first, "%s, %s", product, name);
    }
    return 0;
}

/* Returns hsa_init's status. */
static int list_gpus(void *runtime, struct gpu_list *gpus)
{
    int (*init)(void) = dlsym(runtime, "hsa_init");
    int (*iterate)(int (*)(uint64_t, void *), void *) = dlsym(runtime, "hsa_iterate_agents");
    gpus->get_info = dlsym(runtime, "hsa_agent_get_info");
    int status = init && iterate && gpus->get_info ? init() : -1;
    if (status == 0)
        iterate(add_gpu, gpus);
    return status;
}

#define SAY(field, ...) snprintf(diagnosis->field, sizeof diagnosis->field, __VA_ARGS__)

static bool diagnose_driver(struct diagnosis *diagnosis)
{
    if (access(DRIVER_FILE, R_OK | W_OK) == 0)
        return true;
    if (errno == ENOENT) {
        SAY(detail, "there is no AMD GPU driver (" DRIVER_FILE ")");
        SAY(remedy, "load the amdgpu module; give a container " DRIVER_FILE " and /dev/dri");
    } else {
        SAY(detail, "you may not use " DRIVER_FILE);
        SAY(remedy, "join the group that owns it, usually render");
    }
    return false;
}

static void diagnose(const struct environment *environment, struct diagnosis *diagnosis)
{
    diagnosis->state = DIAGNOSIS_UNAVAILABLE;
    if (!diagnose_driver(diagnosis))
        return;
    struct sdk_search search = {0};
    find_sdk(environment, &search);
    void *runtime = load_rocm_library(environment, "libhsa-runtime64.so.1");
    if (!runtime) {
        SAY(detail, "ROCm's runtime does not load (%s)", dlerror());
        SAY(remedy,
            "install ROCm or set ROCM_PATH; a program that brings its own is still recorded");
        return;
    }
    SAY(library, "%s", path_of(runtime));
    struct gpu_list gpus = {0};
    int status = list_gpus(runtime, &gpus);
    if (!gpus.count) {
        SAY(detail, "ROCm's runtime finds no GPU (status %#x)", (unsigned)status);
        SAY(remedy, "see what rocminfo says, and check ROCR_VISIBLE_DEVICES");
        return;
    }
    diagnosis->state = DIAGNOSIS_READY;
    bool loads_sdk = dlsym(runtime, "rocprofiler_register_library_api_table") != NULL;
    const char *plural = gpus.count == 1 ? "" : "s";
    if (*search.path && loads_sdk) {
        SAY(library, "%s", search.path);
        SAY(detail, "%u GPU%s (%s); through rocprofiler-sdk, because this HSA runtime loads it",
            gpus.count, plural, gpus.first);
        return;
    }
    SAY(detail, "%u GPU%s (%s); by HSA queue interception, because %s", gpus.count, plural,
        gpus.first,
        *search.path ? "this HSA runtime does not load rocprofiler-sdk" : search.reason);
    if (!load_rocm_library(environment, "libhsa-amd-aqlprofile64.so"))
        SAY(remedy, "for --counters-exact, install AMD's package hsa-amd-aqlprofile");
}

static const struct injection_option options[] = {
    {{"amd-route", "auto|hsa|sdk",
      "sdk records AMD GPUs through rocprofiler-sdk, with HIP's calls; hsa never does"},
     ROUTE_VARIABLE,
     "auto|hsa|sdk"},
    {{0}},
};

const struct injection injection_amd = {
    .name = "amd",
    .library_variable = LIBRARY_VARIABLE,
    .options = options,
    .prepare = prepare,
    .diagnose = diagnose,
};
