#include "export/page/sketch.h"

#include "export/page/activity.h"

#include <inttypes.h>

enum {
    STRETCH_SLICES = 60000,
    LONGEST_SLICES = 8000,
    MOST_TRACKS = 300,
    MOST_COUNTERS = 12,
    MOST_DETAIL_BYTES = 600,
    MOST_STACKS = 8000,
};

struct kept_track {
    uint32_t id, group_id;
    enum track_kind kind;
    char *name;
    struct series *series; /* NULL for a group */
    int64_t busy_until_ns;
};

struct kept_slice {
    uint32_t track_id;
    const char *category;
    const struct dictionary_entry *name;
    int64_t start_ns, duration_ns;
    uint64_t launch_id;
    const struct stack *stack;
    struct buffer details; /* lines of "key: value" */
};

struct sketch {
    struct canvas canvas;
    const struct timeline *timeline;
    struct activity activity;
    struct map tracks_by_id;
    VECTOR(struct kept_track *) tracks;
    size_t counter_count;
    uint64_t tracks_left_out;
    struct dictionary names;

    /* The stretch is a ring of the latest slices, until it is full and half has been read. */
    VECTOR(struct kept_slice) stretch, longest;
    uint64_t stretch_count, slice_count;
    bool stretch_is_chosen;
    int64_t stretch_from_ns, stretch_to_ns, least_long_ns, first_ns, last_ns;
};

static struct sketch *sketch_of(struct canvas *canvas)
{
    return CONTAINER_OF(canvas, struct sketch, canvas);
}

static void describe(struct canvas *canvas, const struct track *track)
{
    struct sketch *sketch = sketch_of(canvas);
    struct kept_track *kept = map_get(&sketch->tracks_by_id, track->id);
    bool is_counter = track->kind == TRACK_COUNTER;
    if (!kept && (sketch->tracks.count == MOST_TRACKS ||
                  (is_counter && sketch->counter_count++ >= MOST_COUNTERS))) {
        sketch->tracks_left_out++;
        return;
    }
    if (!kept) {
        kept = NEW(struct kept_track);
        *kept = (struct kept_track){track->id, track->group->id, track->kind};
        if (track->kind != TRACK_GROUP)
            kept->series = activity_add_series(&sketch->activity, is_counter);
        map_put(&sketch->tracks_by_id, track->id, kept);
        VECTOR_PUSH(&sketch->tracks, kept);
    }
    free(kept->name);
    kept->name = text_copy(track->name);
}

static void append_details(struct buffer *details, const struct slice *slice)
{
    details->count = 0;
    for (size_t i = 0; i < slice->argument_count && details->count < MOST_DETAIL_BYTES; i++) {
        const struct argument *argument = &slice->arguments[i];
        if (strcmp(argument->key, "id") == 0 || strcmp(argument->key, "launch_id") == 0 ||
            strcmp(argument->key, "stack") == 0)
            continue;
        buffer_append(details, argument->key, strnlen(argument->key, MOST_DETAIL_BYTES));
        buffer_append_text(details, ": ");
        if (argument->type == ARGUMENT_TEXT)
            buffer_append(details, argument->text.bytes,
                          LESSER(argument->text.size, (size_t)MOST_DETAIL_BYTES));
        else if (argument->type == ARGUMENT_INTEGER)
            buffer_printf(details, "%" PRId64, argument->integer);
        else
            buffer_printf(details, "%g", argument->real);
        buffer_append_text(details, "\n");
    }
}

/* Reuses the memory of what was there. */
static void keep(struct sketch *sketch, struct kept_slice *kept, const struct slice *slice,
                 int64_t duration_ns)
{
    *kept =
        (struct kept_slice){slice->track->id,
                            slice->category,
                            dictionary_enter(&sketch->names, slice->name.bytes, slice->name.size),
                            slice->start_ns,
                            duration_ns,
                            slice->launch_id,
                            slice->stack,
                            kept->details};
    append_details(&kept->details, slice);
}

static int compare_longest_first(const void *first, const void *second)
{
    const struct kept_slice *a = first, *b = second;
    return a->duration_ns != b->duration_ns ? COMPARE(b->duration_ns, a->duration_ns)
                                            : COMPARE(a->start_ns, b->start_ns);
}

static void keep_only_longest(struct sketch *sketch)
{
    if (sketch->longest.count <= LONGEST_SLICES)
        return;
    VECTOR_SORT(&sketch->longest, compare_longest_first);
    sketch->least_long_ns = sketch->longest.items[LONGEST_SLICES].duration_ns + 1;
    while (sketch->longest.count &&
           sketch->longest.items[sketch->longest.count - 1].duration_ns < sketch->least_long_ns) {
        struct buffer details = sketch->longest.items[--sketch->longest.count].details;
        VECTOR_FREE(&details);
    }
}

