#include "analysis/phases.h"

#include "base/map.h"

/* Loading a model repeats copies, so kernels say far more about the steady state. */
enum { KERNEL_WEIGHT = 16, DWARFING_FACTOR = 8, SETTLED_WEIGHT = 10000 * KERNEL_WEIGHT };
#define SETTLED_NS (2 * SECOND_NS)

struct stretch {
    int64_t weight, from_ns, length_ns;
};

struct phase_finder {
    struct steady_state found;
    uint32_t part; /* from 1 */
    bool is_steady;
    struct stretch current, steady;
    VECTOR(uint32_t) part_by_stack, part_by_name; /* the last in which each was seen */
    VECTOR(uint32_t) last_process_by_name;
    struct map seen_in_process;
};

static bool note_seen(const struct phase_finder *finder, uint32_t *part)
{
    if (LIKELY(*part == finder->part))
        return false;
    *part = finder->part;
    return true;
}

static bool is_first_in_process(struct phase_finder *finder, const struct operation *operation)
{
    uint32_t process = operation->queue->process->index, name = operation->work->name->index;
    uint32_t *last = VECTOR_AT(&finder->last_process_by_name, name);
    if (LIKELY(*last == process))
        return false;
    *last = process;
    uint64_t key = (uint64_t)process << 32 | name;
    if (map_get(&finder->seen_in_process, key))
        return false;
    map_put(&finder->seen_in_process, key, finder);
    return true;
}

static bool replaces_steady(const struct phase_finder *finder)
{
    const struct stretch *current = &finder->current, *steady = &finder->steady;
    if (steady->weight >= SETTLED_WEIGHT && steady->length_ns >= SETTLED_NS)
        return false;
    return current->weight > steady->weight &&
           (current->weight >= steady->weight * DWARFING_FACTOR ||
            current->length_ns > steady->length_ns);
}

static unsigned add_operation(struct phase_finder *finder, const struct operation *operation,
                              bool in_autotuning)
{
    unsigned traits = 0;
    if (in_autotuning || (operation->launch && operation->launch->in_compile))
        traits |= TRAIT_AUTOTUNING;
    if (is_first_in_process(finder, operation)) {
        traits |= TRAIT_FIRST_OF_WORK;
        if (note_seen(finder, VECTOR_AT(&finder->part_by_name, operation->work->name->index)))
            traits |= TRAIT_NEW;
    }
    if (operation->stack &&
        note_seen(finder, VECTOR_AT(&finder->part_by_stack, operation->stack->index)))
        traits |= TRAIT_NEW;
    if (UNLIKELY(traits & TRAIT_NEW)) {
        finder->current = (struct stretch){.from_ns = operation->end_ns};
        finder->is_steady = false;
    }
    if (traits & (TRAIT_NEW | TRAIT_AUTOTUNING))
        return traits;
    bool moves_data =
        operation->work->kind == OPERATION_COPY || operation->work->kind == OPERATION_MAP;
    finder->current.weight += moves_data ? 1 : KERNEL_WEIGHT;
    finder->current.length_ns = operation->end_ns - finder->current.from_ns;
    if (!finder->is_steady && replaces_steady(finder)) {
        finder->is_steady = true;
        traits |= TRAIT_STEADY;
        if (finder->part == 1)
            finder->found.from_ns = finder->current.from_ns;
    }
    if (finder->is_steady) {
        finder->steady.weight = finder->current.weight;
        finder->steady.length_ns = operation->end_ns - finder->current.from_ns;
    }
    return traits;
}

static HOT_LOOP void annotate_phases(void *state, struct annotated_batch *annotated, void *column)
{
    const struct batch *batch = annotated->batch;
    struct autotuning_memo memo = {0};
    uint8_t *traits = column;
    for (size_t i = 0, count = batch->operation_count; i < count; i++) {
        const struct operation *operation = batch_launched_operation(batch, i);
        traits[i] =
            operation_is_busy(operation)
                ? (uint8_t)add_operation(state, operation, autotuning_of(&memo, operation->scope))
                : 0;
    }
    annotated->traits = traits;
}

static void begin_part(void *state)
{
    struct phase_finder *finder = state;
    finder->part++;
    finder->is_steady = false;
    finder->current = finder->steady = (struct stretch){0};
    map_free(&finder->seen_in_process);
}

static void open_finder(void *state, struct analysis *analysis)
{
    (void)analysis;
    begin_part(state);
}

void phased_catch_up(const struct phases *phases, struct phased_sum *sum)
{
    if (sum->steady_stretch != phases->steady_stretch) {
        sum->before_steady =
            sum->stretch == phases->steady_stretch ? sum->before_stretch : sum->repeated;
        sum->steady_stretch = phases->steady_stretch;
    }
    if (sum->stretch != phases->stretch) {
        sum->before_stretch = sum->repeated;
        sum->stretch = phases->stretch;
    }
}

void phased_settle(const struct phases *phases, struct phased_sum *sum, struct amounts *steady)
{
    phased_catch_up(phases, sum);
    const struct amounts *all = &sum->repeated, *before = &sum->before_steady;
    amounts_add(steady,
                (struct amounts){all->ns - before->ns, all->count - before->count,
                                 all->tracing_ns - before->tracing_ns, all->extra - before->extra});
    *sum = (struct phased_sum){0};
}

static void close_finder(void *state)
{
    struct phase_finder *finder = state;
    VECTOR_FREE(&finder->part_by_stack);
    VECTOR_FREE(&finder->part_by_name);
    VECTOR_FREE(&finder->last_process_by_name);
    map_free(&finder->seen_in_process);
}

const struct fold phases_fold = {
    .size = sizeof(struct phase_finder),
    .open = open_finder,
    .annotate = annotate_phases,
    .column_size = sizeof(uint8_t),
    .takes_parts = true,
    .end_part = begin_part,
    .close = close_finder,
};
