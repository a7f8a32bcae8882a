/* Kernels, passes and zones that are slower, faster, new, gone or renamed. */
#include "analysis/diff/diff.h"
#include "analysis/own_code.h"
#include "base/hash.h"

#include <math.h>

/* Launches a step must change by this many, and this share, to count. */
#define LEAST_COUNT_CHANGE 0.5
#define LEAST_COUNT_SHARE 0.1

struct kernel {
    const struct named_work *work;
    double typical_ns, variance; /* the mean of its variants' medians, and that figure's variance */
    double count, total_ns;      /* for one step, or the whole run */
    /* Hashes, or 0 where there is nothing to go by: of its scopes and line, and of the line alone.
     */
    uint64_t call_path, line;
    int64_t call_path_ns;
    struct kernel *twin;
};

struct kernel_list {
    VECTOR(struct kernel) all;
    struct dictionary by_name;
};

/* Medians and quartiles, since a first or interrupted run would swamp a mean and a deviation. */
static void measure(struct kernel *kernel, double units)
{
    const struct named_work *work = kernel->work;
    double count = (double)work->sums.durations.count;
    for (size_t i = 0; i < work->variants.count; i++) {
        const struct histogram *durations = &work->variants.items[i]->sums.durations;
        if (!durations->count)
            continue;
        double weight = (double)durations->count / count;
        double quartiles_ns =
            (double)(histogram_quantile(durations, 0.75) - histogram_quantile(durations, 0.25));
        kernel->typical_ns += weight * (double)histogram_quantile(durations, 0.5);
        kernel->variance +=
            weight * weight * quartiles_ns * quartiles_ns / (double)durations->count;
    }
    kernel->count = count / units;
    kernel->total_ns = kernel->typical_ns * kernel->count;
}

static struct kernel *find(const struct kernel_list *list, const char *name, size_t length)
{
    const struct dictionary_entry *entry = dictionary_find(&list->by_name, name, length);
    return entry ? entry->value : NULL;
}

static uint64_t hash_of_scopes(const struct call_node *node)
{
    uint64_t hash = 0;
    for (; node->parent; node = node->parent)
        if (node->kind == NODE_SCOPE && node->scope_kind != SCOPE_KERNEL)
            hash = hash_bytes(hash, node->name, node->name_length);
    return hash;
}

/* A line is known by its text where that was recorded, since numbers move with every edit. */
static uint64_t hash_of_line(uint64_t hash, const struct frame *frame)
{
    hash = hash_bytes(hash, frame->function->text, frame->function->length);
    return frame->source->length ? hash_bytes(hash, frame->source->text, frame->source->length)
                                 : hash_mix(hash, frame->line);
}

static void list_kernels(struct kernel_list *list, const struct diff_side *side)
{
    for (size_t i = 0; i < side->work->names.count; i++)
        if (side->work->names.items[i]->sums.durations.count)
            VECTOR_PUSH(&list->all, (struct kernel){side->work->names.items[i]});
    VECTOR_EACH (kernel, &list->all) {
        measure(kernel, side->units);
        dictionary_enter(&list->by_name, kernel->work->name->text, kernel->work->name->length)
            ->value = kernel;
    }
    for (size_t i = 0; i < side->scopes->nodes.count; i++) {
        const struct call_node *node = side->scopes->nodes.items[i];
        struct kernel *kernel =
            node->kind == NODE_OPERATION ? find(list, node->name, node->name_length) : NULL;
        if (kernel && node->total_ns > kernel->call_path_ns) {
            kernel->call_path_ns = node->total_ns;
            kernel->call_path = hash_of_scopes(node);
        }
    }
    VECTOR_EACH (kernel, &list->all) {
        const struct line_time *line = work_sums_main_line(&kernel->work->sums);
        if (!line)
            continue;
        kernel->call_path = hash_of_line(kernel->call_path, line->inner);
        kernel->line = hash_of_line(0, line->inner);
    }
}

static void pair(struct kernel *before, struct kernel *after)
{
    if (before && !before->twin && !after->twin && before->work->kind == after->work->kind) {
        before->twin = after;
        after->twin = before;
    }
}

/* The kernels of one place that have no twin, longest first. */
struct leftovers {
    VECTOR(struct kernel *) of[SIDES];
};

/* Where the numbers differ, as after a fusion, nothing says which became which. */
static void pair_by_place(struct kernel_list lists[SIDES], bool whole_path)
{
    struct map places = {0};
    for (enum side side = BEFORE; side < SIDES; side++) {
        VECTOR_EACH (kernel, &lists[side].all) {
            uint64_t place = whole_path ? kernel->call_path : kernel->line;
            if (kernel->twin || !place)
                continue;
            struct leftovers *left = map_get(&places, place);
            if (!left)
                map_put(&places, place, left = NEW(struct leftovers));
            VECTOR_PUSH(&left->of[side], kernel);
        }
    }
    MAP_EACH (slot, &places) {
        struct leftovers *left = slot->value;
        if (left->of[BEFORE].count == left->of[AFTER].count)
            for (size_t i = 0; i < left->of[AFTER].count; i++)
                pair(left->of[BEFORE].items[i], left->of[AFTER].items[i]);
        VECTOR_FREE(&left->of[BEFORE]);
        VECTOR_FREE(&left->of[AFTER]);
        free(left);
    }
    map_free(&places);
}

static void pair_kernels(struct kernel_list lists[SIDES])
{
    VECTOR_EACH (after, &lists[AFTER].all)
        pair(find(&lists[BEFORE], after->work->name->text, after->work->name->length), after);
    pair_by_place(lists, true);
    pair_by_place(lists, false);
}

