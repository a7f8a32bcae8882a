#include "backends/cuda/cupti/counters/exact.h"

#include "backends/cuda/cupti/callbacks.h"
#include "backends/cuda/cupti/counters/metric_set.h"

#include <regex.h>
#include <stdlib.h>

enum {
    USUAL_LIMIT = 100,
    KEPT_READINGS = 512,
    MAX_RANGES = 4,
    MOST_OVERTAKEN = 4096, /* calls made while a launch waits for the lock */
};

#define WAIT_STEP_NS (100 * MICROSECOND_NS)

/* Which launches are counted, for one value of the settings. */
struct selection {
    uint32_t setting_changes;
    bool has_pattern, failed;
    regex_t pattern;
    uint64_t limit, taken;
};

/* One context is counted at a time. */
struct session {
    CUcontext context;
    CUpti_RangeProfiler_Object *object;
    struct metric_set metrics;
    uint8_t *image;
    size_t image_size;
};

/* A launch's values, which wait for its operation. */
struct reading {
    _Atomic uint64_t launch;
    _Atomic enum { READING_DONE, READING_AWAITED, READING_READY } state;
    size_t count;
    uint32_t names[COUNTER_SAMPLE_VALUES];
    double values[COUNTER_SAMPLE_VALUES];
};

/* Held from a counted launch's beginning to its end. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct selection selection;
static struct session session;
static struct reading readings[KEPT_READINGS];
static _Atomic uint64_t readings_begun;
static __thread struct reading *open_reading;

static void close_session(void)
{
    PARAMETERS(CUpti_RangeProfiler_Disable, disabled, .pRangeProfilerObject = session.object);
    if (session.object)
        profiler.cuptiRangeProfilerDisable(&disabled);
    metric_set_free(&session.metrics);
    free(session.image);
    session.context = NULL;
    session.object = NULL;
    session.image = NULL;
}

static CUptiResult open_session(CUcontext context, uint32_t ordinal, const char *setting)
{
    close_session();
    session.context = context;
    PROFILER_TRY(
        metric_set_choose(&session.metrics, ordinal, CUPTI_PROFILER_TYPE_RANGE_PROFILER, setting));
    PARAMETERS(CUpti_RangeProfiler_Enable, enabled, .ctx = context);
    PROFILER_TRY(profiler.cuptiRangeProfilerEnable(&enabled));
    session.object = enabled.pRangeProfilerObject;
    PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize, sized,
               .pRangeProfilerObject = session.object, .pMetricNames = session.metrics.names,
               .numMetrics = session.metrics.count, .maxNumOfRanges = MAX_RANGES,
               .maxNumRangeTreeNodes = MAX_RANGES);
    PROFILER_TRY(profiler.cuptiRangeProfilerGetCounterDataSize(&sized));
    session.image_size = sized.counterDataSize;
    session.image = calloc(1, session.image_size);
    return session.image ? CUPTI_SUCCESS : CUPTI_ERROR_OUT_OF_MEMORY;
}

static CUptiResult start_counting(CUcontext context, uint32_t ordinal, const char *setting)
{
    if (session.context != context)
        PROFILER_TRY(open_session(context, ordinal, setting));
    PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize, cleared,
               .pRangeProfilerObject = session.object, .counterDataSize = session.image_size,
               .pCounterData = session.image);
    PROFILER_TRY(profiler.cuptiRangeProfilerCounterDataImageInitialize(&cleared));
    PARAMETERS(CUpti_RangeProfiler_SetConfig, configured, .pRangeProfilerObject = session.object,
               .configSize = session.metrics.configuration_size,
               .pConfig = session.metrics.configuration, .counterDataImageSize = session.image_size,
               .pCounterDataImage = session.image, .range = CUPTI_AutoRange,
               .replayMode = CUPTI_UserReplay, .maxRangesPerPass = MAX_RANGES,
               .numNestingLevels = 1, .minNestingLevel = 1, .targetNestingLevel = 1);
    PROFILER_TRY(profiler.cuptiRangeProfilerSetConfig(&configured));
    PARAMETERS(CUpti_RangeProfiler_Start, started, .pRangeProfilerObject = session.object);
    return profiler.cuptiRangeProfilerStart(&started);
}

static CUptiResult stop_counting(struct reading *reading)
{
    PARAMETERS(CUpti_RangeProfiler_Stop, stopped, .pRangeProfilerObject = session.object);
    PROFILER_TRY(profiler.cuptiRangeProfilerStop(&stopped));
    PARAMETERS(CUpti_RangeProfiler_DecodeData, decoded, .pRangeProfilerObject = session.object);
    PROFILER_TRY(profiler.cuptiRangeProfilerDecodeData(&decoded));
    PARAMETERS(CUpti_RangeProfiler_GetCounterDataInfo, held, .pCounterDataImage = session.image,
               .counterDataImageSize = session.image_size);
    PROFILER_TRY(profiler.cuptiRangeProfilerGetCounterDataInfo(&held));
    /* Another thread's launch got in, and we cannot tell which range is ours. */
    if (held.numTotalRanges != 1)
        return CUPTI_SUCCESS;
    PROFILER_TRY(metric_set_evaluate(&session.metrics, session.image, session.image_size, 0,
                                     reading->values));
    for (; reading->count < session.metrics.count; reading->count++)
        reading->names[reading->count] = gtrt_name(session.metrics.names[reading->count]);
    return CUPTI_SUCCESS;
}

