/* Counts of each dispatch. They and its record arrive on different threads and in either order, so
 * the first waits here for the second, by dispatch id. */
#include "backends/rocprofiler/counter_config.h"
#include "backends/rocprofiler/services.h"
#include "base/macros.h"
#include "runtime/handle_map.h"

#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>

#define COUNTS_WAIT_NS SECOND_NS
#define RECORD_WAIT_NS (30 * SECOND_NS)

struct counted {
    TAILQ_ENTRY(counted) link; /* once it has one of the two */
    uint64_t dispatch_id;
    const struct counter_config *config;
    int64_t deadline_ns;
    bool has_record, has_counts;
    struct sdk_dispatch_record record;
    double values[];
};

TAILQ_HEAD(counted_list, counted);

static bool is_counting;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gtrt_map expected = {.limit = 1 << 20};
static struct counted_list halves = TAILQ_HEAD_INITIALIZER(halves);

static void conclude(struct counted *counted)
{
    if (counted->has_record) {
        for (size_t i = 0; counted->has_counts && i < counted->config->count; i++)
            if (isfinite(counted->values[i]))
                gtrt_attribute_number(ATTRIBUTE_OF_OPERATION, counted->config->names[i],
                                      counted->values[i]);
        if (!counted->has_counts)
            gtrt_count("kernels whose counters never came", 1);
        operations_report_dispatch(&counted->record, OPERATION_SERIALISED);
    }
    free(counted);
}

/* One of the two has come. Unlocks. */
static void advance(struct counted *counted, int64_t wait_ns)
{
    bool is_whole = counted->has_record && counted->has_counts;
    if (is_whole) {
        TAILQ_REMOVE(&halves, counted, link);
        gtrt_map_remove(&expected, counted->dispatch_id);
    } else {
        counted->deadline_ns = gtrt_monotonic_ns() + wait_ns;
        TAILQ_INSERT_TAIL(&halves, counted, link);
    }
    pthread_mutex_unlock(&lock);
    if (is_whole)
        conclude(counted);
}

bool counters_join(const struct sdk_dispatch_record *record)
{
    if (!is_counting)
        return false;
    pthread_mutex_lock(&lock);
    struct counted *counted = gtrt_map_find_pointer(&expected, record->info.id);
    if (counted && !counted->has_record) {
        counted->record = *record;
        counted->has_record = true;
        advance(counted, COUNTS_WAIT_NS);
    } else {
        pthread_mutex_unlock(&lock);
        /* From 1.0 on, it serialises even those that are not counted. */
        operations_report_dispatch(record, sdk.version >= 10000 ? OPERATION_SERIALISED : 0);
    }
    return true;
}

static void take_counts(uint64_t dispatch_id, const void *counts, size_t count)
{
    if (!sdk_is_active)
        return;
    pthread_mutex_lock(&lock);
    struct counted *counted = gtrt_map_find_pointer(&expected, dispatch_id);
    if (!counted || counted->has_counts) {
        pthread_mutex_unlock(&lock);
        return;
    }
    counter_config_combine(counted->config, counts, count, counted->values);
    counted->has_counts = true;
    advance(counted, RECORD_WAIT_NS);
}

void counters_give_up(bool all)
{
    struct counted_list overdue = TAILQ_HEAD_INITIALIZER(overdue);
    int64_t now_ns = gtrt_monotonic_ns();
    struct counted *counted, *next;
    pthread_mutex_lock(&lock);
    for (counted = TAILQ_FIRST(&halves); counted; counted = next) {
        next = TAILQ_NEXT(counted, link);
        if (all || counted->deadline_ns < now_ns) {
            TAILQ_REMOVE(&halves, counted, link);
            gtrt_map_remove(&expected, counted->dispatch_id);
            TAILQ_INSERT_TAIL(&overdue, counted, link);
        }
    }
    pthread_mutex_unlock(&lock);
    for (counted = TAILQ_FIRST(&overdue); counted; counted = next) {
        next = TAILQ_NEXT(counted, link);
        conclude(counted);
    }
}

/* Leaves `handle` alone to have the dispatch skipped. */
static void expect(const struct sdk_dispatch_info *info, uint64_t external_id, sdk_config *handle)
{
    const struct counter_config *config =
        sdk_is_active && external_id ? counter_config_of(info->agent) : NULL;
    if (!config || !rocm_kernel_work(info->kernel, &info->shape).may_be_counted ||
        !counters_take_dispatch())
        return;
    struct counted *counted = calloc(1, sizeof *counted + config->count * sizeof(double));
    pthread_mutex_lock(&lock);
    if (counted && gtrt_map_add(&expected, info->id, (uintptr_t)counted) == (uintptr_t)counted) {
        counted->dispatch_id = info->id;
        counted->config = config;
        *handle = config->handle;
    } else {
        free(counted);
        gtrt_count("kernels not counted, of too many in flight", 1);
    }
    pthread_mutex_unlock(&lock);
}

#define COUNTING_ADAPTERS(type)                                                                    \
    static void on_dispatch_##type(struct type data, sdk_config *handle, uint64_t *slot,           \
                                   void *unused)                                                   \
    {                                                                                              \
        (void)slot, (void)unused;                                                                  \
        if (data.size == sizeof data)                                                              \
            expect(&data.info, data.external_id, handle);                                          \
        else                                                                                       \
            gtrt_count("kernels not counted, for a layout that is not known", 1);                  \
    }                                                                                              \
    static void on_counts_##type(struct type data, const void *counts, size_t count,               \
                                 uint64_t slot, void *unused)                                      \
    {                                                                                              \
        (void)slot, (void)unused;                                                                  \
        take_counts(data.info.id, counts, count);                                                  \
    }

COUNTING_ADAPTERS(sdk_counted_v4)
COUNTING_ADAPTERS(sdk_counted)

void counters_configure(sdk_context context)
{
    if (!counters_are_wanted())
        return;
    if (!sdk.configure_callback_dispatch_counting_service || !sdk.create_counter_config ||
        !sdk.iterate_agent_supported_counters || !sdk.query_counter_info ||
        !sdk.query_record_counter_id) {
        gtrt_note(NOTE_WARNING, "There are no counters: %s cannot count. Try --amd-route hsa.",
                  sdk.library);
        return;
    }
    bool is_v4 = sdk.version < 500;
    void *on_dispatch =
        is_v4 ? (void *)on_dispatch_sdk_counted_v4 : (void *)on_dispatch_sdk_counted;
    void *on_counts = is_v4 ? (void *)on_counts_sdk_counted_v4 : (void *)on_counts_sdk_counted;
    is_counting = sdk_check(sdk.configure_callback_dispatch_counting_service(context, on_dispatch,
                                                                             NULL, on_counts, NULL),
                            "count dispatches (another profiler may hold the counters)");
}
