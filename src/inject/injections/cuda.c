/* CUDA: the driver loads our back end as it starts. */
#include "base/macros.h"
#include "format/counters.h"
#include "format/cuda_entry_points.h"
#include "inject/injection.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_BUDGET_PERCENT 0.01
#define MOST_BUDGET_PERCENT 50.0

static bool settle_options(struct environment *environment, struct error *error)
{
    static const struct {
        const char *variable, *option;
    } needing_cupti[] = {
        {COUNTERS_VARIABLE, "counters"},
        {COUNTERS_EXACT_VARIABLE, "counters-exact"},
        {PC_SAMPLING_VARIABLE, "pc-sampling"},
        {TOOLS_VARIABLE, "tool"},
    };
    const char *text = environment_get(environment, CUDA_LIGHT_VARIABLE);
    if (!text)
        return true;
    for (size_t i = 0; i < COUNT_OF(needing_cupti); i++)
        if (environment_get(environment, needing_cupti[i].variable))
            return error_set(
                error,
                "--%s needs every kernel's own time, which --light does not take; give one of them",
                needing_cupti[i].option);
    /* A bare 0.5 could be meant as a half, and a bare 1 is the option with no value. */
    char *end, millionths[16];
    double percent = strtod(text, &end);
    bool is_given = strcmp(text, "1") != 0;
    if (is_given && (strcmp(end + strspn(end, " "), "%") != 0 ||
                     !(percent >= LEAST_BUDGET_PERCENT && percent <= MOST_BUDGET_PERCENT)))
        return error_set(error, "--light takes 0.01%% to 50%%, such as --light=2%%, not '%s'",
                         text);
    snprintf(millionths, sizeof millionths, "%.0f", is_given ? percent * 1e4 : CUDA_DEFAULT_BUDGET);
    environment_set(environment, CUDA_BUDGET_VARIABLE, millionths);
    return true;
}

static bool prepare(struct environment *environment, struct error *error)
{
    static const char *const proton_variables[] = CUDA_PROTON_VARIABLES;
    (void)error;
    char *backend = installed_file(CUDA_BACKEND_FILE);
    if (!backend)
        return true;
    const char *other = environment_get(environment, CUDA_INJECTION_VARIABLE);
    if (other && *other && !strstr(other, CUDA_BACKEND_FILE))
        environment_set(environment, CUDA_DISPLACED_VARIABLE, other);
    environment_set(environment, CUDA_INJECTION_VARIABLE, backend);
    free(backend);

    bool shares_cupti = !environment_get(environment, CUDA_LIGHT_VARIABLE);
    char *folder = shares_cupti ? installed_file(CUDA_PROTON_FOLDER) : NULL;
    for (size_t i = 0; folder && i < COUNT_OF(proton_variables); i++)
        environment_set(environment, proton_variables[i], folder);
    free(folder);
    return true;
}

static void diagnose(const struct environment *environment, struct diagnosis *diagnosis)
{
    char *path = installed_file(CUDA_BACKEND_FILE);
    void *backend = path ? dlopen(path, RTLD_NOW) : NULL;
    __typeof__(gputape_cuda_diagnose) *examine =
        backend ? dlsym(backend, "gputape_cuda_diagnose") : NULL;
    struct cuda_findings findings = {0};
    if (examine) {
        bool ready = examine(environment_get(environment, CUDA_LIBRARY_VARIABLE), &findings);
        diagnosis->state = ready ? DIAGNOSIS_READY : DIAGNOSIS_UNAVAILABLE;
    } else {
        diagnosis->state = DIAGNOSIS_NOT_BUILT;
        snprintf(findings.detail, sizeof findings.detail, "%s",
                 path ? dlerror() : "this build found no CUPTI headers");
        snprintf(findings.remedy, sizeof findings.remedy,
                 "Run `make nvidia-headers`, or install the CUDA toolkit and build again.");
    }
    snprintf(diagnosis->library, sizeof diagnosis->library, "%s", findings.library);
    snprintf(diagnosis->detail, sizeof diagnosis->detail, "%s", findings.detail);
    snprintf(diagnosis->remedy, sizeof diagnosis->remedy, "%s", findings.remedy);
    free(path);
}

static const struct injection_option options[] = {
    {
        .spec = {"light", "PERCENT",
                 "count all of CUDA's work but time only some, at this cost (default 0.5%)",
                 .optional = true},
        .variable = CUDA_LIGHT_VARIABLE,
    },
    {
        .spec = {"graphs", "nodes|whole",
                 "time each node of a CUDA graph (default), or more cheaply each whole replay"},
        .variable = CUDA_GRAPHS_VARIABLE,
        .choices = "nodes|whole",
    },
    {{0}},
};

const struct injection injection_cuda = {
    .name = "cuda",
    .library_variable = CUDA_LIBRARY_VARIABLE,
    .options = options,
    .settle_options = settle_options,
    .prepare = prepare,
    .diagnose = diagnose,
};
