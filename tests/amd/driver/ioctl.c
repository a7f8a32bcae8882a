/* The driver's requests. */
#include "driver.h"

#include "base/clock.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>

/* It is newer than some systems' headers. */
enum { RUNTIME_ENABLE = 0x25 };

uint64_t ticks_at(int64_t boot_ns)
{
    return (uint64_t)boot_ns / TICK_NS + 123456789012;
}

uint64_t ticks_now(void)
{
    return ticks_at(clock_read_ns(CLOCK_BOOTTIME));
}

static int get_apertures(struct kfd_ioctl_get_process_apertures_new_args *request)
{
    struct kfd_process_device_apertures *apertures =
        (void *)(uintptr_t)request->kfd_process_device_apertures_ptr;
    for (unsigned gpu = 0; apertures && gpu < GPU_COUNT && gpu < request->num_of_nodes; gpu++) {
        apertures[gpu] = (struct kfd_process_device_apertures){
            .lds_base = 1ull << 48,
            .lds_limit = 1ull << 48 | UINT32_MAX,
            .scratch_base = 1ull << 49,
            .scratch_limit = 1ull << 49 | UINT32_MAX,
            .gpuvm_base = 1 << 16,
            .gpuvm_limit = (1ull << 47) - 1,
            .gpu_id = FIRST_GPU_ID + gpu,
        };
    }
    request->num_of_nodes = GPU_COUNT;
    return 0;
}

static int get_clocks(struct kfd_ioctl_get_clock_counters_args *request)
{
    int64_t now_ns = clock_read_ns(CLOCK_BOOTTIME) / TICK_NS * TICK_NS;
    request->gpu_clock_counter = ticks_at(now_ns);
    request->cpu_clock_counter = request->system_clock_counter = now_ns;
    request->system_clock_freq = SECOND_NS;
    return 0;
}

static int get_tiling(struct kfd_ioctl_get_tile_config_args *request)
{
    request->num_tile_configs = request->num_macro_tile_configs = 0;
    request->gb_addr_config = 0x2a114042;
    return 0;
}

static int serve(unsigned number, void *request)
{
#define REQUEST(name) _IOC_NR(AMDKFD_IOC_##name)
#define AS(type) ((struct kfd_ioctl_##type##_args *)request)
    switch (number) {
    case REQUEST(GET_VERSION):
        *AS(get_version) = (struct kfd_ioctl_get_version_args){1, 11};
        return 0;
    case REQUEST(GET_PROCESS_APERTURES_NEW):
        return get_apertures(request);
    case REQUEST(GET_CLOCK_COUNTERS):
        return get_clocks(request);
    case REQUEST(GET_TILE_CONFIG):
        return get_tiling(request);
    case REQUEST(SET_XNACK_MODE):
        AS(set_xnack_mode)->xnack_enabled = 0;
        return 0;
    case REQUEST(AVAILABLE_MEMORY):
        AS(get_available_memory)->available = 2ull << 30;
        return 0;
    case REQUEST(ALLOC_MEMORY_OF_GPU):
        return memory_allocate(request);
    case REQUEST(FREE_MEMORY_OF_GPU):
        return memory_free(AS(free_memory_of_gpu)->handle);
    case REQUEST(MAP_MEMORY_TO_GPU):
        AS(map_memory_to_gpu)->n_success = AS(map_memory_to_gpu)->n_devices;
        return memory_map(AS(map_memory_to_gpu)->handle);
    case REQUEST(UNMAP_MEMORY_FROM_GPU):
        AS(unmap_memory_from_gpu)->n_success = AS(unmap_memory_from_gpu)->n_devices;
        return 0;
    case REQUEST(CREATE_EVENT):
        return event_create(request);
    case REQUEST(DESTROY_EVENT):
        return event_destroy(AS(destroy_event)->event_id);
    case REQUEST(SET_EVENT):
        return event_set(AS(set_event)->event_id, true);
    case REQUEST(RESET_EVENT):
        return event_set(AS(reset_event)->event_id, false);
    case REQUEST(WAIT_EVENTS):
        return event_wait(request);
    case REQUEST(CREATE_QUEUE):
        return queue_create(request);
    case REQUEST(DESTROY_QUEUE):
        return queue_destroy(AS(destroy_queue)->queue_id);
    case REQUEST(ACQUIRE_VM):
    case REQUEST(SET_MEMORY_POLICY):
    case REQUEST(SET_SCRATCH_BACKING_VA):
    case REQUEST(SET_TRAP_HANDLER):
    case REQUEST(SET_CU_MASK):
    case REQUEST(UPDATE_QUEUE):
    case REQUEST(ALLOC_QUEUE_GWS):
    case RUNTIME_ENABLE:
        return 0;
    default:
        return EINVAL;
    }
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED int ioctl(int fd, unsigned long command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *request = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(command) != AMDKFD_IOCTL_BASE || _IOC_SIZE(command) == 0)
        return ((__typeof__(&ioctl))dlsym(RTLD_NEXT, "ioctl"))(fd, command, request);
    int failure = serve(_IOC_NR(command), request);
    if (failure)
        errno = failure;
    return failure ? -1 : 0;
}
