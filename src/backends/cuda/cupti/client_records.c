#include "client_records.h"

#include "base/clock.h"
#include "queues.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { MAX_TIMES = 5, CLOCK_READINGS = 4 };

#define SPAN(type) {offsetof(type, start), offsetof(type, end)}
#define MOMENT(type) {offsetof(type, timestamp)}
#define KERNEL_TIMES                                                                               \
    {offsetof(CUpti_ActivityKernel9, start), offsetof(CUpti_ActivityKernel9, end),                 \
     offsetof(CUpti_ActivityKernel9, completed), offsetof(CUpti_ActivityKernel9, queued),          \
     offsetof(CUpti_ActivityKernel9, submitted)}

/* Where each kind of record has its times. */
static const uint8_t time_offsets[ACTIVITY_KINDS][MAX_TIMES] = {
    [CUPTI_ACTIVITY_KIND_KERNEL] = KERNEL_TIMES,
    [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = KERNEL_TIMES,
    [CUPTI_ACTIVITY_KIND_CDP_KERNEL] = SPAN(CUpti_ActivityCdpKernel),
    [CUPTI_ACTIVITY_KIND_MEMCPY] = SPAN(CUpti_ActivityMemcpy5),
    [CUPTI_ACTIVITY_KIND_MEMCPY2] = SPAN(CUpti_ActivityMemcpyPtoP4),
    [CUPTI_ACTIVITY_KIND_MEMSET] = SPAN(CUpti_ActivityMemset4),
    [CUPTI_ACTIVITY_KIND_GRAPH_TRACE] = SPAN(CUpti_ActivityGraphTrace),
    [CUPTI_ACTIVITY_KIND_DRIVER] = SPAN(CUpti_ActivityAPI),
    [CUPTI_ACTIVITY_KIND_RUNTIME] = SPAN(CUpti_ActivityAPI),
    [CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API] = SPAN(CUpti_ActivityAPI),
    [CUPTI_ACTIVITY_KIND_SYNCHRONIZATION] = SPAN(CUpti_ActivitySynchronization),
    [CUPTI_ACTIVITY_KIND_OVERHEAD] = SPAN(CUpti_ActivityOverhead),
    [CUPTI_ACTIVITY_KIND_MEMORY] = SPAN(CUpti_ActivityMemory),
    [CUPTI_ACTIVITY_KIND_JIT] = SPAN(CUpti_ActivityJit),
    [CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER] = SPAN(CUpti_ActivityUnifiedMemoryCounter2),
    [CUPTI_ACTIVITY_KIND_MARKER] = MOMENT(CUpti_ActivityMarker2),
    [CUPTI_ACTIVITY_KIND_MEMORY2] = MOMENT(CUpti_ActivityMemory3),
    [CUPTI_ACTIVITY_KIND_MEMORY_POOL] = MOMENT(CUpti_ActivityMemoryPool2),
    [CUPTI_ACTIVITY_KIND_ENVIRONMENT] = MOMENT(CUpti_ActivityEnvironment),
};

struct clock_pair {
    uint64_t ours, theirs;
};

struct conversion {
    struct clock_pair pair;
    double slope;
};

static struct {
    /* Recursive, since the client's callbacks run under it and may call CUPTI. */
    pthread_mutex_t lock;
    _Atomic CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    _Atomic CUpti_TimestampCallbackFunc clock;
    struct clock_pair first_pair;
    _Atomic uint64_t withheld_from[ACTIVITY_KINDS]; /* 0 for kinds that we never ask for */
    uint8_t *buffer;
    size_t size, used, count, count_limit;
} client = {PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};

uint64_t client_records_now(void)
{
    CUpti_TimestampCallbackFunc clock = client.clock;
    return clock ? clock() : (uint64_t)clock_read_ns(CLOCK_REALTIME);
}

static struct clock_pair read_clocks(void)
{
    struct clock_pair best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < CLOCK_READINGS; i++) {
        uint64_t before = device_clock_read(), theirs = client_records_now();
        uint64_t width = device_clock_read() - before;
        if (width < tightest) {
            tightest = width;
            best = (struct clock_pair){before + width / 2, theirs};
        }
    }
    return best;
}

