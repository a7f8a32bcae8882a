#include "analysis/work_stats.h"

#include "analysis/phases.h"

#include <math.h>
#include <string.h>

enum { MOST_ATTRIBUTES = 64 };

struct work_entry {
    struct named_work *named;
    struct variant *variant;
    struct stack_time *last; /* the next launch may well be from the same stack */
};

struct work_folder {
    struct work_stats stats;
    VECTOR(struct work_entry) by_work;
    struct map by_name;
    struct map stack_times; /* by variant and stack */
    struct dictionary variants;
    struct arena arena;
};

static RARELY struct named_work *named_work_of(struct work_folder *folder, const struct work *work)
{
    uint64_t key = (uint64_t)work->kind << 32 | work->name->index;
    struct named_work *named = map_get(&folder->by_name, key);
    if (!named) {
        named = ARENA_NEW(&folder->arena, struct named_work);
        *named = (struct named_work){work->name, work->kind};
        map_put(&folder->by_name, key, named);
        VECTOR_PUSH(&folder->stats.names, named);
    }
    return named;
}

static RARELY struct variant *variant_of(struct work_folder *folder, struct named_work *named,
                                         const struct work *work)
{
    uint32_t key[] = {work->kind,     work->name->index, work->code->index,
                      work->grid[0],  work->grid[1],     work->grid[2],
                      work->block[0], work->block[1],    work->block[2]};
    struct dictionary_entry *entry = dictionary_enter(&folder->variants, key, sizeof key);
    struct variant *variant = entry->value;
    if (!variant) {
        variant = entry->value = ARENA_NEW(&folder->arena, struct variant);
        variant->work = work;
        VECTOR_PUSH(&named->variants, variant);
    }
    variant->most_shared_bytes = GREATER(variant->most_shared_bytes, work->shared_bytes);
    return variant;
}

static RARELY struct stack_time *new_stack_time(struct work_folder *folder, struct variant *variant,
                                                const struct stack *stack, uint64_t key)
{
    struct stack_time *time = ARENA_NEW(&folder->arena, struct stack_time);
    time->stack = stack;
    VECTOR_PUSH(&variant->sums.stacks, time);
    map_put(&folder->stack_times, key, time);
    return time;
}

static void add_stack_time(struct work_folder *folder, struct work_entry *entry,
                           const struct stack *stack, int64_t duration_ns)
{
    if (!entry->last || entry->last->stack != stack) {
        uint64_t key = (uint64_t)entry->variant->work->index << 32 | (stack ? stack->index : 0);
        if (UNLIKELY(!(entry->last = map_get(&folder->stack_times, key))))
            entry->last = new_stack_time(folder, entry->variant, stack, key);
    }
    entry->last->total_ns = sum_bounded(entry->last->total_ns, duration_ns);
}

static void add_counter(struct work_sums *sums, struct counter_sum added)
{
    VECTOR_EACH (counter, &sums->counters)
        if (counter->key == added.key) {
            counter->count += added.count;
            counter->total += added.total;
            return;
        }
    VECTOR_PUSH(&sums->counters, added);
}

static APART void keep_attribute(struct variant *variant, const struct attribute *attribute)
{
    VECTOR_EACH (kept, &variant->attributes)
        if (kept->key == attribute->key)
            return;
    if (variant->attributes.count < MOST_ATTRIBUTES)
        VECTOR_PUSH(&variant->attributes, *attribute);
}

static APART void add_kernel_scope(struct variant *variant, const struct scope *scope,
                                   int64_t duration_ns)
{
    double flops = 0, bytes = 0;
    for (const struct attribute *each = scope->attributes; each; each = each->next) {
        if (!each->text && strncmp(each->key->text, "flops", 5) == 0)
            flops += each->number;
        else if (!each->text && strcmp(each->key->text, "bytes") == 0)
            bytes += each->number;
        else if (!variant->described)
            keep_attribute(variant, each);
    }
    if (!variant->described)
        variant->launch_name = scope->name;
    variant->described = true;
    if (flops > 0 && duration_ns) {
        variant->flops += flops;
        variant->flops_ns = sum_bounded(variant->flops_ns, duration_ns);
    }
    if (bytes > 0 && duration_ns) {
        variant->bytes += bytes;
        variant->bytes_ns = sum_bounded(variant->bytes_ns, duration_ns);
    }
}

