#include "analysis/steps/sites.h"

/* The outermost frame that has one of these roles, or NULL. */
static const struct stack *outermost(const struct sites *sites, const struct stack *stack,
                                     uint32_t roles)
{
    const struct stack *found = NULL;
    for (; stack && meaning_of(sites->frameworks, stack)->roles & roles; stack = stack->parent)
        found = stack;
    return found;
}

/* The stack without what only carries its line to the driver, which may differ from one time to the
 * next: a first call compiles, and a later one takes a short cut. */
static const struct stack *line_of(const struct sites *sites, const struct stack *stack)
{
    const struct frame *line = own_code_inner(sites->own_code, stack);
    for (const struct stack *at = stack; at && line && line->line; at = at->parent)
        if (at->frame->line == line->line && at->frame->path == line->path)
            return at;
    return stack;
}

static uint64_t index_of(const struct stack *stack)
{
    return stack ? stack->index : 0;
}

static struct region *region_at(struct sites *sites, enum region_kind kind,
                                const struct stack *caller)
{
    uint64_t key = index_of(caller) << 8 | kind;
    struct region *region = map_get(&sites->regions, key);
    if (!region) {
        map_put(&sites->regions, key, region = ARENA_NEW(&sites->arena, struct region));
        region->kind = kind;
    }
    return region;
}

static struct region *region_of(struct sites *sites, const struct stack *stack)
{
    const uint32_t compiled = ROLE_BIT(ROLE_MODEL) | ROLE_BIT(ROLE_COMPILED);
    const struct meaning *meaning = meaning_of(sites->frameworks, stack);
    const struct stack *call;
    if (!stack)
        return NULL;
    if ((call = outermost(sites, stack, ROLE_BIT(ROLE_BATCH))))
        return region_at(sites, REGION_BATCH, call->parent);
    /* A prompt and a token call the model from two lines, which a borrowed stack may confuse. */
    if ((call = outermost(sites, stack, ROLE_BIT(ROLE_REQUEST))) && meaning->roles & compiled &&
        meaning->phase != PHASE_EVALUATION) {
        for (const struct stack *at = stack; at != call; at = at->parent)
            if (ROLE_BIT(meaning_of(sites->frameworks, at)->role) & compiled)
                return region_at(sites, REGION_MODEL, NULL);
    }
    if (meaning->updates)
        return region_at(sites, REGION_UPDATE,
                         outermost(sites, stack, ROLE_BIT(ROLE_UPDATE))->parent);
    if ((meaning->phase == PHASE_FORWARD || meaning->phase == PHASE_EVALUATION) &&
        (call = outermost(sites, stack, ROLE_BIT(ROLE_MODEL))))
        return region_at(sites, REGION_MODEL, call);
    if (meaning->phase == PHASE_BACKWARD || meaning->phase == PHASE_OPTIMIZER ||
        meaning->phase == PHASE_DATA || meaning->phase == PHASE_COMMUNICATION)
        return region_at(sites, REGION_OTHER_CALL, meaning->entry->parent);
    return region_at(sites, REGION_LINE, line_of(sites, stack));
}

const struct region *sites_region_of_wait(struct sites *sites, const struct stack *stack)
{
    struct region *region = map_get(&sites->by_wait, index_of(stack));
    if (!region && stack)
        map_put(&sites->by_wait, stack->index, region = region_of(sites, stack));
    return region;
}

static bool is_in_layer(const struct sites *sites, const struct stack *stack)
{
    unsigned models = 0;
    for (; stack && models < 2; stack = stack->parent)
        models += meaning_of(sites->frameworks, stack)->role == ROLE_MODEL;
    return models == 2;
}

static uint8_t figure_of(const struct work *work, enum kernel_sort sort)
{
    bool from_host = work->source >= MEMORY_HOST && work->source <= MEMORY_PINNED;
    bool to_host = work->destination >= MEMORY_HOST && work->destination <= MEMORY_PINNED;
    if (work->kind == OPERATION_MAP || (work->kind == OPERATION_COPY && from_host != to_host))
        return FIGURE_TRANSFERS;
    return sort == KERNEL_ATTENTION ? FIGURE_ATTENTIONS : sort ? FIGURE_PRODUCTS : 0;
}

static struct site *new_site(struct sites *sites, const struct stack *stack,
                             const struct work *work)
{
    const struct meaning *meaning = meaning_of(sites->frameworks, stack);
    enum kernel_sort sort = kernel_sort_of(work->name->text);
    struct site *site = ARENA_NEW(&sites->arena, struct site);
    *site = (struct site){
        .stack = stack,
        .name = work->name,
        .region = region_of(sites, stack),
        .roles = meaning->roles,
        .phase = meaning->phase,
        .sort = (uint8_t)sort,
        .figure = figure_of(work, sort),
        .calls_model = meaning->phases & PHASE_BIT(PHASE_FORWARD),
        .in_layer = is_in_layer(sites, stack),
        .is_new = true,
    };
    bool in_line = site->region && site->region->kind == REGION_LINE;
    uint64_t key = index_of(in_line ? line_of(sites, stack) : stack) << 32 | work->name->index;
    if (!(site->landmark = map_get(&sites->landmarks, key))) {
        map_put(&sites->landmarks, key, site->landmark = ARENA_NEW(&sites->arena, struct landmark));
        site->landmark->site = site;
    }
    if (site->region && !site->region->landmark.site)
        site->region->landmark.site = site;
    return site;
}

struct site *sites_look_up(struct sites *sites, const struct stack *stack, const struct work *work)
{
    uint64_t key = index_of(stack) << 32 | work->name->index;
    struct site *site = map_get(&sites->by_key, key);
    if (UNLIKELY(!site))
        map_put(&sites->by_key, key, site = new_site(sites, stack, work));
    if (sites->last)
        sites->last->next = site;
    return site;
}

void sites_free(struct sites *sites)
{
    map_free(&sites->by_key);
    map_free(&sites->by_wait);
    map_free(&sites->regions);
    map_free(&sites->landmarks);
    arena_free(&sites->arena);
}

bool trail_move(struct trail *trail, const struct region *region, int64_t time_ns)
{
    struct footprint *prints = trail->prints;
    size_t own = 1;
    while (own < COUNT_OF(trail->prints) - 1 && prints[own].region != region)
        own++;
    bool enters = prints[own].region != region;
    for (size_t i = 0; i < COUNT_OF(trail->prints); i++)
        enters |= prints[i].time_ns > prints[own].time_ns && prints[i].time_ns <= time_ns;
    for (size_t i = own; i > 0; i--)
        prints[i] = prints[i - 1];
    prints[0] = (struct footprint){region, time_ns};
    return enters;
}