static struct kept_slice *room_among_longest(struct sketch *sketch)
{
    if (sketch->longest.count == 2 * (size_t)LONGEST_SLICES)
        keep_only_longest(sketch);
    size_t position = sketch->longest.count;
    return VECTOR_AT(&sketch->longest, position);
}

static void add_slice(struct sketch *sketch, const struct slice *slice, int64_t duration_ns)
{
    sketch->first_ns = LESSER(sketch->first_ns, slice->start_ns);
    sketch->last_ns = GREATER(sketch->last_ns, slice->start_ns + duration_ns);
    if (++sketch->slice_count % STRETCH_SLICES == 1 && sketch->stretch_count)
        sketch->stretch_is_chosen |= timeline_progress(sketch->timeline) >= 0.5;
    if (sketch->stretch_is_chosen) {
        if (duration_ns >= sketch->least_long_ns)
            keep(sketch, room_among_longest(sketch), slice, duration_ns);
        return;
    }
    size_t position = sketch->stretch_count++ % STRETCH_SLICES;
    struct kept_slice *kept = VECTOR_AT(&sketch->stretch, position);
    if (kept->name)
        sketch->stretch_from_ns = GREATER(sketch->stretch_from_ns, kept->start_ns + 1);
    if (kept->name && kept->duration_ns >= sketch->least_long_ns) {
        *room_among_longest(sketch) = *kept;
        kept->details = (struct buffer){0};
    }
    sketch->stretch_to_ns = GREATER(sketch->stretch_to_ns, slice->start_ns);
    keep(sketch, kept, slice, duration_ns);
}

static void begin(struct canvas *canvas, const struct slice *slice)
{
    (void)canvas;
    (void)slice;
}

static void end(struct canvas *canvas, const struct slice *slice)
{
    struct sketch *sketch = sketch_of(canvas);
    struct kept_track *track = map_get(&sketch->tracks_by_id, slice->track->id);
    if (!track)
        return;
    add_slice(sketch, slice, slice->end_ns - slice->start_ns);
    if (!slice->open_ended && slice->end_ns > track->busy_until_ns) {
        activity_add_busy(&sketch->activity, track->series,
                          GREATER(slice->start_ns, track->busy_until_ns), slice->end_ns);
        track->busy_until_ns = slice->end_ns;
    }
}

static void instant(struct canvas *canvas, const struct slice *slice)
{
    if (map_get(&sketch_of(canvas)->tracks_by_id, slice->track->id))
        add_slice(sketch_of(canvas), slice, 0);
}

static void count(struct canvas *canvas, const struct track *track, int64_t time_ns, double value)
{
    struct sketch *sketch = sketch_of(canvas);
    const struct kept_track *kept = map_get(&sketch->tracks_by_id, track->id);
    if (kept)
        activity_add_value(&sketch->activity, kept->series, time_ns, value);
}

struct canvas *sketch_open(const struct timeline *timeline)
{
    struct sketch *sketch = NEW(struct sketch);
    sketch->canvas = (struct canvas){describe, begin, end, instant, count, .is_page = true};
    sketch->timeline = timeline;
    sketch->first_ns = INT64_MAX;
    return &sketch->canvas;
}

static int compare_for_drawing(const void *first, const void *second)
{
    const struct kept_slice *a = first, *b = second;
    if (a->track_id != b->track_id)
        return COMPARE(a->track_id, b->track_id);
    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (a->duration_ns != b->duration_ns)
        return COMPARE(b->duration_ns, a->duration_ns);
    return (strcmp(b->category, "scope") == 0) - (strcmp(a->category, "scope") == 0);
}

/* Numbers the stacks and names that the slices need, from 1. */
struct numbering {
    struct map numbers;
    VECTOR(const void *) things;
};

static uintptr_t number_of(struct numbering *numbering, const void *thing)
{
    if (!map_get(&numbering->numbers, (uintptr_t)thing)) {
        VECTOR_PUSH(&numbering->things, thing);
        map_put(&numbering->numbers, (uintptr_t)thing, (void *)numbering->things.count);
    }
    return (uintptr_t)map_get(&numbering->numbers, (uintptr_t)thing);
}

static uintptr_t number_of_stack(struct numbering *stacks, const struct stack *stack)
{
    uintptr_t known = (uintptr_t)map_get(&stacks->numbers, (uintptr_t)stack);
    if (known || !stack || stacks->things.count >= MOST_STACKS)
        return known;
    for (const struct stack *caller = stack->parent; caller; caller = caller->parent)
        number_of(stacks, caller);
    return number_of(stacks, stack);
}

/* Seven numbers a slice: its start since the last one's, duration, name, category, launch id since
 * the last one's, stack and details. Returns the first slice of a later track. */
