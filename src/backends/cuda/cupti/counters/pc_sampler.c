#include "backends/cuda/cupti/counters/pc_sampler.h"

#include "backends/cuda/cupti/counters/code.h"
#include "backends/cuda/cupti/counters/stalls.h"
#include "backends/cuda/driver/devices.h"
#include "runtime/pc_sampling.h"

#include <stdlib.h>

enum {
    MAX_DEVICES = 64,
    MAX_REASONS = 128,
    BATCH_PLACES = 4096,
    PERIOD_LOG2_CYCLES = 18,
    HARDWARE_BUFFER_BYTES = 128 << 20,
};

#define WAKE_EVERY_NS (10 * MILLISECOND_NS)
#define READ_EVERY_NS (200 * MILLISECOND_NS)
#define WAIT_STEP_NS (1 * MILLISECOND_NS)
/* Work launched before a pause runs on, and starting again is slow. */
#define LINGER_NS SECOND_NS

struct batch {
    CUpti_PCSamplingData data;
    CUpti_PCSamplingPCData places[BATCH_PLACES];
    CUpti_PCSamplingStallReason reasons[BATCH_PLACES][MAX_REASONS];
};

struct session {
    CUcontext context;
    uint32_t ordinal;
    size_t reason_count;
    uint32_t reason_indices[MAX_REASONS];
    char reason_names[MAX_REASONS][CUPTI_STALL_REASON_STRING_SIZE];
    const char *reason_words[MAX_REASONS];
    struct batch ours;
    struct batch last; /* CUPTI's until the session ends */
};

/* Guards the sessions, and all of code.h that needs it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct session *sessions[MAX_DEVICES];
static _Atomic enum { SAMPLER_OFF, SAMPLER_ON, SAMPLER_FAILED } states[MAX_DEVICES];
static _Atomic bool has_thread, stop_asked;

static void report_place(const struct session *session, const CUpti_PCSamplingPCData *place)
{
    struct pc_sample_record sample = {.header = RECORD_HEADER(pc_sample),
                                      .device = device_define(session->ordinal)};
    code_locate(place, &sample);
    sample.time = gtrt_now();
    for (size_t i = 0; i < place->stallReasonCount && i < MAX_REASONS; i++) {
        size_t at = 0;
        while (at < session->reason_count &&
               session->reason_indices[at] != place->stallReason[i].pcSamplingStallReasonIndex)
            at++;
        const char *words = at < session->reason_count ? session->reason_words[at] : NULL;
        sample.count = place->stallReason[i].samples;
        if (words && sample.count) {
            sample.stall = *words ? gtrt_name(words) : 0;
            gtrt_report(&sample.header);
        }
    }
}

static void report_batch(const struct session *session, CUpti_PCSamplingData *data)
{
    for (size_t i = 0; i < data->totalNumPcs && i < BATCH_PLACES; i++)
        report_place(session, &data->pPcData[i]);
    if (data->totalNumPcs)
        PROFILER_END_FIRST_AT_EXIT();
    if (data->nonUsrKernelsTotalSamples)
        gtrt_count("PC samples that CUPTI placed outside the program's code",
                   data->nonUsrKernelsTotalSamples);
    if (data->droppedSamples)
        gtrt_lose("PC samples", data->droppedSamples);
    if (data->hardwareBufferFull) {
        gtrt_lose("buffers of PC samples that overflowed", 1);
        gtrt_note(NOTE_WARNING,
                  "The GPU's buffer of PC samples overflowed, so some are lost. Leave "
                  "the process a free core, or sample a shorter stretch.");
    }
    data->totalNumPcs = data->droppedSamples = data->nonUsrKernelsTotalSamples = 0;
    data->hardwareBufferFull = false;
}

static void read_samples(struct session *session)
{
    CUpti_PCSamplingData *data = &session->ours.data;
    PC_PARAMETERS(CUpti_PCSamplingGetData, wanted, .ctx = session->context, .pcSamplingData = data);
    CUptiResult result;
    do {
        result = profiler.cuptiPCSamplingGetData(&wanted);
        if (result == CUPTI_ERROR_OUT_OF_MEMORY)
            data->hardwareBufferFull = true;
        else if (result != CUPTI_SUCCESS)
            profiler_note_failure("--pc-sampling", result);
        report_batch(session, data);
    } while (result == CUPTI_SUCCESS && data->remainingNumPcs);
}

static void disable(CUcontext context)
{
    PC_PARAMETERS(CUpti_PCSamplingDisable, disabled, .ctx = context);
    profiler.cuptiPCSamplingDisable(&disabled);
}

static void close_session(uint32_t ordinal)
{
    struct session *session = sessions[ordinal];
    if (!session)
        return;
    bool was_patient = gtrt_set_patient(true);
    read_samples(session);
    disable(session->context);
    report_batch(session, &session->last.data);
    if (session->last.data.remainingNumPcs)
        gtrt_lose("addresses whose last PC samples did not fit",
                  session->last.data.remainingNumPcs);
    gtrt_set_patient(was_patient);
    free(session);
    sessions[ordinal] = NULL;
    states[ordinal] = SAMPLER_OFF;
}

static void prepare_batch(struct batch *batch)
{
    batch->data = (CUpti_PCSamplingData){
        .size = sizeof batch->data, .collectNumPcs = BATCH_PLACES, .pPcData = batch->places};
    for (size_t i = 0; i < BATCH_PLACES; i++)
        batch->places[i] = (CUpti_PCSamplingPCData){.size = sizeof batch->places[i],
                                                    .stallReason = batch->reasons[i]};
}

static CUptiResult learn_reasons(struct session *session)
{
    char *names[MAX_REASONS];
    for (size_t i = 0; i < MAX_REASONS; i++)
        names[i] = session->reason_names[i];
    PC_PARAMETERS(CUpti_PCSamplingGetNumStallReasons, counted, .ctx = session->context,
                  .numStallReasons = &session->reason_count);
    PROFILER_TRY(profiler.cuptiPCSamplingGetNumStallReasons(&counted));
    /* A user without permission is told of none. */
    if (!session->reason_count)
        return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    if (session->reason_count > MAX_REASONS)
        return CUPTI_ERROR_NOT_SUPPORTED;
    PC_PARAMETERS(CUpti_PCSamplingGetStallReasons, named, .ctx = session->context,
                  .numStallReasons = session->reason_count,
                  .stallReasonIndex = session->reason_indices, .stallReasons = names);
    PROFILER_TRY(profiler.cuptiPCSamplingGetStallReasons(&named));
    for (size_t i = 0; i < session->reason_count; i++)
        session->reason_words[i] = stall_in_words(names[i]);
    return CUPTI_SUCCESS;
}

