/* The back end's hooks: they collect what has run, keep the clocks calibrated, and report. */
#include "backends/vulkan/submission.h"
#include "base/clock.h"
#include "base/once.h"

#include <stdlib.h>
#include <unistd.h>

enum { CALIBRATION_TRIES = 3 };
#define IDLE_CALIBRATION_INTERVAL_NS SECOND_NS
#define BUSY_CALIBRATION_INTERVAL_NS (20 * MILLISECOND_NS)
#define LAST_WAIT_NS (2 * SECOND_NS)
#define FLUSH_STEP_NS (200 * MICROSECOND_NS)

static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static struct device *devices;
static atomic_bool exiting; /* the layers and drivers beneath us may be half destroyed */

/* The C library's, for C++'s thread_local. */
extern int __cxa_thread_atexit_impl(void (*run)(void *), void *argument, void *library)
    __attribute__((weak));
extern void *__dso_handle;

static bool read_clock(const struct device *device, struct clock_reading *reading)
{
    static const VkCalibratedTimestampInfoEXT domains[] = {
        {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT, NULL, VK_TIME_DOMAIN_DEVICE_EXT},
        {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT, NULL, VK_TIME_DOMAIN_CLOCK_MONOTONIC_EXT},
    };
    uint64_t stamps[2] = {0}, deviation_ns;
    int64_t before_ns = gtrt_monotonic_ns();
    VkResult result = device->next.GetCalibratedTimestamps(
        device->handle, device->calibrates_with_host_clock ? 2 : 1, domains, stamps, &deviation_ns);
    int64_t after_ns = gtrt_monotonic_ns(), spread_ns = (after_ns - before_ns) / 2;
    *reading = (struct clock_reading){stamps[0], before_ns + spread_ns, spread_ns};
    /* The driver's own pair is used where it is both possible and tighter than ours. */
    if (result == VK_SUCCESS && stamps[1] >= (uint64_t)before_ns &&
        stamps[1] <= (uint64_t)after_ns && deviation_ns < (uint64_t)spread_ns)
        *reading = (struct clock_reading){stamps[0], (int64_t)stamps[1], (int64_t)deviation_ns};
    return result == VK_SUCCESS;
}

static void calibrate(struct device *device, int64_t unless_within_ns)
{
    if (!device->calibrates || device->lost || exiting ||
        gtrt_monotonic_ns() - device->calibrated_ns < unless_within_ns)
        return;
    struct clock_reading best = {.error_ns = INT64_MAX}, reading;
    for (int i = 0; i < CALIBRATION_TRIES; i++)
        if (read_clock(device, &reading) && reading.error_ns < best.error_ns)
            best = reading;
    device->calibrated_ns = gtrt_monotonic_ns();
    for (size_t i = 0; i < MOST_FAMILIES && best.error_ns != INT64_MAX; i++)
        if (device->families[i].own_clock_used)
            gtrt_device_clock_calibrate(&device->families[i].own_clock, &best);
}

static struct submission *take_finished(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct submission *first = queue->finished.first;
    queue->finished = (struct submission_list){0};
    pthread_mutex_unlock(&queue->lock);
    return first;
}

/* The clock is read after the work has run, so that a jump before it is known. */
static void report_finished(struct queue *queue)
{
    struct submission *submission = take_finished(queue);
    if (submission && !queue->device->destroyed)
        calibrate(queue->device, BUSY_CALIBRATION_INTERVAL_NS);
    for (struct submission *next; submission; submission = next) {
        next = submission->next;
        if (submission->stamps.count)
            submission_report(queue, submission);
        else if (submission->launch && !submission->named_as_pending)
            submission_report_pending(queue, submission);
        if (submission->ticket)
            gtrt_in_flight_remove(submission->ticket, 1);
        submission_recycle(queue, submission);
    }
}

static void report_pending(struct queue *queue)
{
    pthread_mutex_lock(&queue->retiring);
    pthread_mutex_lock(&queue->lock);
    struct submission *oldest = queue->running.first;
    pthread_mutex_unlock(&queue->lock);
    if (oldest && gtrt_oldest_is_overdue(&queue->oldest, oldest->launch)) {
        oldest->named_as_pending = true;
        submission_report_pending(queue, oldest);
    }
    pthread_mutex_unlock(&queue->retiring);
}

