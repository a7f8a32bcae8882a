#include "analysis/counters/counted_work.h"

#include "analysis/counters/sharing.h"
#include "analysis/histogram.h"
#include "print/units.h"

#include <math.h>

enum {
    /* Samples reach a tape after their operations, so this many of a device's are kept for them. */
    MOST_SPANS = 1 << 19,
    MOST_OWNERS = 4096, /* on a device; later variants are all OTHERS */
    MOST_SHARINGS = 16, /* sets of counters on a device */
    /* The longest variants get a rate each, further ones a rate a name, and the rest none. */
    SINGLE_GROUPS = 500,
    MOST_GROUPS = 800,
    OTHERS = 0,
};

#define MEASURED_ERROR 0.05 /* twice the standard error, as a part of the value */
#define WEAK_ERROR 0.25
#define MOSTLY_ALONE 0.9
#define NOTED_UNOWNED_SHARE 0.05

struct span {
    int64_t start_ns, end_ns;
    uint32_t owner;
};

struct device_state {
    VECTOR(struct span) spans; /* by start, from `first_span` on */
    size_t first_span;
    VECTOR(struct counted_variant *) owners;
    struct map sharings; /* by the index of their names */
};

struct state {
    struct counted_work counted;
    struct timeline *timeline;
    struct map variants;
    VECTOR(struct device_state) devices;
};

static void open_state(void *state, struct analysis *analysis)
{
    ((struct state *)state)->timeline = analysis->timeline;
}

static struct device_state *device_state(struct state *state, const struct device *device)
{
    struct device_state *found = VECTOR_AT(&state->devices, device ? device->index : 0);
    if (!found->owners.count)
        VECTOR_PUSH(&found->owners, NULL);
    return found;
}

static uint64_t key_of(const struct work *work, const struct device *device)
{
    return (uint64_t)work->index << 32 | (device ? device->index : 0);
}

const struct counted_variant *counted_variant_find(const struct counted_work *counted,
                                                   const struct work *work,
                                                   const struct device *device)
{
    return map_get(&((const struct state *)counted)->variants, key_of(work, device));
}

static struct counted_variant *counted_variant_of(struct counted_work *counted,
                                                  const struct operation *operation)
{
    if (operation->flags & OPERATION_SHADOW)
        return NULL;
    struct state *state = CONTAINER_OF(counted, struct state, counted);
    const struct device *device = operation->queue->device;
    uint64_t key = key_of(operation->work, device);
    struct counted_variant *variant = map_get(&state->variants, key);
    if (variant)
        return variant;
    variant = NEW(struct counted_variant);
    *variant = (struct counted_variant){(uint32_t)counted->variants.count, operation->work, device,
                                        operation->queue->process};
    map_put(&state->variants, key, variant);
    VECTOR_PUSH(&counted->variants, variant);
    struct device_state *on_device = device_state(state, device);
    if (on_device->owners.count < MOST_OWNERS) {
        variant->owner = (uint32_t)on_device->owners.count;
        VECTOR_PUSH(&on_device->owners, variant);
    }
    return variant;
}

static void keep_span(struct device_state *device, struct span span)
{
    if (device->spans.count - device->first_span == MOST_SPANS)
        device->first_span++;
    if (device->first_span > device->spans.count / 2) {
        device->spans.count -= device->first_span;
        memmove(device->spans.items, device->spans.items + device->first_span,
                device->spans.count * sizeof span);
        device->first_span = 0;
    }
    VECTOR_PUSH(&device->spans, span);
}

static void add_operation(struct state *state, const struct operation *operation)
{
    struct counted_variant *variant = counted_variant_of(&state->counted, operation);
    if (!variant)
        return;
    double duration_ns = (double)operation_duration_ns(operation);
    variant->count++;
    variant->serialised += (operation->flags & OPERATION_SERIALISED) != 0;
    variant->total_ns = sum_bounded(variant->total_ns, operation_duration_ns(operation));
    for (const struct attribute *number = operation->attributes; number; number = number->next) {
        if (number->text || !isfinite(number->number))
            continue;
        double weight = fmax(duration_ns, 1);
        bool is_amount = counter_is_amount(number->key->text);
        figures_add(&variant->figures,
                    &(struct figure){number->key->text, is_amount,
                                     number->number * (is_amount ? 1 : weight), 0, 1, duration_ns,
                                     weight, .weights[CONFIDENCE_EXACT] = weight},
                    1);
        state->counted.has_counters = true;
    }
    if (operation_is_busy(operation) && duration_ns > 0)
        keep_span(device_state(state, variant->device),
                  (struct span){operation->start_ns, operation->end_ns, variant->owner});
}

