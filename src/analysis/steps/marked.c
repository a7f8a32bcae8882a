#include "analysis/steps/marked.h"

#include "analysis/steps/step_rule.h"

#include <string.h>

enum { MOST_SCOPE_SERIES = 256, MOST_ENDINGS = 1 << 16 };

static void find_candidates(const struct marked *marked, const struct scope *scope,
                            const struct scope *candidates[SCOPE_LEVELS])
{
    for (; scope; scope = scope->parent) {
        if (marked->wanted) {
            if (step_name_matches(marked->wanted, scope->name->text))
                candidates[0] = scope;
        } else if (scope->kind == SCOPE_MODULE) {
            candidates[MODULE_LEVEL] = scope;
        } else if (scope->kind == SCOPE_USER) {
            for (unsigned level = USER_LEVELS - 1; level > 0; level--)
                candidates[level] = candidates[level - 1];
            candidates[0] = scope;
        }
    }
}

static bool sounds_like_step(const char *name)
{
    enum phase phase = phase_of_scope_name(name);
    if (phase != PHASE_OTHER)
        return phase == PHASE_PREFILL || phase == PHASE_DECODE;
    return (strcasestr(name, "step") || strcasestr(name, "iter") || strcasestr(name, "frame")) &&
           !strcasestr(name, "epoch");
}

/* NULL once there are too many. */
static struct scope_series *series_of(struct marked *marked, const struct scope_path *path,
                                      unsigned level)
{
    const struct family *family = path->label->family;
    uint64_t key = family->names_parts ? (uint64_t)path->label->index << 32 : family->index;
    key = marked->wanted ? 0 : key * SCOPE_LEVELS + level;
    struct scope_series *found = map_get(&marked->scopes_by_key, key);
    if (!found && marked->scopes.count < MOST_SCOPE_SERIES) {
        found = ARENA_NEW(&marked->arena, struct scope_series);
        found->series.path = path;
        found->is_named_step = path->kind == SCOPE_USER && sounds_like_step(path->label->text);
        found->begin_ns = TIME_UNKNOWN;
        map_put(&marked->scopes_by_key, key, found);
        VECTOR_PUSH(&marked->scopes, found);
    }
    return found;
}

void marked_count_inside(struct marked *marked, const struct step_meter *meter)
{
    uint64_t count = meter->figures.of[FIGURE_OPERATIONS];
    for (unsigned level = 0; level < SCOPE_LEVELS; level++)
        if (marked->inside[level])
            marked->inside[level]->inside += count - marked->counted_inside;
    marked->counted_inside = count;
}

static void change_level(struct marked *marked, const struct step_meter *meter, unsigned level,
                         const struct scope *scope)
{
    const struct scope_path *path = scope_path_of(scope);
    struct scope_series *now = path ? series_of(marked, path, level) : NULL;
    if (now && marked->only_named_steps && !now->is_named_step)
        now = NULL;
    if (!now && !marked->inside[level])
        return;
    marked_count_inside(marked, meter);
    if (marked->inside[level] && marked->inside[level] != now)
        marked->inside[level]->left = meter->figures;
    marked->inside[level] = now;
    /* Borrowed scopes and copies continue a step, and queues may finish steps out of order. */
    if (now && scope->thread && !scope->original && scope->begin_ns > now->begin_ns) {
        now->begin_ns = scope->begin_ns;
        step_series_turn(&now->series, meter);
        /* A server's scope may say what sort of tokens it makes. */
        enum phase phase = meter->clock->phase;
        bool tells_tokens = (phase == PHASE_PREFILL || phase == PHASE_DECODE) &&
                            phase_of_scope_name(scope->name->text) == phase;
        now->series.name =
            tells_tokens ? (struct step_name){NULL, phase} : (struct step_name){path->label};
        now->series.scope_name = scope->name;
    }
}

void marked_follow_scopes(struct marked *marked, const struct step_meter *meter,
                          const struct scope *scope)
{
    const struct scope *candidates[SCOPE_LEVELS] = {0};
    find_candidates(marked, scope, candidates);
    for (unsigned level = 0; level < SCOPE_LEVELS; level++) {
        uint64_t id = candidates[level] ? candidates[level]->id + 1 : 0;
        if (id != marked->inside_ids[level])
            change_level(marked, meter, level, candidates[level]);
        marked->inside_ids[level] = id;
    }
    marked->scope_id = scope ? scope->id + 1 : 0;
}

static void follow_endings(struct ending_series *steps, const struct step_meter *meter,
                           int64_t launch_ns)
{
    size_t passed = 0;
    while (passed < steps->endings_ns.count && steps->endings_ns.items[passed] <= launch_ns)
        passed++;
    if (!passed)
        return;
    steps->endings_ns.count -= passed;
    for (size_t i = 0; i < steps->endings_ns.count; i++)
        steps->endings_ns.items[i] = steps->endings_ns.items[i + passed];
    step_series_turn(&steps->series, meter);
}

void marked_follow_endings(struct marked *marked, const struct step_meter *meter,
                           const struct scope *scope, int64_t launch_ns)
{
    while (scope && !step_ends_with(scope))
        scope = scope->parent;
    /* Several optimisers may each update a part of the model, one after another. */
    if (!scope || !marked->optimiser_name || scope->name == marked->optimiser_name)
        follow_endings(&marked->optimiser, meter, launch_ns);
    follow_endings(&marked->frames, meter, launch_ns);
}

static void add_ending(struct ending_series *steps, int64_t time_ns)
{
    if (steps->endings_ns.count < MOST_ENDINGS)
        VECTOR_PUSH(&steps->endings_ns, time_ns);
}

void marked_add_update(struct marked *marked, const struct scope *scope)
{
    marked->optimiser_name = marked->optimiser_name ? marked->optimiser_name : scope->name;
    add_ending(&marked->optimiser, scope->end_ns);
}

void marked_add_present(struct marked *marked, const struct name *name, int64_t time_ns)
{
    if (!marked->frames_name)
        marked->frames_name = name;
    if (name == marked->frames_name)
        add_ending(&marked->frames, time_ns);
}

void marked_finish(struct marked *marked, const struct step_meter *meter)
{
    marked_count_inside(marked, meter);
    for (unsigned level = 0; level < SCOPE_LEVELS; level++)
        if (marked->inside[level])
            marked->inside[level]->left = meter->figures;
    VECTOR_EACH (scope, &marked->scopes)
        step_series_close_last(&(*scope)->series, meter, &(*scope)->left);
    if (marked->optimiser.endings_ns.count)
        step_series_close(&marked->optimiser.series, meter, &meter->figures);
    if (marked->frames.endings_ns.count)
        step_series_close(&marked->frames.series, meter, &meter->figures);
}

void marked_free(struct marked *marked)
{
    VECTOR_EACH (scope, &marked->scopes)
        step_series_free(&(*scope)->series);
    step_series_free(&marked->optimiser.series);
    step_series_free(&marked->frames.series);
    VECTOR_FREE(&marked->optimiser.endings_ns);
    VECTOR_FREE(&marked->frames.endings_ns);
    VECTOR_FREE(&marked->scopes);
    map_free(&marked->scopes_by_key);
    arena_free(&marked->arena);
}
