#include "backends/rocm/counter_choice.h"

#include "base/once.h"
#include "base/spelling.h"
#include "format/counters.h"

#include <inttypes.h>
#include <regex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { NAME_BYTES = 128, SUGGESTIONS = 3, USUAL_DISPATCH_LIMIT = 1000 };

/* The L2 cache is called TCC on data-centre GPUs, and GL2C on the others. */
static const char default_names[] = "SQ_WAVES,TCC_HIT,TCC_MISS,GL2C_HIT,GL2C_MISS";

static struct once selection_once;
static regex_t pattern;
static bool has_pattern;
static uint64_t dispatch_limit;
static _Atomic uint64_t dispatches_offered;

bool counters_are_wanted(void)
{
    return gtrt_setting(COUNTERS_EXACT_VARIABLE) != NULL;
}

void counters_note_unsupported(void)
{
    const char *conflict = gtrt_setting(COUNTERS_CONFLICT_VARIABLE);
    if (conflict && *conflict)
        gtrt_note(NOTE_WARNING, "%s", conflict);
    if (gtrt_setting(COUNTERS_VARIABLE))
        gtrt_note(NOTE_WARNING,
                  "AMD GPUs give no counters sampled over time. Use --counters-exact.");
}

static void read_selection(void)
{
    const char *text = gtrt_setting(COUNTERS_KERNEL_VARIABLE);
    has_pattern = text && regcomp(&pattern, text, REG_EXTENDED | REG_NOSUB) == 0;
    text = gtrt_setting(COUNTERS_LIMIT_VARIABLE);
    dispatch_limit = text ? strtoull(text, NULL, 10) : USUAL_DISPATCH_LIMIT;
}

bool counters_match_kernel(const char *symbol)
{
    run_once(&selection_once, read_selection);
    return !has_pattern || regexec(&pattern, symbol, 0, NULL, 0) == 0;
}

bool counters_take_dispatch(void)
{
    run_once(&selection_once, read_selection);
    uint64_t earlier = dispatches_offered++;
    if (earlier == dispatch_limit)
        gtrt_note(NOTE_INFO,
                  "Only the first %" PRIu64 " launches were counted; --counters-limit raises that.",
                  dispatch_limit);
    return earlier < dispatch_limit;
}

bool counters_limit_is_reached(void)
{
    run_once(&selection_once, read_selection);
    return dispatches_offered >= dispatch_limit;
}

static void note_unknown(const struct rocm_device *device, const char *name,
                         const struct counter_catalogue *catalogue)
{
    struct {
        size_t distance;
        const char *name;
    } nearest[SUGGESTIONS + 1];
    size_t found = 0;
    for (size_t i = 0; i < catalogue->count; i++) {
        const char *candidate = catalogue->name_at(i, catalogue->context);
        if (!candidate)
            continue;
        size_t distance = spelling_distance(name, strlen(name), candidate), at = found;
        for (; at > 0 && nearest[at - 1].distance > distance; at--)
            nearest[at] = nearest[at - 1];
        nearest[at].distance = distance;
        nearest[at].name = candidate;
        found += found < SUGGESTIONS;
    }
    char list[SUGGESTIONS * NAME_BYTES] = "";
    for (size_t i = 0, used = 0; i < found; i++, used = strlen(list))
        snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", nearest[i].name);
    gtrt_note(NOTE_WARNING, "No counter %s is known for %s. The nearest names are: %s.", name,
              device->architecture, found ? list : "none");
}

size_t counters_choose(const struct rocm_device *device, const struct counter_catalogue *catalogue)
{
    const char *list = gtrt_setting(COUNTERS_EXACT_VARIABLE);
    bool by_default = !list || strcmp(list, "1") == 0;
    char taken[COUNTER_LIMIT + 1][NAME_BYTES];
    size_t count = 0;
    list = by_default ? default_names : list;
    for (size_t length; list += strspn(list, ", "), (length = strcspn(list, ", "));
         list += length) {
        char *name = taken[count];
        snprintf(name, NAME_BYTES, "%.*s", (int)LESSER(length, NAME_BYTES - 1), list);
        size_t first = 0;
        while (strcmp(taken[first], name) != 0)
            first++;
        if (first < count)
            continue;
        if (count == COUNTER_LIMIT) {
            gtrt_note(NOTE_WARNING, "Only the first %d counters are read. Ask for fewer.",
                      COUNTER_LIMIT);
            break;
        }
        if (catalogue->take(name, catalogue->context))
            count++;
        else if (!by_default)
            note_unknown(device, name, catalogue);
    }
    if (!count && by_default)
        gtrt_note(NOTE_WARNING,
                  "None of the usual counters is known for %s. Name some with "
                  "--counters-exact=NAME.",
                  device->architecture);
    return count;
}
