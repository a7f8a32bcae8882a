#include "analysis/advice/recompiles.h"

#include <string.h>

/* A second shape makes Dynamo generalise, and a last batch is often smaller. */
enum { USUAL_RECOMPILES = 2 };

static const struct name *text_of(const struct call *call, const char *key)
{
    const struct attribute *found = attribute_find(call->attributes, key);
    return found ? found->text : NULL;
}

void recompiles_add(struct recompiles *recompiles, const struct call *call,
                    const struct place *place, struct phases phases)
{
    const struct name *function = text_of(call, "function"), *changed = text_of(call, "changed");
    const struct attribute *again = attribute_find(call->attributes, "again");
    recompiles->has_hooks |= function != NULL;
    recompiles->has_torch |= strcmp(call->name->text, "torch.compile") == 0;
    recompiles->has_jax |= strcmp(call->name->text, "jax.jit") == 0;
    if (phases.steady_stretch && !call->in_compile && !(call->flags & CALL_OPEN)) {
        int64_t ns = call->end_ns - call->start_ns;
        recompiles->late_ns = sum_bounded(recompiles->late_ns, ns);
        if (strstr(call->name->text, "Graph") && !strstr(call->name->text, "Graphics"))
            recompiles->late_graph_ns = sum_bounded(recompiles->late_graph_ns, ns);
    }
    /* Training and evaluating are two programs, and an autotuner's trials are meant to differ. */
    if (!function || !again || !(again->number >= 1 && again->number < UINT32_MAX) ||
        call->flags & CALL_OPEN || scope_is_autotuning(call->scope) ||
        (changed && strcmp(changed->text, "mode") == 0))
        return;
    uint64_t key = (uint64_t)function->index << 32 | (place->usual ? place->usual->index : 0);
    struct recompile *recompile = map_get(&recompiles->by_key, key);
    if (!recompile) {
        recompile = ARENA_NEW(&recompiles->arena, struct recompile);
        *recompile = (struct recompile){call->name, function, .place = place, .stack = call->stack};
        map_put(&recompiles->by_key, key, recompile);
        VECTOR_PUSH(&recompiles->all, recompile);
    }
    uint64_t latest = (uint64_t)call->thread->process->index << 32 | (uint32_t)again->number;
    struct amounts amounts = {call->end_ns - call->start_ns, latest != recompile->latest};
    recompile->latest = latest;
    recompile->count += amounts.count;
    recompile->total_ns = sum_bounded(recompile->total_ns, amounts.ns);
    recompile->gave_up |= text_of(call, "limit") != NULL;
    if (changed && text_of(call, "reason")) {
        recompile->changed = changed;
        recompile->reason = text_of(call, "reason");
    }
    phases.is_set_apart = false;
    phased_add(&phases, &recompile->phased, amounts);
}

void recompiles_end_part(struct recompiles *recompiles, const struct phases *phases)
{
    VECTOR_EACH (recompile, &recompiles->all)
        phased_settle(phases, &(*recompile)->phased, &(*recompile)->steady);
}

void recompiles_free(struct recompiles *recompiles)
{
    VECTOR_FREE(&recompiles->all);
    map_free(&recompiles->by_key);
    arena_free(&recompiles->arena);
}

/* A loop that warms up each shape is the remedy, and has a line of its own. */
static bool is_called_by_loop(const struct recompile *recompile, const struct steady_state *steady)
{
    const struct frame *line = recompile->place->usual;
    const struct stack *stack = recompile->stack;
    while (stack && line && (stack->frame->file != line->file || stack->frame->line != line->line))
        stack = stack->parent;
    return stack && stack->index < steady->in_loop_by_stack.count &&
           steady->in_loop_by_stack.items[stack->index];
}

bool recompile_is_late(const struct recompile *recompile)
{
    const char *changed = recompile->changed ? recompile->changed->text : "";
    bool is_version =
        !strcmp(changed, "source") || !strcmp(changed, "type") || !strcmp(changed, "alignment");
    return recompile->steady.count > (is_version ? USUAL_RECOMPILES : 0);
}

bool recompile_is_a_fault(const struct recompile *recompile, const struct steady_state *steady)
{
    return recompile_is_late(recompile) || recompile->gave_up ||
           (recompile->count > USUAL_RECOMPILES && is_called_by_loop(recompile, steady));
}
