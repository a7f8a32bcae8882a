#include "backends/cuda/cupti/counters/catalogue.h"

#include "base/spelling.h"

#include <stdio.h>
#include <stdlib.h>

enum { SUGGESTIONS = 3 };

static const char *const usual_endings[] = {
    [CUPTI_METRIC_TYPE_COUNTER] = ".sum",
    [CUPTI_METRIC_TYPE_RATIO] = ".pct",
    [CUPTI_METRIC_TYPE_THROUGHPUT] = ".avg.pct_of_peak_sustained_elapsed",
};

CUptiResult catalogue_new_host(const struct catalogue *catalogue, CUpti_Profiler_Host_Object **host)
{
    PARAMETERS(CUpti_Profiler_Host_Initialize, made, .profilerType = catalogue->type,
               .pChipName = catalogue->chip);
    PROFILER_TRY(profiler.cuptiProfilerHostInitialize(&made));
    *host = made.pHostObject;
    return CUPTI_SUCCESS;
}

void catalogue_free_host(CUpti_Profiler_Host_Object *host)
{
    PARAMETERS(CUpti_Profiler_Host_Deinitialize, ended, .pHostObject = host);
    if (host)
        profiler.cuptiProfilerHostDeinitialize(&ended);
}

static CUptiResult add_metrics(struct catalogue *catalogue, CUpti_MetricType type)
{
    PARAMETERS(CUpti_Profiler_Host_GetBaseMetrics, bases, .pHostObject = catalogue->host,
               .metricType = type);
    PROFILER_TRY(profiler.cuptiProfilerHostGetBaseMetrics(&bases));
    struct base_metric *metrics =
        realloc(catalogue->metrics, (catalogue->count + bases.numMetrics + 1) * sizeof *metrics);
    if (!metrics)
        return CUPTI_ERROR_OUT_OF_MEMORY;
    catalogue->metrics = metrics;
    for (size_t i = 0; i < bases.numMetrics; i++) {
        char *name = strdup(bases.ppMetricNames[i]);
        if (!name)
            return CUPTI_ERROR_OUT_OF_MEMORY;
        metrics[catalogue->count++] = (struct base_metric){name, type};
    }
    return CUPTI_SUCCESS;
}

CUptiResult catalogue_open(struct catalogue *catalogue, uint32_t ordinal, CUpti_ProfilerType type)
{
    *catalogue = (struct catalogue){.type = type};
    if (!profiler.has_counters)
        return CUPTI_ERROR_API_NOT_IMPLEMENTED;
    PARAMETERS(CUpti_Profiler_Initialize, started);
    PROFILER_TRY(profiler.cuptiProfilerInitialize(&started));
    PARAMETERS(CUpti_Device_GetChipName, chip, .deviceIndex = ordinal);
    PROFILER_TRY(profiler.cuptiDeviceGetChipName(&chip));
    catalogue->chip = chip.pChipName;
    PROFILER_TRY(catalogue_new_host(catalogue, &catalogue->host));
    for (size_t i = 0; i < COUNT_OF(usual_endings); i++)
        PROFILER_TRY(add_metrics(catalogue, (CUpti_MetricType)i));
    return CUPTI_SUCCESS;
}

void catalogue_close(struct catalogue *catalogue)
{
    for (size_t i = 0; i < catalogue->count; i++)
        free(catalogue->metrics[i].name);
    free(catalogue->metrics);
    catalogue_free_host(catalogue->host);
    *catalogue = (struct catalogue){0};
}

/* What follows `base` in `typed`, or NULL if that is another metric. */
static const char *ending_after(const char *typed, const char *base)
{
    size_t length = strlen(base);
    if (strncmp(typed, base, length) != 0 || (typed[length] && typed[length] != '.'))
        return NULL;
    return typed + length;
}

static bool has_ending(const struct catalogue *catalogue, const struct base_metric *metric,
                       const char *ending)
{
    PARAMETERS(CUpti_Profiler_Host_GetSubMetrics, endings, .pHostObject = catalogue->host,
               .metricType = metric->type, .pMetricName = metric->name);
    if (profiler.cuptiProfilerHostGetSubMetrics(&endings) != CUPTI_SUCCESS)
        return false;
    for (size_t i = 0; i < endings.numOfSubmetrics; i++)
        if (strcmp(endings.ppSubMetrics[i], ending) == 0)
            return true;
    return false;
}

bool catalogue_resolve(const struct catalogue *catalogue, const char *typed,
                       char full[METRIC_NAME_BYTES])
{
    for (int in_any_group = 0; in_any_group <= 1; in_any_group++) {
        for (size_t i = 0; i < catalogue->count; i++) {
            const struct base_metric *metric = &catalogue->metrics[i];
            const char *ending = ending_after(
                typed, in_any_group ? counter_without_group(metric->name) : metric->name);
            if (ending && !*ending)
                ending = usual_endings[metric->type];
            if (ending && has_ending(catalogue, metric, ending))
                return snprintf(full, METRIC_NAME_BYTES, "%s%s", metric->name, ending) <
                       METRIC_NAME_BYTES;
        }
    }
    return false;
}

void catalogue_suggest(const struct catalogue *catalogue, const char *typed, char *text,
                       size_t size)
{
    struct {
        size_t distance;
        const struct base_metric *metric;
    } nearest[SUGGESTIONS + 1];
    size_t found = 0;
    typed = counter_without_group(typed);
    for (size_t i = 0; i < catalogue->count; i++) {
        const struct base_metric *metric = &catalogue->metrics[i];
        size_t at = found, distance = spelling_distance(typed, strcspn(typed, "."),
                                                        counter_without_group(metric->name));
        for (; at > 0 && nearest[at - 1].distance > distance; at--)
            nearest[at] = nearest[at - 1];
        nearest[at].distance = distance;
        nearest[at].metric = metric;
        found += found < SUGGESTIONS;
    }
    *text = 0;
    for (size_t i = 0, used = 0; i < found; i++, used = strlen(text))
        snprintf(text + used, size - used, "%s%s%s", i ? ", " : "", nearest[i].metric->name,
                 usual_endings[nearest[i].metric->type]);
}