static void free_device(struct device *device)
{
    for (struct queue *queue = device->queues, *next; queue; queue = next) {
        next = queue->next;
        queue_free(queue);
    }
    free(device);
}

static void poll_devices(void)
{
    pthread_mutex_lock(&devices_lock);
    for (struct device **link = &devices, *device; (device = *link);) {
        for (struct queue *queue = device->queues; queue; queue = queue->next) {
            if (!exiting)
                queue_retire(queue);
            report_finished(queue);
            report_pending(queue);
        }
        if (device->destroyed) {
            *link = device->next_device;
            free_device(device);
        } else {
            calibrate(device, IDLE_CALIBRATION_INTERVAL_NS);
            link = &device->next_device;
        }
    }
    pthread_mutex_unlock(&devices_lock);
}

static bool flush_devices(int64_t deadline_ns)
{
    return gtrt_in_flight_drain(API_VULKAN, exiting ? 0 : deadline_ns, poll_devices);
}

static bool is_running(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool running = queue->running.first;
    pthread_mutex_unlock(&queue->lock);
    return running;
}

static void retire_all(struct device *device, int64_t deadline_ns)
{
    for (struct queue *queue = device->queues; queue; queue = queue->next)
        for (queue_retire(queue); is_running(queue) && gtrt_monotonic_ns() < deadline_ns;
             queue_retire(queue))
            clock_sleep_ns(FLUSH_STEP_NS);
    calibrate(device, 0);
}

/* Our last calls into the driver, unless the program makes more of its own. */
static void begin_exit(void)
{
    int64_t deadline_ns = gtrt_monotonic_ns() + LAST_WAIT_NS;
    struct timespec limit = clock_timespec(clock_read_ns(CLOCK_REALTIME) + LAST_WAIT_NS);
    if (exiting || pthread_mutex_timedlock(&devices_lock, &limit) != 0)
        return;
    for (struct device *device = devices; device; device = device->next_device)
        if (!device->destroyed)
            retire_all(device, deadline_ns);
    exiting = true;
    pthread_mutex_unlock(&devices_lock);
}

static void begin_main_thread_exit(void *unused)
{
    (void)unused;
    begin_exit();
}

/* Layers and drivers make static objects on first use, whose destructors then run before older exit
 * handlers. The main thread's own destructors run before them all. For an exit on another thread,
 * our handler is renewed as the program gets going. */
void results_prepare_exit(void)
{
    enum { LAST_RENEWAL = 1024 };
    static _Thread_local bool seen;
    static atomic_uint calls;
    if (!seen && __cxa_thread_atexit_impl && gettid() == getpid())
        __cxa_thread_atexit_impl(begin_main_thread_exit, NULL, &__dso_handle);
    seen = true;
    unsigned count = calls < LAST_RENEWAL ? ++calls : 0;
    if (count && !(count & (count - 1)))
        atexit(begin_exit);
}

bool results_need_prompt_retiring(const struct device *device)
{
    return !device->calibrates || exiting;
}

/* A forked child cannot use its parent's devices, and the lock may have been held. */
static void forget_devices(void)
{
    devices_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    devices = NULL;
}

static void register_backend(void)
{
    static const struct gtrt_backend backend = {
        .api = API_VULKAN, .poll = poll_devices, .flush = flush_devices, .counts_in_flight = true};
    pthread_atfork(NULL, NULL, forget_devices);
    gtrt_backend_register(&backend);
    gtrt_zones_shadow(API_VULKAN);
}

void results_add_device(struct device *device)
{
    static struct once once;
    run_once(&once, register_backend);
    results_prepare_exit();
    pthread_mutex_lock(&devices_lock);
    device->next_device = devices;
    devices = device;
    pthread_mutex_unlock(&devices_lock);
}

/* The program has waited for its own work, which our last fence follows closely. */
void results_remove_device(struct device *device)
{
    pthread_mutex_lock(&devices_lock);
    retire_all(device, gtrt_monotonic_ns() + LAST_WAIT_NS);
    for (struct queue *queue = device->queues; queue; queue = queue->next)
        queue_destroy_carriers(queue);
    query_store_destroy(device);
    device->destroyed = true;
    pthread_mutex_unlock(&devices_lock);
}
