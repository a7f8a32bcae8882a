#include "analysis/waste.h"

#include "analysis/busy.h"
#include "analysis/gaps.h"
#include "analysis/own_code.h"

#include <string.h>

/* A longer gap is the host's own work, not the cost of launching. */
#define LAUNCH_GAP_NS (500 * MICROSECOND_NS)

/* A framework may take this long over one operator's launch, or between two. */
#define FRAMEWORK_GAP_NS (3 * MILLISECOND_NS)

/* Below this, a copy costs the same whatever its size or its kind of memory. */
enum { TINY_COPY_BYTES = 32 << 10 };
/* One pause among so many launches of a line is the system's doing, not the program's. */
enum { RARE_PAUSE_LAUNCHES = 20 };

struct place {
    const struct frame *frame;
    const struct scope_path *path;
};

struct device_state {
    /* The latest operation, if it was a wasteful copy: a wait after it may be part of it. */
    enum fault copy_fault;
    bool copied, copy_reads;
    struct place copy_place;
    struct amounts unsettled; /* a tiny read, until we know whether the host waited for it */
    int64_t swept_ns, computing_until_ns, communicating_until_ns;
    struct place communication_place;
};

struct waste_finder {
    struct waste waste;
    const struct gap *gap; /* before the operation at hand */
    const struct steady_state *steady_state;
    struct phases phases;
    struct own_code *own_code;
    struct map by_key;
    struct arena arena;
    VECTOR(struct device_state) devices;
    VECTOR(int8_t) communicates_by_name; /* 0 until known, and then 1 or -1 */
    struct phased_sum all;
    struct amounts all_steady;
    int64_t all_ns;
};

static uint64_t key_of(enum fault fault, const struct frame *frame, const struct scope_path *path)
{
    return (uint64_t)(frame ? 0 : scope_path_index(path)) << 32 | (frame ? frame->index : 0) << 4 |
           fault;
}

static const struct scope_path *common_path(const struct scope_path *a, const struct scope_path *b)
{
    a = scope_path_current(a);
    b = scope_path_current(b);
    while (a != b && a && b)
        if (a->index > b->index)
            a = a->parent;
        else
            b = b->parent;
    return a == b ? a : NULL;
}

static struct waste_place *charge(struct waste_finder *finder, enum fault fault, struct place place,
                                  struct amounts amounts)
{
    uint64_t key = key_of(fault, place.frame, place.path);
    struct waste_place *charged = map_get(&finder->by_key, key);
    if (UNLIKELY(!charged)) {
        charged = ARENA_NEW(&finder->arena, struct waste_place);
        *charged = (struct waste_place){fault, place.frame};
        map_put(&finder->by_key, key, charged);
        VECTOR_PUSH(&finder->waste.places, charged);
    }
    bool is_first_that_counts =
        !charged->steady.count && (!charged->phased.repeated.count ||
                                   charged->phased.stretch < finder->phases.steady_stretch);
    if (is_first_that_counts)
        charged->path = place.path;
    else if (charged->path != place.path)
        charged->path = common_path(charged->path, place.path);
    phased_add(&finder->phases, &charged->phased, amounts);
    return charged;
}

static void charge_gap(struct waste_finder *finder, enum fault fault, struct place place,
                       struct amounts amounts)
{
    struct waste_place *charged = charge(finder, fault, place, amounts);
    charged->loads_data |= finder->gap->loads_data;
    if (finder->gap->sampled_frame) {
        charged->sampled_frame = finder->gap->sampled_frame;
        charged->sampled_count++;
    }
}

static struct place place_of(struct waste_finder *finder, const struct operation *operation)
{
    return (struct place){own_code_frame(finder->own_code, operation->stack),
                          scope_path_of(operation->scope)};
}

static bool is_host_memory(enum memory_kind kind)
{
    return kind == MEMORY_HOST || kind == MEMORY_PAGEABLE || kind == MEMORY_PINNED;
}

static bool communicates(struct waste_finder *finder, const struct name *name)
{
    int8_t *known = VECTOR_AT(&finder->communicates_by_name, name->index);
    if (UNLIKELY(!*known))
        *known = strstr(name->text, "nccl") || strstr(name->text, "rccl") ? 1 : -1;
    return *known > 0;
}

/* Charges the time since the last operation began in which the device only communicated. */
static void sweep_communication(struct waste_finder *finder, struct device_state *device,
                                int64_t until_ns)
{
    int64_t from_ns = GREATER(device->swept_ns, device->computing_until_ns);
    int64_t to_ns = LESSER(until_ns, device->communicating_until_ns);
    if (to_ns > from_ns)
        charge(finder, FAULT_COMMUNICATION, device->communication_place,
               (struct amounts){to_ns - from_ns});
    device->swept_ns = GREATER(device->swept_ns, until_ns);
}

