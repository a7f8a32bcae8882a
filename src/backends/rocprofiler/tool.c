/* The SDK route: rocprofiler-sdk configures, initialises and finalises this as one of its tools. */
#include "backends/rocm/counter_choice.h"
#include "backends/rocm/route.h"
#include "backends/rocprofiler/recent.h"
#include "backends/rocprofiler/services.h"
#include "base/clock.h"
#include "runtime/in_flight.h"

GTRT_EXPORT const struct sdk_tool *rocprofiler_configure(uint32_t version, const char *version_text,
                                                         uint32_t priority, void *client);

/* A flush that outlasts our finalisation aborts the program. */
static pthread_mutex_t flush_lock = PTHREAD_MUTEX_INITIALIZER;

enum sdk_route gputape_sdk_route(void)
{
    if (!sdk.version)
        return SDK_ROUTE_WITHOUT_HSA;
    return !sdk_is_active ? SDK_ROUTE_DECLINED
           : sdk_has_hsa  ? SDK_ROUTE_TAKEN
                          : SDK_ROUTE_WITHOUT_HSA;
}

static void flush_buffers(void)
{
    operations_flush();
    sampling_flush();
}

static void poll(void)
{
    pthread_mutex_lock(&flush_lock);
    if (sdk_is_active && sdk_has_hsa) {
        rocm_clock_poll();
        flush_buffers();
        counters_give_up(false);
        recent_report_slow();
    }
    pthread_mutex_unlock(&flush_lock);
}

static bool flush(int64_t deadline_ns)
{
    bool is_drained = !sdk_is_active || gtrt_in_flight_drain(API_HIP, deadline_ns, poll);
    launches_report_silent();
    return is_drained;
}

static void leave_in_child(void)
{
    sdk_is_active = false;
}

static void on_hsa_table(int table, uint64_t version, uint64_t instance, void **tables,
                         uint64_t count, void *unused)
{
    (void)table, (void)version, (void)instance, (void)unused;
    if (count)
        shut_down_guard(tables[0]);
    if (!sdk_is_active || sdk_has_hsa)
        return;
    rocm_clock_start(API_HIP);
    for (size_t i = 0; i < agent_count && agents[i].device.is_gpu; i++)
        rocm_device_id(&agents[i].device);
    sdk_has_hsa = true;
    gtrt_property(GTRT_THIS_PROCESS, "hip.library", "%s", sdk.library);
    gtrt_property(GTRT_THIS_PROCESS, "hip.version", "rocprofiler-sdk %u.%u.%u", sdk.version / 10000,
                  sdk.version / 100 % 100, sdk.version % 100);
    gtrt_property(GTRT_THIS_PROCESS, "amd.route", "sdk");
    counters_note_unsupported();
    gtrt_note(NOTE_INFO,
              "AMD GPUs are recorded through rocprofiler-sdk, because this HSA runtime loads it.");
}

/* The SDK ignores the result. If this fails, the HSA route takes over. */
static int initialize(void *finalize_now, void *unused)
{
    static const struct gtrt_backend backend = {
        .api = API_HIP, .poll = poll, .flush = flush, .counts_in_flight = true};
    (void)finalize_now, (void)unused;
    sdk_context context = 0;
    if (!sdk_check(agents_discover(), "list the devices") ||
        !sdk_check(sdk.create_context(&context), "make a context"))
        return -1;
    sampling_configure();
    if (!sdk_check(code_configure(context), "follow code objects") ||
        !sdk_check(operations_configure(context), "trace dispatches and copies") ||
        !sdk_check(launches_configure(context), "trace HIP"))
        return -1;
    sdk_check(markers_configure(context), "trace ROCTx");
    counters_configure(context);
    if (!sdk_check(sdk.start_context(context), "start tracing"))
        return -1;
    pthread_atfork(NULL, NULL, leave_in_child);
    forked_exit_guard();
    sdk_is_active = true;
    gtrt_backend_register(&backend);
    return 0;
}

/* The SDK has waited for the GPU, but does not flush for us. */
static void finalize(void *unused)
{
    (void)unused;
    forked_exit_pass();
    if (!sdk_is_active)
        return;
    struct timespec deadline = clock_timespec(clock_read_ns(CLOCK_REALTIME) + SECOND_NS / 2);
    bool is_locked = pthread_mutex_timedlock(&flush_lock, &deadline) == 0;
    flush_buffers();
    counters_give_up(true);
    launches_report_silent();
    sdk_is_active = false;
    if (is_locked)
        pthread_mutex_unlock(&flush_lock);
}

const struct sdk_tool *rocprofiler_configure(uint32_t version, const char *version_text,
                                             uint32_t priority, void *client)
{
    static const struct sdk_tool tool = {sizeof tool, initialize, finalize};
    (void)version_text, (void)priority;
    if (sdk.version || !gtrt_attached() || !sdk_bind(version, __builtin_return_address(0)) ||
        !sdk_check(sdk.at_intercept_table_registration(on_hsa_table, SDK_TABLE_HSA, NULL),
                   "tell of the HSA runtime"))
        return NULL;
    if (version < 10000)
        ((struct sdk_client_v0 *)client)->name = "gputape";
    else
        ((struct sdk_client_v1 *)client)->name = "gputape";
    return &tool;
}