/* Tells the sharing who ran, drops the spans that are over, and returns the time in which any ran.
 */
static int64_t overlap_spans(struct device_state *device, struct sharing *sharing, int64_t start_ns,
                             int64_t end_ns)
{
    struct span *spans = device->spans.items;
    int64_t busy_ns = 0, covered_ns = start_ns;
    size_t next = device->first_span;
    for (; next < device->spans.count && spans[next].start_ns < end_ns; next++) {
        int64_t from_ns = GREATER(spans[next].start_ns, start_ns);
        int64_t to_ns = LESSER(spans[next].end_ns, end_ns);
        if (to_ns <= from_ns)
            continue;
        sharing_add_time(sharing, spans[next].owner, to_ns - from_ns);
        busy_ns += GREATER(to_ns - GREATER(from_ns, covered_ns), 0);
        covered_ns = GREATER(covered_ns, to_ns);
    }
    size_t kept = next;
    while (next-- > device->first_span)
        if (spans[next].end_ns > end_ns)
            spans[--kept] = spans[next];
    device->first_span = kept;
    return GREATER(busy_ns, 1);
}

static void add_sample(struct state *state, const struct counter_sample_record *sample)
{
    if (!sample->duration_ns || sample->time < INT64_MIN + UINT32_MAX)
        return;
    struct device_state *device =
        device_state(state, timeline_device(state->timeline, sample->device));
    struct sharing *sharing = map_get(&device->sharings, sample->names);
    if (!sharing) {
        if (device->sharings.count == MOST_SHARINGS)
            return;
        map_put(&device->sharings, sample->names, sharing = NEW(struct sharing));
        sharing_open(sharing, timeline_name(state->timeline, sample->names));
    }
    state->counted.has_counters = true;
    sharing_add_sample(
        sharing, sample,
        overlap_spans(device, sharing, sample->time - sample->duration_ns, sample->time));
}

static void add(void *state, const struct event *event)
{
    if (event->kind == EVENT_OPERATION)
        add_operation(state, event->operation);
    else if (event->record->kind == RECORD_counter_sample)
        add_sample(state, RECORD_AS(counter_sample, event->record));
}

static int by_time(const void *a, const void *b)
{
    const struct counted_variant *first = *(struct counted_variant *const *)a;
    const struct counted_variant *second = *(struct counted_variant *const *)b;
    return first->total_ns != second->total_ns ? COMPARE(second->total_ns, first->total_ns)
                                               : COMPARE(first->index, second->index);
}

/* Returns the number of groups. */
static size_t choose_groups(const struct device_state *device, uint32_t *group_of)
{
    VECTOR(struct counted_variant *) longest = {0};
    VECTOR(uint32_t) group_of_name = {0};
    uint32_t count = OTHERS + 1;
    VECTOR_EACH (variant, &device->owners)
        if (*variant)
            VECTOR_PUSH(&longest, *variant);
    VECTOR_SORT(&longest, by_time);
    VECTOR_EACH (variant, &longest) {
        uint32_t *of_name = VECTOR_AT(&group_of_name, (*variant)->work->name->index);
        if (count > SINGLE_GROUPS && count < MOST_GROUPS && !*of_name)
            *of_name = count++;
        group_of[(*variant)->owner] = count <= SINGLE_GROUPS ? count++ : *of_name;
    }
    VECTOR_FREE(&longest);
    VECTOR_FREE(&group_of_name);
    return count;
}

static enum confidence judge(const struct shared_rates *rates, size_t counter, bool fills_samples)
{
    double scale = fmax(rates->values[counter], rates->usual[counter]);
    double error = 2 * rates->errors[counter];
    if (error > WEAK_ERROR * scale)
        return CONFIDENCE_WEAK;
    return fills_samples && error <= MEASURED_ERROR * scale ? CONFIDENCE_MEASURED
                                                            : CONFIDENCE_ESTIMATE;
}

