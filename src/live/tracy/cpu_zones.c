#include "live/tracy/cpu_zones.h"

enum { MAX_WAITING_CALLS = 4096 };

/* Their last bytes differ, which tells their places apart. */
enum { COLOUR_LAUNCH = 0x3c8c5a, COLOUR_WAIT = 0xb0483c, COLOUR_CALL = 0x8c7a32 };

/* A thread, and where it is being written. */
struct pen {
    struct cpu_zones *zones;
    struct scene *scene;
    struct cpu_thread *thread;
    uint32_t number;
};

/* Zones must nest, so one that would reach back past its neighbour begins where that ends. */
static int64_t write_at(const struct pen *pen, int64_t time_ns)
{
    return pen->thread->written_ns = GREATER(pen->thread->written_ns, time_ns);
}

static void begin_zone(const struct pen *pen, int64_t time_ns, const struct name *name,
                       const struct stack *stack, uint32_t colour)
{
    struct wire_place place;
    bool named = scene_place(pen->scene, &pen->zones->places, name, stack, colour, &place);
    wire_zone_begin(pen->scene->wire, pen->number, write_at(pen, time_ns), &place);
    if (!named)
        wire_zone_name(pen->scene->wire, pen->number, name->text);
}

static void end_zone(const struct pen *pen, int64_t time_ns, const struct attribute *attributes)
{
    struct scene *scene = pen->scene;
    if (attributes && scene_takes_text(scene)) {
        scene->text.count = 0;
        for (const struct attribute *one = attributes; one; one = one->next) {
            buffer_printf(&scene->text, "%s%s: ", one == attributes ? "" : "\n", one->key->text);
            if (one->text)
                buffer_append_text(&scene->text, one->text->text);
            else
                buffer_printf(&scene->text, "%.15g", one->number);
        }
        wire_zone_text(scene->wire, pen->number, buffer_text(&scene->text));
    }
    wire_zone_end(scene->wire, pen->number, write_at(pen, time_ns));
}

static void begin_call(const struct pen *pen, const struct call *call)
{
    uint32_t colour = call->kind == CALL_LAUNCH ? COLOUR_LAUNCH
                      : call->kind == CALL_WAIT ? COLOUR_WAIT
                                                : COLOUR_CALL;
    begin_zone(pen, call->start_ns, call->name, call->stack, colour);
}

static void end_call(const struct pen *pen, const struct call *call)
{
    end_zone(pen, call->flags & CALL_OPEN ? pen->scene->now_ns : call->end_ns, call->attributes);
}

static int compare_calls(const void *left, const void *right)
{
    const struct call *a = *(const struct call *const *)left,
                      *b = *(const struct call *const *)right;
    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    return a->depth != b->depth ? COMPARE(a->depth, b->depth) : COMPARE(a->end_ns, b->end_ns);
}

static void write_waiting_calls(const struct pen *pen)
{
    const struct call *open[LIMIT_CALL_DEPTH];
    size_t depth = 0;
    VECTOR_SORT(&pen->thread->calls, compare_calls);
    VECTOR_EACH (call, &pen->thread->calls) {
        while (depth && (open[depth - 1]->depth >= (*call)->depth || depth == COUNT_OF(open)))
            end_call(pen, open[--depth]);
        begin_call(pen, open[depth++] = *call);
    }
    while (depth)
        end_call(pen, open[--depth]);
    VECTOR_EACH (call, &pen->thread->calls)
        timeline_release_call(pen->scene->timeline, *call);
    pen->thread->calls.count = 0;
}

static void add_call(const struct pen *pen, const struct call *call)
{
    if (call->depth <= 1 && !pen->thread->calls.count) {
        begin_call(pen, call);
        end_call(pen, call);
        return;
    }
    timeline_hold_call(pen->scene->timeline, call);
    VECTOR_PUSH(&pen->thread->calls, call);
    if (call->depth <= 1 || pen->thread->calls.count == MAX_WAITING_CALLS)
        write_waiting_calls(pen);
}

void cpu_zones_add(struct cpu_zones *zones, struct scene *scene, const struct event *event)
{
    uint32_t number = scene_thread(scene, event->thread);
    if (number == THREAD_OWN)
        return;
    zones->places.limit = MAX_CPU_PLACES;
    zones->places.fold = FOLD_CPU_NAMES;
    struct pen pen = {zones, scene, VECTOR_AT(&zones->threads, event->thread->index), number};
    if (event->kind == EVENT_CALL) {
        add_call(&pen, event->call);
        return;
    }
    if (pen.thread->calls.count)
        write_waiting_calls(&pen);
    if (event->kind == EVENT_SCOPE_BEGIN)
        begin_zone(&pen, event->scope->begin_ns, event->scope->name, NULL, 0);
    else
        end_zone(&pen, event->scope->end_ns, event->scope->attributes);
}

void cpu_zones_finish(struct cpu_zones *zones, struct scene *scene)
{
    VECTOR_EACH (thread, &zones->threads)
        if (thread->calls.count)
            write_waiting_calls(&(struct pen){zones, scene, thread,
                                              scene_thread(scene, thread->calls.items[0]->thread)});
}

void cpu_zones_free(struct cpu_zones *zones)
{
    VECTOR_EACH (thread, &zones->threads)
        VECTOR_FREE(&thread->calls);
    VECTOR_FREE(&zones->threads);
    map_free(&zones->places.seen);
}