void client_records_set_clock(CUpti_TimestampCallbackFunc clock)
{
    pthread_mutex_lock(&client.lock);
    if (atomic_exchange(&client.clock, clock) != clock)
        client.first_pair = read_clocks();
    pthread_mutex_unlock(&client.lock);
}

static struct conversion measure_conversion(void)
{
    struct clock_pair now = read_clocks(), first = client.first_pair;
    if (!client.clock || now.ours == first.ours)
        return (struct conversion){now, 1.0};
    return (struct conversion){now, (double)(int64_t)(now.theirs - first.theirs) /
                                        (double)(now.ours - first.ours)};
}

static void convert_times(uint8_t *record, unsigned kind, const struct conversion *conversion)
{
    for (size_t i = 0; i < MAX_TIMES && time_offsets[kind][i]; i++) {
        uint64_t time;
        memcpy(&time, record + time_offsets[kind][i], sizeof time);
        if (!time)
            continue;
        double since = (double)(int64_t)(time - conversion->pair.ours) * conversion->slope;
        time = conversion->pair.theirs + (int64_t)since;
        memcpy(record + time_offsets[kind][i], &time, sizeof time);
    }
}

void client_records_borrow(void)
{
    pthread_mutex_lock(&client.lock);
    if (client.request && !client.buffer) {
        client.size = client.used = client.count = client.count_limit = 0;
        client.request(&client.buffer, &client.size, &client.count_limit);
    }
    pthread_mutex_unlock(&client.lock);
}

void client_records_flush(void)
{
    pthread_mutex_lock(&client.lock);
    uint8_t *buffer = client.buffer;
    client.buffer = NULL;
    if (buffer)
        client.complete(NULL, 0, buffer, client.size, client.used);
    pthread_mutex_unlock(&client.lock);
}

void client_records_register(CUpti_BuffersCallbackRequestFunc request,
                             CUpti_BuffersCallbackCompleteFunc complete)
{
    pthread_mutex_lock(&client.lock);
    if (complete != client.complete)
        client_records_flush();
    client.request = request;
    client.complete = complete;
    pthread_mutex_unlock(&client.lock);
}

void client_records_withhold(CUpti_ActivityKind kind, uint64_t first_serial)
{
    client.withheld_from[kind] = first_serial;
}

static bool has_room(size_t size)
{
    return client.buffer && client.used + size <= client.size &&
           (!client.count_limit || client.count < client.count_limit);
}

static void pass_record(const CUpti_Activity *record, size_t size, uint64_t serial,
                        const struct conversion *conversion)
{
    unsigned kind = (unsigned)record->kind < ACTIVITY_KINDS ? record->kind : 0;
    uint64_t withheld_from = client.withheld_from[kind];
    if (withheld_from && serial >= withheld_from)
        return;
    if (!has_room(size)) {
        client_records_flush();
        client_records_borrow();
    }
    if (!has_room(size)) /* the client has declined, as it may */
        return;
    memcpy(client.buffer + client.used, record, size);
    convert_times(client.buffer + client.used, kind, conversion);
    client.used += size;
    client.count++;
}

void client_records_pass(uint8_t *records, size_t size, uint64_t serial)
{
    if (!client.request)
        return;
    pthread_mutex_lock(&client.lock);
    struct conversion conversion = measure_conversion();
    CUpti_Activity *next = NULL;
    bool more = cupti.cuptiActivityGetNextRecord(records, size, &next) == CUPTI_SUCCESS;
    while (more) {
        const CUpti_Activity *record = next;
        more = cupti.cuptiActivityGetNextRecord(records, size, &next) == CUPTI_SUCCESS;
        const uint8_t *end = more ? (const uint8_t *)next : records + size;
        pass_record(record, end - (const uint8_t *)record, serial, &conversion);
    }
    pthread_mutex_unlock(&client.lock);
}
