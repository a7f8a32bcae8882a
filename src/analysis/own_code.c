#include "analysis/own_code.h"

#include "analysis/frame_rating.h"
#include "analysis/funnels.h"
#include "base/map.h"
#include "timeline/signature.h"

#include <string.h>

enum {
    RANK_FIRST = (STANDING_USER + 1) * WORTH_COUNT, /* above every standing */
    MOST_FUNNEL_ROUNDS = 4,
    LEAST_LINES_ENTERED = 3, /* of packages, under an own line that only enters them */
};

/* A file's line, or with no line a function. */
struct place {
    const struct frame *frame; /* the first */
    struct frame_rating rating;
    bool chosen, is_funnel;
    const struct frame *entered[LEAST_LINES_ENTERED];
};

/* Where in a stack each of its lines is. */
struct picks {
    const struct stack *at[LINE_INNER + 1];
};

struct chooser {
    struct own_code own_code;
    const struct timeline *timeline;
    const char *own;
    bool own_matched;
    VECTOR(struct place *) by_frame;
    VECTOR(struct picks) picks;
    struct dictionary by_line;
    struct kernel_sets kernels;
    struct arena arena;
};

static struct place *place_of(const struct chooser *chooser, const struct frame *frame)
{
    return chooser->by_frame.items[frame->index];
}

/* A template's instances are one function. */
static struct dictionary_entry *enter_line(struct chooser *chooser, const struct frame *frame)
{
    struct buffer key = {0};
    buffer_printf(&key, "%u %u ", frame->path->index, frame->line);
    if (!frame->line)
        function_name_append(&key, frame->function->text, frame->function->length);
    struct dictionary_entry *entry = dictionary_enter(&chooser->by_line, key.items, key.count);
    VECTOR_FREE(&key);
    return entry;
}

/* Two functions may share a line and yet rate differently, as a launch stub and its kernel do. */
static void add_frame(struct chooser *chooser, const struct frame *frame)
{
    struct frame_rating rating = frame_rate(frame);
    struct dictionary_entry *entry = enter_line(chooser, frame);
    struct place *first = entry->value, *place = first;
    if (!first || first->rating.standing != rating.standing ||
        first->rating.worth != rating.worth) {
        place = ARENA_NEW(&chooser->arena, struct place);
        *place = (struct place){first ? first->frame : frame, rating};
        place->chosen = rating.standing > STANDING_PROFILER && frame_is_within(frame, chooser->own);
        chooser->own_matched |= place->chosen;
        entry->value = first ? first : place;
    }
    VECTOR_PUSH(&chooser->by_frame, place);
}

/* A stack's line is its innermost frame of the highest rank. */
static int rank_of(const struct chooser *chooser, const struct stack *stack, enum line_kind kind)
{
    const struct place *place = stack ? place_of(chooser, stack->frame) : NULL;
    if (!place || place->rating.standing == STANDING_PROFILER)
        return -1;
    int worth = place->is_funnel ? WORTH_WRAPPER : (int)place->rating.worth;
    bool comes_first =
        kind == LINE_OWN ? place->chosen : kind == LINE_INNER && place->rating.tells && worth;
    return (comes_first ? RANK_FIRST : (int)place->rating.standing * WORTH_COUNT) + worth;
}

static const struct stack *pick_of(const struct chooser *chooser, const struct stack *stack,
                                   enum line_kind kind)
{
    return chooser->picks.items[stack ? stack->index : 0].at[kind];
}

/* The next line outwards that is as good as this one, or NULL. */
static const struct stack *caller_of(const struct chooser *chooser, const struct stack *pick,
                                     enum line_kind kind)
{
    const struct stack *caller = pick_of(chooser, pick->parent, kind);
    return rank_of(chooser, caller, kind) >= rank_of(chooser, pick, kind) ? caller : NULL;
}

/* A package's binding to an API is a folder, such as backends/opencl/, or else one file. */
static const struct stack *leave_binding(const struct chooser *chooser, const struct stack *binding,
                                         enum line_kind kind)
{
    const struct name *path = binding->frame->path;
    const char *slash = strrchr(path->text, '/');
    bool by_folder =
        slash && place_of(chooser, binding->frame)->rating.standing == STANDING_PACKAGE;
    const struct stack *outside_file = NULL;
    for (const struct stack *at = binding; (at = caller_of(chooser, at, kind));) {
        const struct name *other = at->frame->path;
        if (other != path &&
            (!by_folder || strncmp(other->text, path->text, (size_t)(slash + 1 - path->text)) != 0))
            return at;
        if (other != path && !outside_file)
            outside_file = at;
    }
    return outside_file ? outside_file : binding;
}

/* Its parent has a lower index, and so has its lines. */
static void choose_lines(struct chooser *chooser, const struct stack *stack)
{
    struct picks picks = chooser->picks.items[stack->parent ? stack->parent->index : 0];
    for (enum line_kind kind = 0; kind <= LINE_INNER; kind++)
        if (rank_of(chooser, stack, kind) >= GREATER(rank_of(chooser, picks.at[kind], kind), 0))
            picks.at[kind] = place_of(chooser, stack->frame)->rating.binds
                                 ? leave_binding(chooser, stack, kind)
                                 : stack;
    if (picks.at[LINE_USUAL] && picks.at[LINE_INNER]->depth < picks.at[LINE_USUAL]->depth)
        picks.at[LINE_INNER] = picks.at[LINE_USUAL];
    *VECTOR_AT(&chooser->picks, stack->index) = picks;

    struct stack_lines *lines = VECTOR_AT(&chooser->own_code.by_stack, stack->index);
    for (enum line_kind kind = 0; kind <= LINE_INNER; kind++)
        lines->frames[kind] =
            picks.at[kind] ? place_of(chooser, picks.at[kind]->frame)->frame : NULL;
    lines->frames[LINE_SHOWN] = lines->frames[LINE_OWN];
}