static void add_communication(struct waste_finder *finder, struct device_state *device,
                              const struct operation *operation)
{
    sweep_communication(finder, device, operation->start_ns);
    if (operation->work->kind != OPERATION_KERNEL)
        return;
    if (!communicates(finder, operation->work->name)) {
        device->computing_until_ns = GREATER(device->computing_until_ns, operation->end_ns);
        return;
    }
    charge(finder, FAULT_COMMUNICATION, place_of(finder, operation), (struct amounts){.count = 1});
    if (operation->end_ns > device->communicating_until_ns) {
        device->communicating_until_ns = operation->end_ns;
        device->communication_place = place_of(finder, operation);
    }
}

/* Whether the gap is part of what it costs to launch the operation after it. */
static bool is_launch_cost(const struct gap *gap, const struct operation *operation)
{
    if (gap->cause == IDLE_LAUNCH_LATENCY && operation->work->kind == OPERATION_COPY)
        return true; /* the driver was staging the bytes */
    if (gap->cause == IDLE_NO_LAUNCH && !gap->frame && gap->path && gap->path->kind != SCOPE_USER)
        return gap->ns < FRAMEWORK_GAP_NS;
    return (gap->cause == IDLE_LAUNCH_LATENCY || gap->cause == IDLE_NO_LAUNCH) &&
           gap->ns < LAUNCH_GAP_NS;
}

static void add_gap(struct waste_finder *finder, struct device_state *device,
                    const struct operation *operation)
{
    static const enum fault faults[IDLE_CALL_CAUSES] = {
        [IDLE_HOST_WAIT] = FAULT_WAIT,
        [IDLE_COMPILATION] = FAULT_COMPILATION,
        [IDLE_ALLOCATION] = FAULT_ALLOCATION,
        [IDLE_GARBAGE_COLLECTION] = FAULT_GARBAGE_COLLECTION,
        [IDLE_COMMUNICATION] = FAULT_COMMUNICATION,
        [IDLE_DISPLAY] = FAULT_COUNT,
    };
    const struct gap *gap = finder->gap;
    struct place place = {gap->frame, gap->path};
    struct amounts amounts = {gap->ns, 1, gap->tracing_ns};
    bool awaits_copy = gap->cause == IDLE_HOST_WAIT && device->copied &&
                       device->copy_place.frame == gap->frame &&
                       (gap->frame || device->copy_place.path == gap->path);
    if (awaits_copy && device->copy_reads && device->copy_fault == FAULT_TINY_COPIES) {
        amounts.ns += device->unsettled.ns;
        amounts.tracing_ns += device->unsettled.tracing_ns;
        device->unsettled.count = 0;
        charge_gap(finder, FAULT_WAIT, place, amounts);
    } else if (awaits_copy) {
        amounts.count = 0;
        charge(finder, device->copy_fault, device->copy_place, amounts);
    } else if (gap->cause < IDLE_CALL_CAUSES && faults[gap->cause] != FAULT_COUNT) {
        charge_gap(finder, faults[gap->cause], place, amounts);
    } else if (gap->cause == IDLE_NO_LAUNCH && !is_launch_cost(gap, operation)) {
        amounts.extra = 2 * gap->running_ns - gap->sampled_ns;
        charge_gap(finder, FAULT_STARVED, place, amounts);
    } else if (is_launch_cost(gap, operation) && operation->work->kind == OPERATION_KERNEL &&
               !(operation->flags & OPERATION_REPLAYED) && !operation->parent) {
        amounts.extra = operation_duration_ns(operation);
        charge(finder, FAULT_LAUNCH_BOUND, place, amounts);
    }
}

static APART void add_copy(struct waste_finder *finder, struct device_state *device,
                           const struct operation *operation, int64_t alone_ns)
{
    const struct work *work = operation->work;
    const struct gap *gap = finder->gap;
    bool tiny = operation->bytes && operation->bytes <= TINY_COPY_BYTES;
    if (operation->flags & OPERATION_REPLAYED || operation->parent ||
        !(tiny || work->source == MEMORY_PAGEABLE || work->destination == MEMORY_PAGEABLE))
        return;
    struct amounts amounts = {alone_ns, 1, 0, (int64_t)LESSER(operation->bytes, INT64_MAX)};
    if (gap->ns && is_launch_cost(gap, operation))
        amounts_add(&amounts, (struct amounts){gap->ns, 0, gap->tracing_ns});
    device->copied = true;
    device->copy_fault = tiny ? FAULT_TINY_COPIES : FAULT_PAGEABLE;
    device->copy_reads = is_host_memory(work->destination);
    device->copy_place = place_of(finder, operation);
    if (tiny && device->copy_reads)
        device->unsettled = amounts;
    else
        charge(finder, device->copy_fault, device->copy_place, amounts);
}