static const struct kept_slice *write_slices(struct page *page, const struct kept_slice *slice,
                                             const struct kept_slice *end, uint32_t track_id,
                                             struct numbering *names, struct numbering *stacks)
{
    struct json_writer *json = &page->json;
    int64_t last_start_ns = 0;
    uint64_t last_launch_id = 0;
    json_begin_array(json_key(json, "slices"));
    for (; slice < end && slice->track_id == track_id; slice++) {
        json_integer(json, slice->start_ns - last_start_ns);
        json_integer(json, slice->duration_ns);
        json_unsigned(json, number_of(names, slice->name));
        page_text(page, text_of(slice->category));
        json_integer(json, (int64_t)(slice->launch_id - last_launch_id));
        json_unsigned(json, number_of_stack(stacks, slice->stack));
        page_text(page, (struct text){slice->details.count ? slice->details.items : "",
                                      slice->details.count});
        last_start_ns = slice->start_ns;
        last_launch_id = slice->launch_id;
    }
    json_end_array(json);
    return slice;
}

static void write_tracks(struct sketch *sketch, struct page *page, struct numbering *names,
                         struct numbering *stacks)
{
    static const char *const kinds[] = {"group", "thread", "lane", "counter"};
    struct json_writer *json = &page->json;
    VECTOR_RESERVE(&sketch->stretch, 1); /* so that even no slices have an end */
    const struct kept_slice *slice = sketch->stretch.items, *end = slice + sketch->stretch.count;
    json_begin_array(json_key(json, "tracks"));
    VECTOR_EACH (each, &sketch->tracks) {
        const struct kept_track *track = *each;
        json_begin_object(json);
        json_unsigned(json_key(json, "id"), track->id);
        json_unsigned(json_key(json, "group"), track->group_id);
        json_text(json_key(json, "kind"), kinds[track->kind]);
        json_bytes(json_key(json, "name"), track->name, strnlen(track->name, 200));
        if (track->series)
            activity_write(&sketch->activity, track->series, json_key(json, "activity"));
        slice = write_slices(page, slice, end, track->id, names, stacks);
        json_end_object(json);
    }
    json_end_array(json);
}

/* Two numbers a name, and three a stack: its caller's, and its frame. */
static void write_numbered(struct page *page, struct numbering *names, struct numbering *stacks)
{
    struct json_writer *json = &page->json;
    json_begin_array(json_key(json, "names"));
    VECTOR_EACH (thing, &names->things) {
        const struct dictionary_entry *name = *thing;
        page_text(page, (struct text){name->key, name->size});
        page_short_name(page, (struct text){name->key, name->size});
    }
    json_end_array(json);
    json_begin_array(json_key(json, "stacks"));
    VECTOR_EACH (thing, &stacks->things) {
        const struct stack *stack = *thing;
        json_unsigned(json, (uintptr_t)map_get(&stacks->numbers, (uintptr_t)stack->parent));
        page_frame(page, stack->frame);
    }
    json_end_array(json);
}

static void write_summary(const struct sketch *sketch, struct json_writer *json)
{
    json_integer(json_key(json, "firstNs"), sketch->slice_count ? sketch->first_ns : 0);
    json_integer(json_key(json, "lastNs"), sketch->last_ns);
    json_integer(json_key(json, "binOriginNs"), sketch->activity.origin_ns);
    json_integer(json_key(json, "binNs"), sketch->activity.bin_ns);
    json_unsigned(json_key(json, "count"), sketch->slice_count);
    json_unsigned(json_key(json, "kept"), sketch->stretch.count);
    json_unsigned(json_key(json, "tracksLeftOut"), sketch->tracks_left_out);
    json_integer(json_key(json, "wholeFromNs"), sketch->stretch_from_ns);
    json_integer(json_key(json, "wholeToNs"), sketch->stretch_to_ns);
    json_integer(json_key(json, "leastLongNs"), sketch->least_long_ns);
}

void sketch_finish(struct canvas *canvas, struct page *page)
{
    struct sketch *sketch = sketch_of(canvas);
    keep_only_longest(sketch);
    VECTOR_EACH (slice, &sketch->longest)
        VECTOR_PUSH(&sketch->stretch, *slice);
    VECTOR_SORT(&sketch->stretch, compare_for_drawing);

    struct numbering names = {0}, stacks = {0};
    json_begin_object(&page->json);
    write_summary(sketch, &page->json);
    write_tracks(sketch, page, &names, &stacks);
    write_numbered(page, &names, &stacks);
    json_end_object(&page->json);

    map_free(&names.numbers);
    map_free(&stacks.numbers);
    VECTOR_FREE(&names.things);
    VECTOR_FREE(&stacks.things);
    VECTOR_EACH (slice, &sketch->stretch)
        VECTOR_FREE(&slice->details);
    VECTOR_EACH (track, &sketch->tracks) {
        free((*track)->name);
        free(*track);
    }
    VECTOR_FREE(&sketch->stretch);
    VECTOR_FREE(&sketch->longest);
    VECTOR_FREE(&sketch->tracks);
    map_free(&sketch->tracks_by_id);
    dictionary_free(&sketch->names);
    activity_free(&sketch->activity);
    free(sketch);
}
