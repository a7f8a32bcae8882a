#include "backends/nvtx/ranges.h"

#include "backends/nvtx/nccl.h"

#include <errno.h>
#include <string.h>

/* Stands for a range that is not being recorded: 0 would tell the program that no tool is there. */
#define UNRECORDED_RANGE UINT64_MAX

/* Each domain nests on its own, so only the default one's pushes are the runtime's nested scopes.
 * The others' are its ranges, which may end in any order. */
static _Thread_local struct {
    uint32_t count, excess;
    struct pushed {
        const struct domain *domain;
        uint64_t range; /* for a scope, 1; if it is not recorded, 0 */
        uint32_t generation;
        int level;
    } items[LIMIT_SCOPE_DEPTH];
} pushed;

static bool is_recorded(const struct nvtx_event *event)
{
    return event->domain->wanted && gtrt_attached();
}

static void decode(const struct nvtx_event *event, struct payload_values *values)
{
    values->count = 0;
    if (event->payload_count)
        payload_decode(event->domain, event->payloads, event->payload_count, values);
}

static struct gtrt_literal *registered_message(const struct nvtx_event *event)
{
    bool registered = event->message_type == NVTX_MESSAGE_TYPE_REGISTERED;
    return registered ? (struct gtrt_literal *)event->message.registered : NULL;
}

static uint32_t name_of(const struct nvtx_event *event, const struct payload_values *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i].is_message && values->items[i].text)
            return gtrt_passing_name_sized(values->items[i].text, values->items[i].length);
    if (registered_message(event))
        return gtrt_literal_name(registered_message(event));
    if (event->message_type == NVTX_MESSAGE_TYPE_UNICODE)
        return wide_name_in_domain(event->domain, event->message.unicode);
    bool narrow = event->message_type == NVTX_MESSAGE_TYPE_ASCII;
    return name_in_domain(event->domain, narrow ? event->message.ascii : NULL);
}

static void annotate(const struct nvtx_event *event, const struct payload_values *values)
{
    const enum attribute_target scope = ATTRIBUTE_OF_SCOPE;
    struct gtrt_literal *category =
        event->category ? numbered_find(NUMBERED_CATEGORY, event->domain, event->category) : NULL;
    /* A plain payload has no name of its own, so these two categories lend it theirs. */
    bool names_number = event->has_number && category &&
                        (!strcmp(category->text, "flops") || !strcmp(category->text, "bytes"));
    if (event->has_number)
        gtrt_attribute_number(scope,
                              names_number ? gtrt_literal_name(category) : GTRT_NAME("payload"),
                              event->number);
    if (category && !names_number)
        gtrt_attribute_text(scope, GTRT_NAME("category"), gtrt_literal_name(category));
    for (size_t i = 0; i < values->count && !event->domain->is_nccl; i++) {
        const struct payload_value *value = &values->items[i];
        if (value->is_message)
            continue;
        uint32_t key = gtrt_literal_name(value->key);
        if (value->text)
            gtrt_attribute_text(scope, key, gtrt_passing_name_sized(value->text, value->length));
        else
            gtrt_attribute_number(scope, key, value->number);
    }
}

static const char *nccl_function(const struct nvtx_event *event)
{
    const char *name = registered_message(event)->text, *colon = strchr(name, ':');
    return colon ? colon + 1 : name;
}

enum manner { AS_SCOPE, AS_RANGE, AS_SHARED_RANGE };

/* Returns the runtime's range, or 1 for a scope, or 0. */
static uint64_t begin(const struct nvtx_event *event, enum manner manner)
{
    int saved_errno = errno;
    struct payload_values values;
    uint64_t range = 0;
    decode(event, &values);
    if (is_recorded(event)) {
        uint32_t name = name_of(event, &values);
        if (manner == AS_SCOPE)
            gtrt_scope_begin(name, SCOPE_USER);
        range = manner == AS_SCOPE   ? 1
                : manner == AS_RANGE ? gtrt_range_begin(name, SCOPE_USER)
                                     : gtrt_shared_range_begin(name);
    }
    if (range)
        annotate(event, &values);
    if (event->domain->is_nccl && registered_message(event))
        nccl_observe(event->domain, nccl_function(event), &values, range);
    errno = saved_errno;
    return range;
}

/* The innermost that the domain has pushed, or NULL. */
static struct pushed *innermost_of(const struct domain *domain)
{
    for (uint32_t i = pushed.count; i--;)
        if (pushed.items[i].domain == domain)
            return &pushed.items[i];
    return NULL;
}

int nvtx_push(const struct nvtx_event *event)
{
    if (pushed.count == LIMIT_SCOPE_DEPTH) {
        pushed.excess++;
        gtrt_count("NVTX ranges nested too deep", 1);
        return -1;
    }
    const struct pushed *parent = innermost_of(event->domain);
    struct pushed *item = &pushed.items[pushed.count++];
    item->domain = event->domain;
    item->level = parent ? parent->level + 1 : 0;
    item->range = begin(event, *event->domain->name ? AS_RANGE : AS_SCOPE);
    item->generation = gtrt_generation();
    return item->level;
}

static void add_late_payloads(const struct nvtx_event *event, bool is_innermost_scope)
{
    int saved_errno = errno;
    struct payload_values values;
    decode(event, &values);
    if (is_innermost_scope)
        annotate(event, &values);
    if (event->domain->is_nccl)
        nccl_observe(event->domain, NULL, &values, false);
    errno = saved_errno;
}

int nvtx_pop(const struct nvtx_event *event)
{
    if (pushed.excess) {
        pushed.excess--;
        return -1;
    }
    struct pushed *item = innermost_of(event->domain);
    if (!item) {
        gtrt_count("NVTX pops with no push", 1);
        return -1;
    }
    const struct pushed *last = &pushed.items[--pushed.count];
    bool recorded = item->range && item->generation == gtrt_generation();
    if (event->payload_count)
        add_late_payloads(event, recorded && item == last);
    if (item->range && !*event->domain->name) /* scopes stay open through a fork */
        gtrt_scope_end();
    else if (recorded)
        gtrt_range_end(item->range);
    int level = item->level;
    for (; item < last; item++)
        item[0] = item[1];
    return level;
}

nvtxRangeId_t nvtx_start(const struct nvtx_event *event)
{
    uint64_t range = begin(event, AS_SHARED_RANGE);
    return range ? range : UNRECORDED_RANGE;
}

void nvtx_end(nvtxRangeId_t range)
{
    if (range && range != UNRECORDED_RANGE)
        gtrt_range_end(range);
}

void nvtx_mark(const struct nvtx_event *event)
{
    if (!is_recorded(event) || !gtrt_recording())
        return;
    int saved_errno = errno;
    struct payload_values values;
    decode(event, &values);
    uint32_t name = name_of(event, &values);
    int64_t now = gtrt_now();
    gtrt_emit(RECORD(mark, .name = name, .time = now));
    if (event->has_number)
        gtrt_emit(RECORD(plot, .name = name, .time = now, .value = event->number));
    errno = saved_errno;
}
