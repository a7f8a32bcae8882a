#include "analysis/places.h"

#include "analysis/frame_rating.h"
#include "analysis/own_code.h"
#include "base/map.h"

#define TRAINING (PHASE_BIT(PHASE_BACKWARD) | PHASE_BIT(PHASE_OPTIMIZER))
#define GENERATING                                                                                 \
    (PHASE_BIT(PHASE_GENERATION) | PHASE_BIT(PHASE_PREFILL) | PHASE_BIT(PHASE_DECODE))

struct place_finder {
    struct places places;
    const struct timeline *timeline;
    const struct own_code *own_code;
    const struct frameworks *frameworks;
    VECTOR(int8_t) is_users_by_frame; /* 0 until known */
    struct dictionary by_content;
    struct arena arena;
};

/* A future and a queue of requests block in the same calls, so their callers decide. */
static uint32_t traits_of_wait(const struct frameworks *frameworks, const struct stack *stack)
{
    const struct meaning *meaning = meaning_of(frameworks, stack);
    enum role role = meaning->role, caller = role;
    if (role == ROLE_ENGINE)
        return PLACE_WAITS | PLACE_AWAITS_ENGINE;
    if (role != ROLE_WAIT && role != ROLE_EVENTS && role != ROLE_SERVER && role != ROLE_INBOX)
        return role == ROLE_CHILD ? PLACE_WAITS : 0;
    while (stack && (caller == ROLE_WAIT || caller == ROLE_EVENTS))
        caller = meaning_of(frameworks, stack = stack->parent)->role;
    if (caller == ROLE_ASKS || caller == ROLE_CHILD || meaning->phase != PHASE_OTHER)
        return PLACE_WAITS | (caller == ROLE_ASKS ? PLACE_ASKS : 0);
    return PLACE_WAITS | PLACE_AWAITS_INPUT | (caller == ROLE_INBOX ? PLACE_AWAITS_JOB : 0) |
           (meaning->awaits_events ? PLACE_AWAITS_EVENTS : 0);
}

static uint32_t traits_of_meaning(const struct meaning *meaning)
{
    static const struct {
        uint32_t phases, roles, trait;
    } signs[] = {
        {TRAINING | GENERATING | PHASE_BIT(PHASE_FORWARD), 0, PLACE_IN_MODEL},
        {TRAINING, 0, PLACE_TRAINS},
        {PHASE_BIT(PHASE_EVALUATION), 0, PLACE_EVALUATES},
        {GENERATING, 0, PLACE_GENERATES},
        {PHASE_BIT(PHASE_DATA), 0, PLACE_LOADS_DATA},
        {0, ROLE_BIT(ROLE_FETCHES), PLACE_FETCHES},
        {0, ROLE_BIT(ROLE_AWAITS_WORKERS), PLACE_AWAITS_WORKERS},
        {0, ROLE_BIT(ROLE_STARTS_WORKERS), PLACE_STARTS_WORKERS},
    };
    uint32_t traits = 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (meaning->phases & signs[i].phases || meaning->roles & signs[i].roles)
            traits |= signs[i].trait;
    return traits;
}

static bool is_users(struct place_finder *finder, const struct frame *frame)
{
    int8_t *known = VECTOR_AT(&finder->is_users_by_frame, frame ? frame->index : 0);
    if (!*known)
        *known = frame && frame_rate(frame).standing == STANDING_USER ? 1 : -1;
    return *known > 0;
}

static struct place describe(struct place_finder *finder, const struct stack *stack)
{
    const struct meaning *meaning = meaning_of(finder->frameworks, stack);
    struct place place = {.phase = meaning->phase, .traits = traits_of_meaning(meaning)};
    place.traits |= traits_of_wait(finder->frameworks, stack);
    /* The thousands of lines in a compiler, or in what is imported, tell less than the caller. */
    if ((place.phase == PHASE_COMPILATION || place.phase == PHASE_IMPORT) && meaning->entry->parent)
        stack = meaning->entry->parent;
    place.own = own_code_frame(finder->own_code, stack);
    place.usual = own_code_usual(finder->own_code, stack);
    place.inner = own_code_inner(finder->own_code, stack);

    if (place.usual && place.usual->language == LANGUAGE_PYTHON)
        place.traits |= PLACE_PYTHON;
    if (place.inner != place.usual || !is_users(finder, place.usual))
        place.traits |= PLACE_IN_LIBRARY;
    return place;
}

static uint32_t index_of(const struct frame *frame)
{
    return frame ? frame->index : 0;
}

static const struct place *find_like(struct place_finder *finder, struct place *place)
{
    uint32_t key[] = {place->traits, place->phase, index_of(place->usual), index_of(place->inner)};
    struct dictionary_entry *first = dictionary_enter(&finder->by_content, key, sizeof key);
    return first->value = first->value ? first->value : place;
}

static void describe_from(struct place_finder *finder, size_t first)
{
    for (uint32_t i = (uint32_t)first; i <= timeline_count(finder->timeline, FIELD_STACK); i++) {
        struct place **place = VECTOR_AT(&finder->places.by_stack, i);
        if (!*place)
            *place = ARENA_NEW(&finder->arena, struct place);
        **place = describe(finder, timeline_stack(finder->timeline, i));
        (*place)->index = i;
        (*place)->like = find_like(finder, *place);
    }
}

static void find_new_places(void *state)
{
    struct place_finder *finder = state;
    describe_from(finder, finder->places.by_stack.count);
}

static void finish_places(void *state)
{
    struct place_finder *finder = state;
    dictionary_free(&finder->by_content);
    finder->by_content = (struct dictionary){0};
    describe_from(finder, 1);
}

static void open_finder(void *state, struct analysis *analysis)
{
    struct place_finder *finder = state;
    finder->timeline = analysis->timeline;
    finder->own_code = analysis_require(analysis, &own_code_fold);
    finder->frameworks = analysis_require(analysis, &frameworks_fold);
    struct place *nowhere = ARENA_NEW(&finder->arena, struct place);
    nowhere->like = nowhere;
    VECTOR_PUSH(&finder->places.by_stack, nowhere);
}

static void close_finder(void *state)
{
    struct place_finder *finder = state;
    VECTOR_FREE(&finder->places.by_stack);
    VECTOR_FREE(&finder->is_users_by_frame);
    dictionary_free(&finder->by_content);
    arena_free(&finder->arena);
}

const struct fold places_fold = {
    .size = sizeof(struct place_finder),
    .open = open_finder,
    .pause = find_new_places,
    .takes_parts = true,
    .finish = finish_places,
    .close = close_finder,
};