static void choose_lines_from(struct chooser *chooser, size_t first)
{
    for (size_t i = first; i <= timeline_count(chooser->timeline, FIELD_STACK); i++)
        choose_lines(chooser, timeline_stack(chooser->timeline, (uint32_t)i));
}

static void rate_what_is_new(void *state)
{
    struct chooser *chooser = state;
    const struct timeline *timeline = chooser->timeline;
    while (chooser->by_frame.count <= timeline_count(timeline, FIELD_FRAME))
        add_frame(chooser, timeline_frame(timeline, (uint32_t)chooser->by_frame.count));
    choose_lines_from(chooser, chooser->picks.count);
}

static HOT_LOOP void note_kernels(void *state, const struct annotated_batch *annotated)
{
    struct chooser *chooser = state;
    const struct batch *batch = annotated->batch;
    for (size_t i = 0, count = batch->operation_count; i < count; i++)
        kernel_sets_add(&chooser->kernels, batch_operation(batch, i));
}

/* ---- At the end ---- */

/* An own line above other inner lines has its many kernels from those, and is no funnel. */
static bool mark_funnels(struct chooser *chooser)
{
    const enum line_kind kind = LINE_INNER;
    struct launch_sites sites = {0};
    for (uint32_t i = 1; i < LESSER(chooser->kernels.by_stack.count, chooser->picks.count); i++) {
        struct launch_site site = {chooser->kernels.by_stack.items[i]};
        const struct stack *at = site.kernels ? chooser->picks.items[i].at[kind] : NULL;
        for (size_t level = 0; at && level < FUNNEL_LEVELS; at = caller_of(chooser, at, kind))
            site.lines[level++] = place_of(chooser, at->frame)->frame->index;
        if (site.lines[0])
            VECTOR_PUSH(&sites, site);
    }
    struct funnel_lines funnels = funnels_find(&sites);
    bool found = false;
    VECTOR_EACH (line, &funnels) {
        found |= !chooser->by_frame.items[*line]->is_funnel;
        chooser->by_frame.items[*line]->is_funnel = true;
    }
    VECTOR_FREE(&funnels);
    VECTOR_FREE(&sites);
    return found;
}

static void note_entered(struct place *own, const struct frame *inner)
{
    for (size_t i = 0; i < LEAST_LINES_ENTERED; i++) {
        if (!own->entered[i])
            own->entered[i] = inner;
        if (own->entered[i] == inner)
            return;
    }
}

static void choose_shown_lines(struct chooser *chooser)
{
    struct stack_lines *all = chooser->own_code.by_stack.items;
    for (size_t i = 1; i < LESSER(chooser->kernels.by_stack.count, chooser->picks.count); i++) {
        const struct frame *own = all[i].frames[LINE_OWN], *inner = all[i].frames[LINE_INNER];
        if (chooser->kernels.by_stack.items[i] && own && !place_of(chooser, own)->chosen &&
            place_of(chooser, inner)->rating.standing == STANDING_PACKAGE)
            note_entered(place_of(chooser, own), inner);
    }
    VECTOR_EACH (lines, &chooser->own_code.by_stack) {
        const struct frame *own = lines->frames[LINE_OWN];
        if (own && place_of(chooser, own)->entered[LEAST_LINES_ENTERED - 1])
            lines->frames[LINE_SHOWN] = lines->frames[LINE_INNER];
    }
}

static void finish_own_code(void *state)
{
    struct chooser *chooser = state;
    const struct kernel_sets *left_out = timeline_kernels_left_out(chooser->timeline);
    if (left_out)
        kernel_sets_merge(&chooser->kernels, left_out);
    for (int round = 0; round < MOST_FUNNEL_ROUNDS && mark_funnels(chooser); round++)
        choose_lines_from(chooser, 1);
    choose_shown_lines(chooser);
}

bool own_code_is_plumbing(const struct own_code *own_code, const struct frame *frame)
{
    const struct place *place = place_of((const struct chooser *)own_code, frame);
    return place->rating.worth == WORTH_WRAPPER ||
           (place->rating.standing <= STANDING_FRAMEWORK && !place->chosen);
}

bool own_code_missed(const struct own_code *own_code)
{
    const struct chooser *chooser = (const struct chooser *)own_code;
    return chooser->own && !chooser->own_matched;
}

static void open_own_code(void *state, struct analysis *analysis)
{
    struct chooser *chooser = state;
    chooser->timeline = analysis->timeline;
    chooser->own = analysis->options.own;
    VECTOR_PUSH(&chooser->by_frame, NULL);
    VECTOR_PUSH(&chooser->picks, (struct picks){0});
    VECTOR_PUSH(&chooser->own_code.by_stack, (struct stack_lines){0});
}

static void close_own_code(void *state)
{
    struct chooser *chooser = state;
    VECTOR_FREE(&chooser->own_code.by_stack);
    VECTOR_FREE(&chooser->by_frame);
    VECTOR_FREE(&chooser->picks);
    dictionary_free(&chooser->by_line);
    kernel_sets_free(&chooser->kernels);
    arena_free(&chooser->arena);
}

const struct fold own_code_fold = {
    .size = sizeof(struct chooser),
    .open = open_own_code,
    .add = note_kernels,
    .pause = rate_what_is_new,
    .takes_parts = true,
    .finish = finish_own_code,
    .close = close_own_code,
};