static APART void add_operation(struct work_folder *folder, const struct operation *operation,
                                bool is_autotuning)
{
    const struct work *work = operation->work;
    if (work->kind == OPERATION_COPY || work->kind == OPERATION_FILL ||
        work->kind == OPERATION_MAP || operation->flags & OPERATION_SHADOW)
        return;
    struct work_entry *entry = VECTOR_AT(&folder->by_work, work->index);
    int64_t duration_ns = operation_duration_ns(operation);
    if (UNLIKELY(!entry->named))
        entry->named = named_work_of(folder, work);
    if (UNLIKELY(is_autotuning)) {
        entry->named->autotuning_count++;
        entry->named->autotuning_ns = sum_bounded(entry->named->autotuning_ns, duration_ns);
        return;
    }
    const struct work *outer = operation->parent ? operation->parent->work : NULL;
    if (work->kind == OPERATION_PASS && outer && outer->kind == OPERATION_ZONE &&
        outer->name == work->name)
        named_work_of(folder, outer)->namesakes++;
    if (UNLIKELY(!entry->variant))
        entry->variant = variant_of(folder, entry->named, work);
    struct variant *variant = entry->variant;
    variant->sums.count++;
    if (operation->error_ns || operation->flags & OPERATION_UNTIMED) {
        variant->sums.untimed += (operation->flags & OPERATION_UNTIMED) != 0;
        variant->sums.error_ns = sum_bounded(variant->sums.error_ns, operation->error_ns);
    }
    if (!(operation->flags & OPERATION_INVALID))
        histogram_add(&variant->sums.durations, duration_ns);
    add_stack_time(folder, entry, operation->stack, duration_ns);
    if (operation->scope && operation->scope->kind == SCOPE_KERNEL)
        add_kernel_scope(variant, operation->scope, duration_ns);
    for (const struct attribute *each = operation->attributes; each; each = each->next)
        if (each->text)
            keep_attribute(variant, each);
        else if (isfinite(each->number))
            add_counter(&variant->sums, (struct counter_sum){each->key, 1, each->number});
}

/* Most operations come from the same stack as the last of their work, and have only their times. */
static inline bool add_usual(struct work_folder *folder, const struct operation *operation)
{
    const uint32_t unusual = OPERATION_SHADOW | OPERATION_UNTIMED | OPERATION_INVALID;
    if ((operation->flags & unusual) | operation->error_ns | (uintptr_t)operation->parent |
        (uintptr_t)operation->attributes)
        return false;
    uint32_t index = operation->work->index;
    if (index >= folder->by_work.count)
        return false;
    const struct work_entry *entry = &folder->by_work.items[index];
    if (!entry->last || entry->last->stack != operation->stack)
        return false;
    int64_t duration_ns = operation->end_ns - operation->start_ns;
    entry->variant->sums.count++;
    entry->last->total_ns = sum_bounded(entry->last->total_ns, duration_ns);
    histogram_add(&entry->variant->sums.durations, duration_ns);
    return true;
}

static HOT_LOOP void add_work(void *state, const struct annotated_batch *annotated)
{
    const struct batch *batch = annotated->batch;
    const struct scope *scope = NULL;
    bool is_autotuning = false, is_usual_scope = true;
    for (size_t i = 0, count = batch->operation_count; i < count; i++) {
        const struct operation *operation = batch_operation(batch, i);
        if (operation->scope != scope) {
            scope = operation->scope;
            is_autotuning = scope_is_autotuning(scope);
            is_usual_scope = !scope || (!is_autotuning && scope->kind != SCOPE_KERNEL);
        }
        if (!is_usual_scope || !add_usual(state, operation))
            add_operation(state, operation, is_autotuning);
    }
}

static int compare_variants(const void *left, const void *right)
{
    const struct variant *a = *(struct variant *const *)left, *b = *(struct variant *const *)right;
    int order = COMPARE(b->sums.durations.total, a->sums.durations.total);
    return order ? order : COMPARE(a->work->index, b->work->index);
}

static int compare_names(const void *left, const void *right)
{
    const struct named_work *a = *(struct named_work *const *)left;
    const struct named_work *b = *(struct named_work *const *)right;
    int order = COMPARE(b->sums.durations.total, a->sums.durations.total);
    return order ? order : strcmp(a->name->text, b->name->text);
}

