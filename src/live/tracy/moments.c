#include "live/tracy/moments.h"

#include <inttypes.h>
#include <string.h>

static const char *text_of(const struct scene *scene, uint32_t name)
{
    return timeline_name(scene->timeline, name)->text;
}

static struct buffer *begin_text(struct scene *scene, const struct event *event)
{
    scene->text.count = 0;
    scene_append_process(&scene->text, event->process);
    return &scene->text;
}

static void append_device(struct scene *scene, uint32_t index)
{
    const struct device *device = timeline_device(scene->timeline, index);
    if (device)
        buffer_printf(&scene->text, " (GPU %" PRIu32 ")", device->ordinal);
}

void moments_plot(void *context, const struct curve_point *point)
{
    struct scene *scene = context;
    const char *unit = point->unit;
    enum wire_plot_format format = strcmp(unit, "%") == 0 ? PLOT_PERCENTAGE
                                   : strcmp(unit, "bytes") == 0 || strcmp(unit, "B") == 0
                                       ? PLOT_MEMORY
                                       : PLOT_NUMBER;
    scene->text.count = 0;
    scene_append_process(&scene->text, point->process);
    buffer_append_text(&scene->text, point->name);
    if (*unit && format == PLOT_NUMBER)
        buffer_printf(&scene->text, ", %s", unit);
    append_device(scene, point->device ? point->device->index : 0);
    bool is_new;
    uint64_t label = scene_label(scene, buffer_text(&scene->text), &is_new);
    if (is_new)
        wire_plot_style(scene->wire, label, format, false);
    if (label)
        wire_plot(scene->wire, label, point->time_ns, point->value);
}

static void add_frame(struct moments *moments, struct scene *scene, const struct event *event)
{
    const char *name = text_of(scene, RECORD_AS(present, event->record)->name);
    buffer_printf(begin_text(scene, event), "%s%sframes", name, *name ? " " : "");
    uint64_t label = scene_label(scene, buffer_text(&scene->text), NULL);
    if (!label)
        return;
    if (!moments->main_frames)
        moments->main_frames = label;
    wire_frame_mark(scene->wire, label == moments->main_frames ? 0 : label, scene->now_ns);
}

/* Two processes may share a pool's name, and must not share an address in it. */
static uint64_t shown_address(const struct allocation *allocation)
{
    const struct process *process = allocation->process;
    return allocation->address ^ (uint64_t)(process ? process->index - 1 : 0) << 48;
}

/* The viewer stops at a free of what it does not know, and at an address allocated twice. */
void moments_show_free(void *context, const struct allocation *allocation, int64_t time_ns)
{
    (void)time_ns;
    struct moments *moments = context;
    struct scene *scene = moments->curves.context;
    uint64_t label = (uintptr_t)allocation->holder;
    if (label)
        wire_free(scene->wire, label, moments->thread, scene->now_ns, shown_address(allocation));
}

static void add_memory(struct moments *moments, struct scene *scene, const struct event *event)
{
    const struct memory_record *record = RECORD_AS(memory, event->record);
    moments->thread = scene_thread(scene, event->thread);
    if (record->action == MEMORY_FAILED && scene_takes_text(scene)) {
        buffer_printf(begin_text(scene, event), "An allocation of %" PRIu64 " bytes failed.",
                      record->bytes);
        wire_message(scene->wire, moments->thread, scene->now_ns, true, buffer_text(&scene->text));
    }
    struct allocation *allocation = allocations_take(&moments->allocations, scene->timeline, event);
    if (!allocation)
        return;
    buffer_printf(begin_text(scene, event), "%s memory", memory_kind_name(record->kind));
    append_device(scene, record->device);
    uint64_t label = scene_label(scene, buffer_text(&scene->text), NULL);
    allocation->holder = (void *)(uintptr_t)label;
    if (label)
        wire_allocate(scene->wire, label, moments->thread, scene->now_ns, shown_address(allocation),
                      record->bytes);
}

void moments_add(struct moments *moments, struct scene *scene, const struct event *event)
{
    const struct record *record = event->record;
    curves_take_moment(&moments->curves, scene->timeline, event);
    if (record->kind == RECORD_present) {
        add_frame(moments, scene, event);
    } else if (record->kind == RECORD_memory) {
        add_memory(moments, scene, event);
    } else if (record->kind == RECORD_mark) {
        wire_message(scene->wire, scene_thread(scene, event->thread), scene->now_ns, false,
                     text_of(scene, RECORD_AS(mark, record)->name));
    } else if (record->kind == RECORD_gap) {
        const struct gap_record *gap = RECORD_AS(gap, record);
        scene_say(scene, true, "A gap in the recording %s: %s", gap->closes ? "ends" : "begins",
                  text_of(scene, gap->reason));
    }
}

void moments_free(struct moments *moments)
{
    curves_free(&moments->curves);
    allocations_free(&moments->allocations);
}