/* The figures are for all of a variant's launches, also those that no sample saw. */
static void give_figures(struct counted_variant *variant, const struct sharing *sharing,
                         const struct shared_rates *rates, bool has_own_rate)
{
    double total_ns = (double)variant->total_ns, launches = (double)variant->count;
    double interval_ns = sharing->sampled_ns / (double)sharing->sample_count;
    bool fills_samples = has_own_rate && total_ns / launches >= MOSTLY_ALONE * interval_ns &&
                         rates->charged_ns >= MOSTLY_ALONE * rates->running_ns &&
                         rates->running_ns >= MOSTLY_ALONE * total_ns;
    for (size_t i = 0; i < sharing->names->count; i++) {
        int over = sharing->weight_of[i];
        double weight = total_ns * (over >= 0 ? rates->values[over] : 1);
        struct figure figure = {sharing->names->names[i],
                                sharing->is_amount[i],
                                rates->values[i] * weight,
                                rates->errors[i] * weight,
                                launches,
                                total_ns,
                                weight};
        figure.weights[judge(rates, i, fills_samples)] = weight;
        if (weight > 0 && isfinite(figure.total) && isfinite(figure.error))
            figures_add(&variant->figures, &figure, 1);
    }
}

static void share_out(const struct device_state *device, const struct sharing *sharing)
{
    uint32_t *group_of = memory_zeroed(device->owners.count, sizeof *group_of);
    struct shared_rates *rates = sharing_solve(sharing, group_of, choose_groups(device, group_of));
    for (size_t owner = OTHERS + 1; owner < sharing->owners.count; owner++)
        if (group_of[owner] != OTHERS && sharing->owners.items[owner].running_ns > 0)
            give_figures(device->owners.items[owner], sharing, &rates[group_of[owner]],
                         group_of[owner] <= SINGLE_GROUPS);
    free(rates);
    free(group_of);
}

static void finish(void *opaque)
{
    struct state *state = opaque;
    double sampled_ns = 0, samples = 0, total_bytes = 0, unowned_bytes = 0;
    VECTOR_EACH (device, &state->devices) {
        MAP_EACH (slot, &device->sharings) {
            const struct sharing *sharing = slot->value;
            share_out(device, sharing);
            sampled_ns += sharing->sampled_ns;
            samples += (double)sharing->sample_count;
            total_bytes += sharing->total_bytes;
            unowned_bytes += sharing->unowned_bytes;
        }
    }
    state->counted.interval_ns = samples > 0 ? sampled_ns / samples : 0;
    state->counted.unowned_share = total_bytes > 0 ? unowned_bytes / total_bytes : 0;
}

static void close_state(void *opaque)
{
    struct state *state = opaque;
    VECTOR_EACH (device, &state->devices) {
        MAP_EACH (slot, &device->sharings) {
            sharing_close(slot->value);
            free(slot->value);
        }
        map_free(&device->sharings);
        VECTOR_FREE(&device->spans);
        VECTOR_FREE(&device->owners);
    }
    VECTOR_EACH (variant, &state->counted.variants) {
        VECTOR_FREE(&(*variant)->figures.list);
        free(*variant);
    }
    VECTOR_FREE(&state->counted.variants);
    VECTOR_FREE(&state->devices);
    map_free(&state->variants);
}

const struct fold counted_work_fold = {
    .size = sizeof(struct state),
    .events = EVENT_BIT(EVENT_OPERATION) | EVENT_BIT(EVENT_MOMENT),
    .open = open_state,
    .add_event = add,
    .takes_parts = true,
    .finish = finish,
    .close = close_state,
};

void counted_work_add_notes(const struct counted_work *counted, const struct analysis *analysis,
                            struct table *table)
{
    if (!counted->has_counters)
        table_add_note(table, NOTE_INFO,
                       "No counters were recorded. Record with --counters, or if you did, see the "
                       "health view for why there are none.");
    if (counted->interval_ns <= 0)
        return;
    table_add_note(table, NOTE_INFO,
                   "Counters were sampled every %s. Figures of shorter kernels are estimates, "
                   "pooled over their repeats; --counters-exact reads each launch.",
                   duration_text((int64_t)counted->interval_ns).text);
    if (analysis->options.matched)
        table_add_note(table, NOTE_WARNING,
                       "Samples hold the work that --match leaves out too, so these figures may be "
                       "too high. Leave it out.");
    else if (counted->unowned_share > NOTED_UNOWNED_SHARE)
        table_add_note(table, NOTE_WARNING,
                       "%s of DRAM traffic fell where no recorded work ran, so another process or "
                       "unrecorded work used the GPU, and these figures may be too high.",
                       share_text(counted->unowned_share).text);
}