static void add_operation(struct waste_finder *finder, const struct operation *operation,
                          int64_t added_ns)
{
    const struct gap *gap = finder->gap;
    struct device_state *device = VECTOR_AT(&finder->devices, operation->queue->device->index);
    if (gap->ns)
        add_gap(finder, device, operation);
    if (device->unsettled.count)
        charge(finder, FAULT_TINY_COPIES, device->copy_place, device->unsettled);
    device->unsettled.count = 0;
    device->copied = false;
    if (operation->work->kind == OPERATION_COPY)
        add_copy(finder, device, operation, added_ns);
    add_communication(finder, device, operation);

    struct amounts amounts = {added_ns + gap->ns, 1, gap->tracing_ns};
    if (gap->cause == IDLE_NO_REQUESTS || gap->cause == IDLE_NOT_RECORDED)
        amounts.ns -= gap->ns;
    if (gap->cause == IDLE_NO_REQUESTS)
        finder->waste.no_requests_ns = sum_bounded(finder->waste.no_requests_ns, gap->ns);
    finder->all_ns = sum_bounded(finder->all_ns, amounts.ns);
    phased_add(&finder->phases, &finder->all, amounts);
}

static HOT_LOOP void add_waste(void *state, const struct annotated_batch *annotated)
{
    struct waste_finder *finder = state;
    const struct batch *batch = annotated->batch;
    for (size_t i = 0, count = batch->operation_count; i < count; i++) {
        if (!operation_is_busy(batch_operation(batch, i)))
            continue;
        phases_follow(&finder->phases, annotated->traits[i]);
        finder->gap = &annotated->gaps[i];
        add_operation(finder, batch->operations[i], annotated->busy[i].added_ns);
    }
}

static void end_part(void *state)
{
    struct waste_finder *finder = state;
    VECTOR_EACH (device, &finder->devices)
        sweep_communication(finder, device, INT64_MAX);
    VECTOR_EACH (place, &finder->waste.places)
        phased_settle(&finder->phases, &(*place)->phased, &(*place)->steady);
    phased_settle(&finder->phases, &finder->all, &finder->all_steady);
    finder->phases = (struct phases){0};
}

/* A Python line that makes many launches is not starving the device during its longer pauses: it
 * is in the framework, and samples would have found it anywhere else. */
static void settle_starving(struct waste_finder *finder, struct waste_place *place)
{
    struct waste_place *launching =
        map_get(&finder->by_key, key_of(FAULT_LAUNCH_BOUND, place->frame, NULL));
    struct amounts *steady = &place->steady;
    if (!place->frame || place->frame->language != LANGUAGE_PYTHON || place->loads_data ||
        !launching || launching->steady.count < steady->count)
        return;
    if (steady->ns < steady->count * FRAMEWORK_GAP_NS ||
        steady->count * RARE_PAUSE_LAUNCHES < launching->steady.count) {
        steady->extra =
            launching->steady.extra / GREATER(launching->steady.count, 1) * steady->count;
        amounts_add(&launching->steady, *steady);
        *steady = (struct amounts){0};
    }
}

static void finish(void *state)
{
    struct waste_finder *finder = state;
    struct waste *waste = &finder->waste;
    size_t kept = 0;
    map_free(&finder->by_key);
    VECTOR_EACH (each, &waste->places) {
        struct waste_place *place = *each;
        uint64_t key = key_of(place->fault, place->frame, scope_path_current(place->path));
        struct waste_place *first = map_get(&finder->by_key, key);
        if (first)
            amounts_add(&first->steady, place->steady);
        else
            map_put(&finder->by_key, key, waste->places.items[kept++] = place);
    }
    waste->places.count = kept;
    VECTOR_EACH (place, &waste->places)
        if ((*place)->fault == FAULT_STARVED)
            settle_starving(finder, *place);
    struct amounts steady = finder->all_steady;
    waste->steady_ns = steady.ns - steady.tracing_ns;
    waste->tracing_ns = steady.tracing_ns;
    waste->startup_ns = finder->all_ns - steady.ns;
    waste->steady_from_ns = finder->steady_state->from_ns;
}

static void open_finder(void *state, struct analysis *analysis)
{
    struct waste_finder *finder = state;
    analysis_require(analysis, &gaps_fold);
    finder->steady_state = analysis_require(analysis, &phases_fold);
    finder->own_code = analysis_require(analysis, &own_code_fold);
    analysis_require(analysis, &scope_paths_fold);
}

static void close_finder(void *state)
{
    struct waste_finder *finder = state;
    VECTOR_FREE(&finder->waste.places);
    VECTOR_FREE(&finder->devices);
    VECTOR_FREE(&finder->communicates_by_name);
    map_free(&finder->by_key);
    arena_free(&finder->arena);
}

const struct fold waste_fold = {
    .size = sizeof(struct waste_finder),
    .open = open_finder,
    .add = add_waste,
    .takes_parts = true,
    .end_part = end_part,
    .finish = finish,
    .close = close_finder,
};