static CUptiResult configure(struct session *session)
{
    PROFILER_TRY(learn_reasons(session));
    prepare_batch(&session->ours);
    prepare_batch(&session->last);
    CUpti_PCSamplingConfigurationInfo choices[] = {
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER,
         .attributeData.samplingDataBufferData = {&session->last.data}},
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE,
         .attributeData.collectionModeData = {CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS}},
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD,
         .attributeData.samplingPeriodData = {PERIOD_LOG2_CYCLES}},
        {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE,
         .attributeData.hardwareBufferSizeData = {HARDWARE_BUFFER_BYTES}},
    };
    PC_PARAMETERS(CUpti_PCSamplingConfigurationInfo, chosen, .ctx = session->context,
                  .numAttributes = COUNT_OF(choices), .pPCSamplingConfigurationInfo = choices);
    return profiler.cuptiPCSamplingSetConfigurationAttribute(&chosen);
}

/* Reads or closes every session. Returns whether any is left. */
static bool visit_sessions(bool closing)
{
    bool any = false;
    pthread_mutex_lock(&lock);
    for (uint32_t ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        if (!sessions[ordinal])
            continue;
        if (profiler.cuCtxSetCurrent)
            profiler.cuCtxSetCurrent(sessions[ordinal]->context);
        if (closing)
            close_session(ordinal);
        else
            read_samples(sessions[ordinal]);
        any = !closing;
    }
    if (!any)
        stop_asked = has_thread = false;
    pthread_mutex_unlock(&lock);
    return any;
}

static void *run(void *unused)
{
    int64_t wanted_at_ns = clock_monotonic_ns();
    profiler_is_calling = true;
    gtrt_set_patient(true);
    do {
        for (int64_t slept_ns = 0; slept_ns < READ_EVERY_NS && !stop_asked;
             slept_ns += WAKE_EVERY_NS)
            clock_sleep_ns(WAKE_EVERY_NS);
        if (gtrt_recording() && gtrt_pc_sampling())
            wanted_at_ns = clock_monotonic_ns();
    } while (visit_sessions(stop_asked || clock_monotonic_ns() > wanted_at_ns + LINGER_NS));
    return unused;
}

static CUptiResult open_session(uint32_t ordinal, CUcontext context)
{
    if (!profiler.has_pc_sampling)
        return CUPTI_ERROR_API_NOT_IMPLEMENTED;
    if (!has_thread)
        PROFILER_TRY(profiler_start_thread("gputape-pcs", run, NULL));
    has_thread = true;
    PC_PARAMETERS(CUpti_PCSamplingEnable, enabled, .ctx = context);
    PROFILER_TRY(profiler.cuptiPCSamplingEnable(&enabled));

    struct session *session = calloc(1, sizeof *session);
    CUptiResult result = CUPTI_ERROR_OUT_OF_MEMORY;
    if (session) {
        session->context = context;
        session->ordinal = ordinal;
        result = configure(session);
    }
    if (result != CUPTI_SUCCESS) {
        disable(context);
        free(session);
        return result;
    }
    sessions[ordinal] = session;
    code_forget_reported();
    PROFILER_END_FIRST_AT_EXIT();
    return CUPTI_SUCCESS;
}

bool pc_sampler_is_behind(uint32_t ordinal, bool wanted)
{
    return ordinal < MAX_DEVICES && states[ordinal] == (wanted ? SAMPLER_OFF : SAMPLER_ON);
}

void pc_sampler_follow(uint32_t ordinal, CUcontext context, bool wanted)
{
    if (!pc_sampler_is_behind(ordinal, wanted) || !profiler_lock(&lock))
        return;
    if (!wanted) {
        close_session(ordinal);
    } else if (states[ordinal] == SAMPLER_OFF) {
        CUptiResult result = open_session(ordinal, context);
        states[ordinal] = result == CUPTI_SUCCESS ? SAMPLER_ON : SAMPLER_FAILED;
        if (result != CUPTI_SUCCESS)
            profiler_note_failure("--pc-sampling", result);
    }
    pthread_mutex_unlock(&lock);
}

void pc_sampler_release(CUcontext context)
{
    if (!has_thread || !profiler_lock(&lock))
        return;
    for (uint32_t ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        if (sessions[ordinal] && sessions[ordinal]->context == context)
            close_session(ordinal);
    pthread_mutex_unlock(&lock);
}

/* Our thread does it, since CUPTI waits for the GPU without a limit. */
bool pc_sampler_flush(int64_t deadline_ns)
{
    if (!has_thread)
        return true;
    stop_asked = true;
    while (stop_asked && has_thread && clock_monotonic_ns() < deadline_ns)
        clock_sleep_ns(WAIT_STEP_NS);
    return !stop_asked || !has_thread;
}
