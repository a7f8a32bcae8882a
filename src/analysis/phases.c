#include "analysis/phases.h"

#include "analysis/own_code.h"
#include "base/map.h"

/* Loading a model repeats copies, so kernels say far more about the steady state. */
enum { KERNEL_WEIGHT = 16, DWARFING_FACTOR = 8, SETTLED_WEIGHT = 10000 * KERNEL_WEIGHT };
#define SETTLED_NS (2 * SECOND_NS)

/* Stretches are numbered from 1, on through all parts. */
struct stretch {
    uint32_t number;
    int64_t weight, from_ns, length_ns;
    int64_t old_weight; /* from lines that were seen before the steady stretch began */
};

struct sightings {
    uint32_t first, last; /* stretches; the first is that of a stack's inner line */
};

struct phase_finder {
    struct steady_state found;
    const struct timeline *timeline;
    const struct own_code *own_code;
    uint32_t part;         /* from 1 */
    uint32_t part_stretch; /* its first: what was last seen before that has not been seen */
    int64_t new_count;
    bool is_steady, has_looped;
    struct stretch current, steady;
    VECTOR(struct sightings) by_stack;
    VECTOR(uint32_t) first_by_line, first_by_name;
    VECTOR(uint32_t) last_process_by_name;
    struct map seen_in_process;
};

/* Returns whether it is new. It is then seen in the stretch that it begins. */
static bool note_first(const struct phase_finder *finder, uint32_t *first)
{
    if (LIKELY(*first >= finder->part_stretch))
        return false;
    *first = finder->current.number + 1;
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

static bool continues_steady(const struct phase_finder *finder)
{
    return finder->has_looped && finder->current.old_weight * 4 >= finder->current.weight * 3;
}

static bool replaces_steady(const struct phase_finder *finder)
{
    const struct stretch *current = &finder->current, *steady = &finder->steady;
    if (steady->weight >= SETTLED_WEIGHT && steady->length_ns >= SETTLED_NS)
        return false;
    return current->weight > steady->weight &&
           (current->weight >= steady->weight * DWARFING_FACTOR ||
            (current->length_ns > steady->length_ns && !continues_steady(finder)));
}

static RARELY void cut(struct phase_finder *finder, int64_t time_ns)
{
    struct stretch *current = &finder->current, *steady = &finder->steady;
    if (finder->is_steady) {
        *steady = *current;
        finder->has_looped = current->weight >= 2 * KERNEL_WEIGHT * finder->new_count;
    } else if (continues_steady(finder)) {
        steady->weight += current->weight;
        steady->length_ns += current->length_ns;
    }
    *current = (struct stretch){current->number + 1, .from_ns = time_ns};
    finder->is_steady = false;
}

static RARELY void meet_stack(struct phase_finder *finder, const struct stack *stack,
                              struct sightings *seen)
{
    const struct frame *line = own_code_inner(finder->own_code, stack);
    uint32_t *first = VECTOR_AT(&finder->first_by_line, line ? line->index : 0);
    note_first(finder, first);
    *seen = (struct sightings){*first, finder->part_stretch};
}

static unsigned add_operation(struct phase_finder *finder, const struct operation *operation,
                              bool in_autotuning)
{
    unsigned traits = 0;
    uint32_t name = operation->work->name->index;
    if (in_autotuning || (operation->launch && operation->launch->in_compile))
        traits |= TRAIT_AUTOTUNING;
    if (is_first_in_process(finder, operation)) {
        traits |= TRAIT_FIRST_OF_WORK;
        if (note_first(finder, VECTOR_AT(&finder->first_by_name, name)))
            traits |= TRAIT_NEW;
    }
    struct sightings *seen =
        operation->stack ? VECTOR_AT(&finder->by_stack, operation->stack->index) : NULL;
    if (seen && UNLIKELY(seen->last < finder->part_stretch)) {
        meet_stack(finder, operation->stack, seen);
        traits |= TRAIT_NEW;
    }
    if (UNLIKELY(traits & (TRAIT_NEW | TRAIT_AUTOTUNING))) {
        cut(finder, operation->end_ns);
        finder->new_count += traits & TRAIT_NEW;
        return traits;
    }
    struct stretch *current = &finder->current;
    bool moves_data =
        operation->work->kind == OPERATION_COPY || operation->work->kind == OPERATION_MAP;
    int64_t weight = moves_data ? 1 : KERNEL_WEIGHT;
    current->weight += weight;
    current->length_ns = operation->end_ns - current->from_ns;
    if (seen)
        seen->last = current->number;
    if (finder->is_steady)
        return traits;
    if ((seen ? seen->first : finder->first_by_name.items[name]) <= finder->steady.number)
        current->old_weight += weight;
    if (replaces_steady(finder)) {
        finder->is_steady = true;
        traits |= TRAIT_STEADY;
        if (finder->part == 1)
            finder->found.from_ns = current->from_ns;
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

static void mark_loop(struct phase_finder *finder)
{
    uint32_t steady = finder->is_steady ? finder->current.number : finder->steady.number;
    for (uint32_t i = 1; steady && i < finder->by_stack.count; i++) {
        if (finder->by_stack.items[i].last < steady)
            continue;
        for (const struct stack *stack = timeline_stack(finder->timeline, i);
             stack && !*VECTOR_AT(&finder->found.in_loop_by_stack, stack->index);
             stack = stack->parent)
            finder->found.in_loop_by_stack.items[stack->index] = true;
    }
}

static void begin_part(void *state)
{
    struct phase_finder *finder = state;
    mark_loop(finder);
    finder->part++;
    finder->part_stretch = finder->current.number + 1;
    finder->is_steady = finder->has_looped = false;
    finder->new_count = 0;
    finder->current = (struct stretch){finder->part_stretch};
    finder->steady = (struct stretch){0};
    map_free(&finder->seen_in_process);
}

static void open_finder(void *state, struct analysis *analysis)
{
    struct phase_finder *finder = state;
    finder->timeline = analysis->timeline;
    finder->own_code = analysis_require(analysis, &own_code_fold);
    begin_part(finder);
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
    VECTOR_FREE(&finder->found.in_loop_by_stack);
    VECTOR_FREE(&finder->by_stack);
    VECTOR_FREE(&finder->first_by_line);
    VECTOR_FREE(&finder->first_by_name);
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
