#include "analysis/step_meter.h"

#include <math.h>
#include <string.h>

enum { MOST_GROUPS = 64, LEAST_GROUP_STEPS = 3, RARE_SHARE_DIVISOR = 100 };

void step_meter_pick_odd(struct step_meter *meter)
{
    struct odd_operation *end = meter->odd + meter->odd_count, *kept = end;
    int64_t most_ns = 0;
    for (struct odd_operation *odd = end; odd-- > meter->odd && end - kept < MOST_ODD_OPERATIONS;)
        if (odd->excess_ns > most_ns)
            most_ns = (*--kept = *odd).excess_ns;
    meter->odd_count = (size_t)(end - kept);
    memmove(meter->odd, kept, meter->odd_count * sizeof *kept);
}

static struct step_group *group_of(struct step_source *source, const struct label *label,
                                   uint64_t shape)
{
    VECTOR_EACH (group, &source->groups)
        if (group->shape == shape && group->label == label)
            return group;
    if (source->groups.count < MOST_GROUPS)
        VECTOR_PUSH(&source->groups, (struct step_group){label, shape});
    else
        source->groups.items[MOST_GROUPS - 1].mixed = true;
    return &source->groups.items[source->groups.count - 1];
}

static struct odd_operation oddest_between(const struct step_meter *meter, uint64_t after,
                                           uint64_t last)
{
    struct odd_operation oddest = {0};
    for (const struct odd_operation *odd = meter->odd; odd < meter->odd + meter->odd_count; odd++)
        if (odd->position > after && odd->position <= last && odd->excess_ns >= oddest.excess_ns)
            oddest = *odd;
    return oddest;
}

void step_cursor_close(struct step_cursor *cursor, const struct step_meter *meter,
                       const struct step_figures *end)
{
    const uint64_t *start = cursor->step.figures.of;
    struct step_figures figures;
    int64_t wall_ns = 0;
    if (!cursor->open || end->of[FIGURE_OPERATIONS] <= start[FIGURE_OPERATIONS])
        return;
    cursor->open = false;
    for (int i = 0; i < FIGURE_COUNT; i++) {
        figures.of[i] = i == IDLE_NOT_RECORDED ? 0 : end->of[i] - start[i];
        wall_ns += i <= FIGURE_BUSY ? (int64_t)figures.of[i] : 0;
    }
    cursor->warm |= ++cursor->step.number > 1 && !figures.of[FIGURE_NEW];
    cursor->last_shape = figures.of[FIGURE_SHAPE];
    struct step_group *group = cursor->warm && !figures.of[FIGURE_AUTOTUNING]
                                   ? group_of(cursor->source, cursor->label, cursor->last_shape)
                                   : &cursor->source->warm_up;
    if (!group->walls.count || wall_ns > group->slowest.wall_ns)
        group->slowest = (struct step){
            figures,
            cursor->step.start_ns,
            wall_ns,
            cursor->step.number,
            cursor->step.name,
            oddest_between(meter, start[FIGURE_OPERATIONS], end->of[FIGURE_OPERATIONS])};
    histogram_add(&group->walls, wall_ns);
    for (int i = 0; i < FIGURE_COUNT; i++)
        group->sums.of[i] += figures.of[i];
}

void step_cursor_turn(struct step_cursor *cursor, const struct step_meter *meter,
                      const struct label *label, const struct name *name)
{
    step_cursor_close(cursor, meter, &meter->figures);
    cursor->open = true;
    cursor->label = label;
    cursor->step.name = name;
    cursor->step.figures = meter->figures;
    cursor->step.start_ns = meter->end_ns;
}

void step_cursor_finish(struct step_cursor *cursor, const struct step_meter *meter)
{
    if (meter->figures.of[FIGURE_SHAPE] - cursor->step.figures.of[FIGURE_SHAPE] ==
        cursor->last_shape)
        step_cursor_close(cursor, meter, &meter->figures);
}

uint64_t step_source_count(const struct step_source *source)
{
    uint64_t count = source->warm_up.walls.count;
    for (size_t i = 0; i < source->groups.count; i++)
        count += source->groups.items[i].walls.count;
    return count;
}

uint64_t step_source_operations(const struct step_source *source)
{
    uint64_t count = source->warm_up.sums.of[FIGURE_OPERATIONS];
    for (size_t i = 0; i < source->groups.count; i++)
        count += source->groups.items[i].sums.of[FIGURE_OPERATIONS];
    return count;
}

void step_group_merge(struct step_group *into, const struct step_group *from)
{
    if (from->slowest.wall_ns > into->slowest.wall_ns || !into->walls.count)
        into->slowest = from->slowest;
    into->mixed |= from->mixed || from->shape != into->shape;
    histogram_merge(&into->walls, &from->walls);
    for (int i = 0; i < FIGURE_COUNT; i++)
        into->sums.of[i] += from->sums.of[i];
}

static int compare_counts(const void *left, const void *right)
{
    const struct step_group *a = left, *b = right;
    return a->walls.count != b->walls.count ? COMPARE(b->walls.count, a->walls.count)
                                            : COMPARE(a->shape, b->shape);
}

static int compare_totals(const void *left, const void *right)
{
    const struct step_group *a = left, *b = right;
    return a->walls.total != b->walls.total ? COMPARE(b->walls.total, a->walls.total)
                                            : COMPARE(a->shape, b->shape);
}

static double distance(const struct step_group *a, const struct step_group *b)
{
    double sizes =
        log(step_group_mean(a, FIGURE_OPERATIONS) / step_group_mean(b, FIGURE_OPERATIONS));
    return fabs(sizes) + (a->label != b->label);
}

void step_source_settle(struct step_source *source)
{
    struct step_group *groups = source->groups.items;
    uint64_t steps = step_source_count(source), common_steps = 0;
    size_t common = 0;
    VECTOR_EACH (group, &source->groups) {
        group->label = group->label ? label_current((struct label *)group->label) : NULL;
        for (struct step_group *same = groups; same < group && group->walls.count; same++)
            if (same->walls.count && same->label == group->label && same->shape == group->shape) {
                step_group_merge(same, group);
                histogram_free(&group->walls);
            }
    }
    VECTOR_SORT(&source->groups, compare_counts);
    while (common < source->groups.count &&
           groups[common].walls.count >= GREATER(LEAST_GROUP_STEPS, steps / RARE_SHARE_DIVISOR))
        common_steps += groups[common++].walls.count;
    if (common_steps * 2 < steps - source->warm_up.walls.count)
        common = LESSER(1, source->groups.count);
    for (size_t position = common; common && position < source->groups.count; position++) {
        struct step_group *rare = &groups[position], *nearest = groups;
        for (size_t i = 1; rare->walls.count && i < common; i++)
            nearest = distance(&groups[i], rare) < distance(nearest, rare) ? &groups[i] : nearest;
        if (rare->walls.count)
            step_group_merge(nearest, rare);
        histogram_free(&rare->walls);
    }
    source->groups.count = common;
    VECTOR_SORT(&source->groups, compare_totals);
}

void step_source_free(struct step_source *source)
{
    histogram_free(&source->warm_up.walls);
    VECTOR_EACH (group, &source->groups)
        histogram_free(&group->walls);
    VECTOR_FREE(&source->groups);
}