struct frame_time {
    const struct frame *frame;
    int64_t total_ns;
    size_t frame_count; /* of which this is the longest */
};

static int compare_frame_times(const void *left, const void *right)
{
    const struct frame_time *a = left, *b = right;
    return COMPARE(a->frame->index, b->frame->index);
}

/* Among the stacks whose own line is `own`, or with NULL among all. */
static struct frame_time longest_line(const struct own_code *own_code, const struct work_sums *sums,
                                      enum line_kind kind, const struct frame *own)
{
    VECTOR(struct frame_time) times = {0};
    for (size_t i = 0; i < sums->stacks.count; i++) {
        const struct stack_time *time = sums->stacks.items[i];
        const struct frame *frame = own_code_line(own_code, time->stack, kind);
        if (frame && (!own || own_code_frame(own_code, time->stack) == own))
            VECTOR_PUSH(&times, (struct frame_time){frame, time->total_ns});
    }
    VECTOR_SORT(&times, compare_frame_times);
    struct frame_time longest = {0}, sum = {0};
    VECTOR_EACH (time, &times) {
        if (time->frame != sum.frame)
            sum = (struct frame_time){time->frame, 0, sum.frame_count + 1};
        sum.total_ns = sum_bounded(sum.total_ns, time->total_ns);
        if (!longest.frame || sum.total_ns > longest.total_ns)
            longest = sum;
    }
    longest.frame_count = sum.frame_count;
    VECTOR_FREE(&times);
    return longest;
}

struct line_time work_stats_find_line(const struct work_stats *stats, const struct work_sums *sums)
{
    struct frame_time own = longest_line(stats->own_code, sums, LINE_OWN, NULL);
    struct frame_time inner = longest_line(stats->own_code, sums, LINE_INNER, own.frame);
    struct frame_time shown = longest_line(stats->own_code, sums, LINE_SHOWN, NULL);
    return (struct line_time){own.frame, own.total_ns, inner.frame, shown.frame, shown.frame_count};
}

static void sum_variants(const struct work_stats *stats, struct named_work *named)
{
    struct work_sums *sums = &named->sums;
    VECTOR_SORT(&named->variants, compare_variants);
    VECTOR_EACH (variant, &named->variants) {
        struct work_sums *part = &(*variant)->sums;
        sums->count += part->count;
        sums->untimed += part->untimed;
        sums->error_ns = sum_bounded(sums->error_ns, part->error_ns);
        histogram_merge(&sums->durations, &part->durations);
        VECTOR_EACH (counter, &part->counters)
            add_counter(sums, *counter);
        VECTOR_EACH (time, &part->stacks)
            VECTOR_PUSH(&sums->stacks, *time);
        part->line = work_stats_find_line(stats, part);
    }
    sums->line = work_stats_find_line(stats, sums);
}

static void finish(void *state)
{
    struct work_stats *stats = state;
    VECTOR_EACH (named, &stats->names)
        sum_variants(stats, *named);
    VECTOR_SORT(&stats->names, compare_names);
}

static void open_folder(void *state, struct analysis *analysis)
{
    ((struct work_stats *)state)->own_code = analysis_require(analysis, &own_code_fold);
}

static void free_sums(struct work_sums *sums)
{
    histogram_free(&sums->durations);
    VECTOR_FREE(&sums->stacks);
    VECTOR_FREE(&sums->counters);
}

static void close_folder(void *state)
{
    struct work_folder *folder = state;
    VECTOR_EACH (named, &folder->stats.names) {
        VECTOR_EACH (variant, &(*named)->variants) {
            free_sums(&(*variant)->sums);
            VECTOR_FREE(&(*variant)->attributes);
        }
        free_sums(&(*named)->sums);
        VECTOR_FREE(&(*named)->variants);
    }
    VECTOR_FREE(&folder->stats.names);
    VECTOR_FREE(&folder->by_work);
    map_free(&folder->by_name);
    map_free(&folder->stack_times);
    dictionary_free(&folder->variants);
    arena_free(&folder->arena);
}

const struct fold work_stats_fold = {
    .size = sizeof(struct work_folder),
    .open = open_folder,
    .add = add_work,
    .takes_parts = true,
    .finish = finish,
    .close = close_folder,
};
