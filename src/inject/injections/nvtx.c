#include "inject/injection.h"

#include <stdio.h>
#include <string.h>

#define LIBRARY "libgputape-nvtx.so"
#define VARIABLE "NVTX_INJECTION64_PATH"

static const struct injection_option options[] = {
    {{"nvtx", "DOMAINS",
      "NVTX domains to keep: all (default), none, or names such as default,NCCL"},
     "GPUTAPE_NVTX",
     .separator = ','},
    {{0}},
};

/* NVTX loads only one tool. */
static const char *other_tool(const struct environment *environment)
{
    const char *path = environment_get(environment, VARIABLE);
    return path && *path && !strstr(path, LIBRARY) ? path : NULL;
}

static bool prepare(struct environment *environment, struct error *error)
{
    const char *domains = environment_get(environment, "GPUTAPE_NVTX");
    if (domains && !strcmp(domains, "none"))
        return true;
    char *library = installed_file(LIBRARY);
    if (!library)
        return !domains ||
               error_set(error, "--nvtx: this gputape was built without NVTX's headers");
    if (other_tool(environment) && !domains)
        fprintf(stderr, "gputape: NVTX is not recorded, because " VARIABLE
                        " names another tool. `--nvtx all` takes its place.\n");
    else
        environment_set(environment, VARIABLE, library);
    free(library);
    return true;
}

static void diagnose(const struct environment *environment, struct diagnosis *diagnosis)
{
    char *library = installed_file(LIBRARY);
    const char *detail = "ranges, marks, names, payloads and NCCL's collectives", *remedy = "";
    if (!library) {
        diagnosis->state = DIAGNOSIS_NOT_BUILT;
        detail = "NVTX's headers were missing when gputape was built";
        remedy = "run `make nvidia-headers`";
    } else if (other_tool(environment)) {
        diagnosis->state = DIAGNOSIS_UNAVAILABLE;
        detail = VARIABLE " names another tool";
        remedy = "unset it, or record with `--nvtx all`";
    }
    snprintf(diagnosis->detail, sizeof diagnosis->detail, "%s", detail);
    snprintf(diagnosis->remedy, sizeof diagnosis->remedy, "%s", remedy);
    free(library);
}

const struct injection injection_nvtx = {
    .name = "nvtx",
    .options = options,
    .prepare = prepare,
    .diagnose = diagnose,
};
