#include "live/tracy/gpu_zones.h"

#include "tracks/lane.h"
#include "tracks/titles.h"

#include <inttypes.h>

/* Their last bytes differ, which tells their places apart. */
enum { COLOUR_TRANSFER = 0x3c6eb4, COLOUR_ENCLOSING = 0x6e6e78 };

#define WRAP_GUESS_NS (INT64_C(1) << 30)

struct gpu_row {
    struct gpu_context *context;
    uint32_t thread;
    bool unsettled;
    struct lane lane;
};

struct gpu_context {
    uint8_t number;
    const struct queue *queue; /* NULL in the one that all further queues share */
    const struct name *queue_name;
    int64_t latest_ns;
    /* The viewer files counters under a zone's query. Zones with none all use query 0. */
    uint16_t queries_used;
    struct map note_names; /* by name index */
    struct map rows;       /* by thread */
};

/* ---- Contexts ---- */

static enum wire_gpu_type type_of(enum api api)
{
    switch (api) {
    case API_CUDA:
        return GPU_CUDA;
    case API_OPENCL:
        return GPU_OPENCL;
    case API_VULKAN:
        return GPU_VULKAN;
    case API_HSA:
    case API_HIP:
        return GPU_ROCM;
    default:
        return GPU_CUSTOM;
    }
}

static void name_context(struct scene *scene, struct gpu_context *context)
{
    const struct queue *queue = context->queue;
    struct buffer *text = &scene->text;
    text->count = 0;
    scene_append_process(text, queue->process);
    buffer_printf(text, "%s %" PRIu32 ", ",
                  queue->device->name->length ? queue->device->name->text : "GPU",
                  queue->device->ordinal);
    title_append_queue(text, queue);
    wire_gpu_context_name(scene->wire, context->number, buffer_text(text));
}

static struct gpu_context *add_context(struct gpu_zones *zones, struct scene *scene,
                                       const struct queue *queue)
{
    bool shared = zones->contexts.count >= MAX_CONTEXTS - 1;
    if (shared)
        scene_fold(scene, FOLD_QUEUES);
    if (zones->contexts.count == MAX_CONTEXTS)
        return zones->contexts.items[MAX_CONTEXTS - 1];

    struct gpu_context *context = NEW(struct gpu_context);
    context->number = zones->contexts.count;
    VECTOR_PUSH(&zones->contexts, context);
    wire_gpu_context(scene->wire, context->number, shared ? GPU_CUSTOM : type_of(queue->api));
    if (shared) {
        wire_gpu_context_name(scene->wire, context->number, "(more queues)");
    } else {
        context->queue = queue;
        name_context(scene, context);
    }
    return context;
}

static struct gpu_context *context_of(struct gpu_zones *zones, struct scene *scene,
                                      const struct queue *queue)
{
    struct gpu_context **slot = VECTOR_AT(&zones->by_queue, queue->index);
    if (!*slot)
        *slot = add_context(zones, scene, queue);
    const struct name *name = property_find(queue->properties, "name");
    if ((*slot)->queue && name != (*slot)->queue_name) {
        (*slot)->queue_name = name;
        name_context(scene, *slot);
    }
    return *slot;
}

/* ---- Lanes ---- */

static struct gpu_row *row_of(struct gpu_context *context, uint32_t thread)
{
    struct gpu_row *row = map_get(&context->rows, thread);
    if (!row) {
        row = NEW(struct gpu_row);
        *row = (struct gpu_row){context, thread};
        map_put(&context->rows, thread, row);
    }
    return row;
}

static struct wire_gpu_edge edge_at(struct scene *scene, struct gpu_row *row, int64_t cpu_ns,
                                    int64_t gpu_ns)
{
    struct gpu_context *context = row->context;
    if (gpu_ns < context->latest_ns - WRAP_GUESS_NS)
        wire_gpu_rewind(scene->wire, context->number);
    context->latest_ns = gpu_ns;
    return (struct wire_gpu_edge){context->number, 0, row->thread, cpu_ns, gpu_ns};
}