static void follow_settings(void)
{
    if (selection.setting_changes == gtrt_setting_changes())
        return;
    const char *pattern = gtrt_setting(COUNTERS_KERNEL_VARIABLE);
    const char *limit = gtrt_setting(COUNTERS_LIMIT_VARIABLE);
    close_session();
    if (selection.has_pattern)
        regfree(&selection.pattern);
    selection = (struct selection){.setting_changes = gtrt_setting_changes(),
                                   .limit = limit ? strtoull(limit, NULL, 10) : USUAL_LIMIT};
    selection.has_pattern =
        pattern && regcomp(&selection.pattern, pattern, REG_EXTENDED | REG_NOSUB) == 0;
}

static bool is_selected(const char *symbol)
{
    if (selection.failed || selection.taken > selection.limit ||
        (selection.has_pattern && (!symbol || regexec(&selection.pattern, symbol, 0, NULL, 0))))
        return false;
    if (++selection.taken <= selection.limit)
        return true;
    gtrt_note(NOTE_INFO, "Only the first %llu launches were counted; --counters-limit raises that.",
              (unsigned long long)selection.limit);
    close_session();
    return false;
}

static void give_up(CUptiResult result)
{
    profiler_note_failure("--counters-exact", result);
    selection.failed = true;
    close_session();
}

void exact_begin(const CUpti_CallbackData *call, uint32_t ordinal, const char *setting)
{
    if (open_reading || !profiler_lock(&lock))
        return;
    follow_settings();
    if (is_selected(call->symbolName)) {
        CUptiResult result = start_counting(call->context, ordinal, setting);
        if (result == CUPTI_SUCCESS) {
            struct reading *reading = open_reading = &readings[readings_begun % KEPT_READINGS];
            if (reading->state != READING_DONE)
                gtrt_lose("launches' counters that waited too long for their kernels", 1);
            reading->state = READING_AWAITED;
            reading->launch = launch_from_correlation(call->correlationId);
            reading->count = 0;
            readings_begun++;
            return;
        }
        give_up(result);
    }
    pthread_mutex_unlock(&lock);
}

void exact_end(const CUpti_CallbackData *call)
{
    struct reading *reading = open_reading;
    if (!reading)
        return;
    bool launched = *(const CUresult *)call->functionReturnValue == CUDA_SUCCESS;
    CUptiResult result = stop_counting(reading);
    if (result != CUPTI_SUCCESS)
        give_up(result);
    else if (launched && !reading->count)
        gtrt_count("launches whose counters could not be told from another's", 1);
    reading->state = launched ? READING_READY : READING_DONE;
    open_reading = NULL;
    pthread_mutex_unlock(&lock);
}

static struct reading *find_reading(uint64_t launch)
{
    uint64_t newest = readings_begun, oldest = newest - LESSER(newest, KEPT_READINGS);
    for (; newest > oldest; newest--) {
        struct reading *reading = &readings[(newest - 1) % KEPT_READINGS];
        if (reading->launch == launch)
            return reading;
        if (reading->launch + MOST_OVERTAKEN < launch)
            break;
    }
    return NULL;
}

bool exact_describe(struct operation_record *operation, uint32_t name)
{
    struct reading *reading = find_reading(operation->launch);
    if (!reading)
        return true;
    /* CUPTI runs this kernel after each that it counts, under the same launch. */
    if (name == GTRT_NAME("WaitNs"))
        return false;
    int64_t deadline_ns = clock_monotonic_ns() + PROFILER_PATIENCE_NS;
    while (reading->state == READING_AWAITED && clock_monotonic_ns() < deadline_ns)
        clock_sleep_ns(WAIT_STEP_NS);
    operation->flags |= OPERATION_SERIALISED;
    if (reading->state != READING_READY)
        return true;
    for (size_t i = 0; i < reading->count; i++)
        if (__builtin_isfinite(reading->values[i]))
            gtrt_attribute_number(ATTRIBUTE_OF_OPERATION, reading->names[i], reading->values[i]);
    reading->state = READING_DONE;
    return true;
}

void exact_release(CUcontext context)
{
    if (open_reading || !profiler_lock(&lock))
        return;
    if (!context || session.context == context)
        close_session();
    pthread_mutex_unlock(&lock);
}
