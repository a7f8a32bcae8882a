#include "backends/cuda/cupti/counters/stalls.h"

#include "base/macros.h"

#include <string.h>

static const struct {
    const char *reason, *words;
} stalls[] = {
    {"selected", ""},
    {"barrier", "barrier"},
    {"branch_resolving", "resolving a branch"},
    {"dispatch_stall", "dispatcher busy"},
    {"drain", "finishing stores at exit"},
    {"gmma", "waiting for tensor cores"},
    {"imc_miss", "constant cache miss"},
    {"lg_throttle", "memory queue full"},
    {"long_scoreboard", "waiting for memory"},
    {"math_pipe_throttle", "pipeline busy"},
    {"membar", "memory fence"},
    {"mio_throttle", "shared memory or special function queue full"},
    {"misc", "other"},
    {"no_instructions", "instruction fetch"},
    {"not_selected", "not selected"},
    {"short_scoreboard", "waiting for shared memory or a special function"},
    {"sleeping", "sleeping"},
    {"tex_throttle", "texture queue full"},
    {"wait", "waiting for an earlier result"},
    {"warpgroup_arrive", "waiting for tensor cores"},
};

const char *stall_in_words(const char *reason)
{
    static const char prefix[] = "issue_stalled_";
    const char *cause = strstr(reason, prefix);
    if (!cause || strstr(reason, "_not_issued"))
        return NULL;
    cause += strlen(prefix);
    for (size_t i = 0; i < COUNT_OF(stalls); i++)
        if (strcmp(stalls[i].reason, cause) == 0)
            return stalls[i].words;
    return cause;
}