static void end_zone(struct scene *scene, struct gpu_row *row)
{
    struct lane_slice zone = lane_close(&row->lane);
    struct wire_gpu_edge edge = edge_at(scene, row, zone.launch_end_ns, zone.end_ns);
    wire_gpu_zone_end(scene->wire, &edge);
}

static bool make_room(struct scene *scene, struct gpu_row *row, const struct lane_slice *zone)
{
    size_t depth;
    if (!lane_fits(&row->lane, zone, &depth))
        return false;
    while (row->lane.open.count > depth)
        end_zone(scene, row);
    return true;
}

/* The viewer asks for a thread's name only once something has happened on it. */
static struct gpu_row *spare_row(struct gpu_zones *zones, struct scene *scene,
                                 struct gpu_context *context, size_t position)
{
    for (; zones->lanes_named <= position; zones->lanes_named++)
        wire_message(
            scene->wire, THREAD_FIRST_LANE + zones->lanes_named, scene->now_ns, false,
            "This lane of a queue holds operations that overlap others, or have no launch.");
    return row_of(context, THREAD_FIRST_LANE + position);
}

/* NULL if it fits nowhere. */
static struct gpu_row *choose_row(struct gpu_zones *zones, struct scene *scene,
                                  struct gpu_context *context, const struct call *launch,
                                  const struct lane_slice *zone)
{
    uint32_t thread = scene_thread(scene, launch ? launch->thread : NULL);
    struct gpu_row *row = thread == THREAD_OWN ? NULL : row_of(context, thread);
    if (row && make_room(scene, row, zone))
        return row;
    for (size_t position = 0; position < MAX_LANES - 1; position++)
        if (make_room(scene, row = spare_row(zones, scene, context, position), zone))
            return row;
    return NULL;
}

/* The last lane shows when any of the operations that fit nowhere were running. */
static void merge(struct gpu_zones *zones, struct scene *scene, struct gpu_context *context,
                  struct lane_slice zone)
{
    struct gpu_row *row = spare_row(zones, scene, context, MAX_LANES - 1);
    if (row->lane.used)
        zone.start_ns = GREATER(zone.start_ns, row->lane.last_edge_ns);
    zone.launch_end_ns = zone.start_ns;
    scene_fold(scene, FOLD_LANES);
    if (zone.end_ns <= zone.start_ns)
        return;
    struct wire_gpu_edge edge = edge_at(scene, row, zone.start_ns, zone.start_ns);
    wire_gpu_zone_begin(scene->wire, &edge, &(struct wire_place){"(more operations)", ""});
    lane_open(&row->lane, &zone);
    end_zone(scene, row);
}

/* ---- Counters ---- */

static bool has_counters(const struct operation *operation)
{
    const struct attribute *attribute = operation->attributes;
    while (attribute && attribute->text)
        attribute = attribute->next;
    return attribute;
}

static uint16_t take_query(struct scene *scene, struct gpu_context *context)
{
    if (context->queries_used < UINT16_MAX)
        return ++context->queries_used;
    scene_fold(scene, FOLD_NOTES);
    return 0;
}

static void plot_counter(struct scene *scene, const struct operation *operation,
                         const struct attribute *counter)
{
    const struct queue *queue = operation->queue;
    scene->text.count = 0;
    scene_append_process(&scene->text, queue->process);
    buffer_printf(&scene->text, "%s (GPU %" PRIu32 ")", counter->key->text, queue->device->ordinal);
    bool is_new;
    uint64_t label = scene_label(scene, buffer_text(&scene->text), &is_new);
    if (is_new)
        wire_plot_style(scene->wire, label, PLOT_NUMBER, true);
    if (label)
        wire_plot(scene->wire, label, operation->start_ns, counter->number);
}

