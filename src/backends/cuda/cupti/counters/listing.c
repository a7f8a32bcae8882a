#include "format/cuda_entry_points.h"

#include "backends/cuda/cupti/counters/catalogue.h"

#include <stdio.h>

static bool has_metric(const struct catalogue *catalogue, const char *name)
{
    for (size_t i = 0; i < catalogue->count; i++)
        if (strcmp(catalogue->metrics[i].name, name) == 0)
            return true;
    return false;
}

static void visit_metric(const struct catalogue *catalogue, const char *name,
                         counter_visitor *visit, void *context)
{
    PARAMETERS(CUpti_Profiler_Host_GetMetricProperties, found, .pHostObject = catalogue->host,
               .pMetricName = name);
    bool described = profiler.cuptiProfilerHostGetMetricProperties(&found) == CUPTI_SUCCESS;
    visit(&(struct listed_counter){name, described && found.pDescription ? found.pDescription : "",
                                   catalogue->type == CUPTI_PROFILER_TYPE_PM_SAMPLING},
          context);
}

static CUptiResult try_sampler(void)
{
    PARAMETERS(CUpti_PmSampling_Enable, enabled, .deviceIndex = 0);
    PROFILER_TRY(profiler.cuptiPmSamplingEnable(&enabled));
    PARAMETERS(CUpti_PmSampling_Disable, disabled, .pPmSamplingObject = enabled.pPmSamplingObject);
    return profiler.cuptiPmSamplingDisable(&disabled);
}

bool gputape_cuda_list_counters(const char *requested_path, struct cuda_findings *findings,
                                counter_visitor *visit, void *context)
{
    if (!gputape_cuda_diagnose(requested_path, findings))
        return false;
    profiler_load();
    CUcontext primary;
    if (profiler.cuDevicePrimaryCtxRetain && profiler.cuCtxSetCurrent &&
        profiler.cuDevicePrimaryCtxRetain(&primary, 0) == CUDA_SUCCESS)
        profiler.cuCtxSetCurrent(primary);

    struct catalogue sampled, exact = {0};
    CUptiResult result = catalogue_open(&sampled, 0, CUPTI_PROFILER_TYPE_PM_SAMPLING);
    if (result == CUPTI_SUCCESS)
        result = catalogue_open(&exact, 0, CUPTI_PROFILER_TYPE_RANGE_PROFILER);
    for (size_t i = 0; i < sampled.count; i++)
        visit_metric(&sampled, sampled.metrics[i].name, visit, context);
    for (size_t i = 0; i < exact.count; i++)
        if (!has_metric(&sampled, exact.metrics[i].name))
            visit_metric(&exact, exact.metrics[i].name, visit, context);
    catalogue_close(&sampled);
    catalogue_close(&exact);

    if (result == CUPTI_SUCCESS)
        result = try_sampler();
    if (result != CUPTI_SUCCESS)
        profiler_explain(result, findings->remedy, sizeof findings->remedy);
    return result == CUPTI_SUCCESS;
}