enum {
    STATUS,
    DELTA,
    TYPICAL_BEFORE,
    TYPICAL_AFTER,
    CHANGE,
    NOISE,
    COUNT_BEFORE,
    COUNT_AFTER,
    EFFECT,
    NAME,
    OLD_NAME,
    LINE,
};

static const struct column columns[] = {
    [STATUS] = {"status", "status", COLUMN_TEXT},
    [DELTA] = {"delta_ns", "effect", COLUMN_DURATION_CHANGE},
    [TYPICAL_BEFORE] = {"before_ns", "before", COLUMN_DURATION, 1},
    [TYPICAL_AFTER] = {"after_ns", "after", COLUMN_DURATION, 1},
    [CHANGE] = {"change", "change", COLUMN_CHANGE},
    [NOISE] = {"noise", "noise", COLUMN_SHARE, 4},
    [COUNT_BEFORE] = {"before_count", "runs", COLUMN_REAL, 3},
    [COUNT_AFTER] = {"after_count", "now", COLUMN_REAL, 3},
    [EFFECT] = {NULL, NULL, COLUMN_REAL},
    [NAME] = {"name", "name", COLUMN_KERNEL},
    [OLD_NAME] = {"renamed_from", "was", COLUMN_KERNEL, 2},
    [LINE] = {"line", "line", COLUMN_PATH, 2},
};

/* Estimated lengths are much alike, which must not pass for precision. */
static double mean_error_ns(const struct kernel *kernel)
{
    return (double)kernel->work->sums.error_ns / (double)kernel->work->sums.durations.count;
}

static double noise_of(const struct kernel *before, const struct kernel *after)
{
    double samples =
        (double)LESSER(before->work->sums.durations.count, after->work->sums.durations.count);
    return (noise_factor(samples) * sqrt(before->variance + after->variance) +
            hypot(mean_error_ns(before), mean_error_ns(after))) /
           GREATER(before->typical_ns, 1);
}

static bool is_renamed(const struct kernel *before, const struct kernel *after)
{
    return before && after && strcmp(before->work->name->text, after->work->name->text) != 0;
}

/* NULL if nothing changed. */
static const char *status_of(const struct kernel *before, const struct kernel *after)
{
    if (!before || !after)
        return before ? "gone" : "new";
    double change = after->typical_ns / GREATER(before->typical_ns, 1) - 1,
           more = after->count - before->count;
    if (fabs(change) > noise_of(before, after) + DIFF_LEAST_CHANGE)
        return change > 0 ? "slower" : "faster";
    if (fabs(more) >= GREATER(LEAST_COUNT_CHANGE, LEAST_COUNT_SHARE * before->count) &&
        before->work->sums.count != after->work->sums.count)
        return more > 0 ? "more" : "fewer";
    return is_renamed(before, after) ? "renamed" : NULL;
}

static void add_row(struct diff *diff, const struct kernel *before, const struct kernel *after)
{
    const char *status = status_of(before, after);
    const struct named_work *work = (after ? after : before)->work;
    const struct line_time *line = work_sums_main_line(&work->sums);
    double delta_ns = (after ? after->total_ns : 0) - (before ? before->total_ns : 0);
    if (!status || (before && after && !is_renamed(before, after) &&
                    fabs(delta_ns) < DIFF_LEAST_EFFECT * diff->time_ns[BEFORE]))
        return;
    struct row *row = table_add_row(diff->kernels);
    row_set_text(row, STATUS, status);
    row_set_integer(row, DELTA, llround(delta_ns));
    row_set_real(row, EFFECT, fabs(delta_ns));
    row_set_name(row, NAME, work->name);
    row_set_place(row, LINE, line ? line->frame : NULL);
    row_set_real(row, COUNT_BEFORE, before ? before->count : 0);
    row_set_real(row, COUNT_AFTER, after ? after->count : 0);
    if (before)
        row_set_integer(row, TYPICAL_BEFORE, llround(before->typical_ns));
    if (after)
        row_set_integer(row, TYPICAL_AFTER, llround(after->typical_ns));
    if (before && after) {
        row_set_ratio(row, CHANGE, after->typical_ns - before->typical_ns, before->typical_ns);
        row_set_real(row, NOISE, noise_of(before, after));
    }
    if (is_renamed(before, after))
        row_set_name(row, OLD_NAME, before->work->name);
}

static double paired_share(struct kernel_list *list)
{
    double paired_ns = 0, total_ns = 0;
    VECTOR_EACH (kernel, &list->all) {
        total_ns += kernel->total_ns;
        paired_ns += kernel->twin ? kernel->total_ns : 0;
    }
    return total_ns > 0 ? paired_ns / total_ns : 1;
}

void diff_kernels(struct diff *diff)
{
    struct kernel_list lists[SIDES] = {0};
    for (enum side side = BEFORE; side < SIDES; side++)
        list_kernels(&lists[side], &diff->sides[side]);
    pair_kernels(lists);
    diff->kernels = table_new("Kernels", columns, COUNT_OF(columns));
    diff->kernels->row_limit = 15;
    VECTOR_EACH (after, &lists[AFTER].all)
        add_row(diff, after->twin, after);
    VECTOR_EACH (before, &lists[BEFORE].all)
        if (!before->twin)
            add_row(diff, before, NULL);
    table_sort(diff->kernels, EFFECT);
    if (!diff->kernels->rows.count)
        table_add_note(diff->kernels, NOTE_INFO, "None changed beyond its noise.");
    for (enum side side = BEFORE; side < SIDES; side++) {
        diff->shared_work = fmax(diff->shared_work, paired_share(&lists[side]));
        VECTOR_FREE(&lists[side].all);
        dictionary_free(&lists[side].by_name);
    }
}