static void write_counters(struct scene *scene, struct gpu_context *context,
                           const struct wire_gpu_edge *edge, const struct operation *operation)
{
    for (const struct attribute *counter = operation->attributes; counter;
         counter = counter->next) {
        if (counter->text)
            continue;
        plot_counter(scene, operation, counter);
        if (!edge->query)
            continue;
        if (!map_get(&context->note_names, counter->key->index)) {
            map_put(&context->note_names, counter->key->index, context);
            wire_gpu_note_name(scene->wire, context->number, counter->key->index,
                               counter->key->text);
        }
        wire_gpu_note(scene->wire, edge, counter->key->index, counter->number);
    }
}

/* ---- Operations ---- */

static void name_zone(struct gpu_zones *zones, struct scene *scene,
                      const struct operation *operation, struct wire_place *place)
{
    enum operation_kind kind = operation->work->kind;
    bool transfers = kind == OPERATION_COPY || kind == OPERATION_FILL || kind == OPERATION_MAP;
    uint32_t colour = operation->flags & OPERATION_ENCLOSES ? COLOUR_ENCLOSING
                      : transfers                           ? COLOUR_TRANSFER
                                                            : 0;
    zones->places.limit = MAX_GPU_PLACES;
    zones->places.fold = FOLD_GPU_NAMES;
    const struct name *name = operation->work->name;
    /* One with no name is called by its kind, and counted under an index that no name has. */
    struct name kind_name = {LIMIT_DEFINITIONS + 1 + LESSER(kind, OPERATION_KIND_COUNT), 1,
                             operation_kind_name(kind)};
    scene_place(scene, &zones->places, name->length ? name : &kind_name, operation->stack, colour,
                place);
}

void gpu_zones_add(struct gpu_zones *zones, struct scene *scene, const struct operation *operation)
{
    if (operation->flags & OPERATION_INVALID) {
        scene_fold(scene, FOLD_INVALID);
        return;
    }
    struct gpu_context *context = context_of(zones, scene, operation->queue);
    const struct call *launch = operation->launch;
    int64_t launch_ns = launch ? launch->start_ns : operation->start_ns;
    struct lane_slice zone = lane_slice_of(operation);
    zone.launch_end_ns = launch ? GREATER(launch->end_ns, launch_ns) : launch_ns;
    struct gpu_row *row = choose_row(zones, scene, context, launch, &zone);
    if (!row) {
        merge(zones, scene, context, zone);
        return;
    }
    struct wire_place place;
    name_zone(zones, scene, operation, &place);
    struct wire_gpu_edge edge = edge_at(scene, row, launch_ns, operation->start_ns);
    if (has_counters(operation))
        edge.query = take_query(scene, context);
    wire_gpu_zone_begin(scene->wire, &edge, &place);
    write_counters(scene, context, &edge, operation);

    lane_open(&row->lane, &zone);
    if (!(operation->flags & OPERATION_ENCLOSES)) {
        end_zone(scene, row);
        return;
    }
    if (!row->unsettled)
        VECTOR_PUSH(&zones->unsettled, row);
    row->unsettled = true;
}

void gpu_zones_settle(struct gpu_zones *zones, struct scene *scene, int64_t time_ns)
{
    size_t kept = 0;
    VECTOR_EACH (each, &zones->unsettled) {
        struct gpu_row *row = *each;
        const struct lane *lane = &row->lane;
        while (lane->open.count && lane->open.items[lane->open.count - 1].end_ns <= time_ns)
            end_zone(scene, row);
        row->unsettled = lane->open.count;
        if (row->unsettled)
            zones->unsettled.items[kept++] = row;
    }
    zones->unsettled.count = kept;
}

void gpu_zones_free(struct gpu_zones *zones)
{
    VECTOR_EACH (context, &zones->contexts) {
        MAP_EACH (slot, &(*context)->rows) {
            VECTOR_FREE(&((struct gpu_row *)slot->value)->lane.open);
            free(slot->value);
        }
        map_free(&(*context)->rows);
        map_free(&(*context)->note_names);
        free(*context);
    }
    VECTOR_FREE(&zones->contexts);
    VECTOR_FREE(&zones->by_queue);
    VECTOR_FREE(&zones->unsettled);
    map_free(&zones->places.seen);
}
