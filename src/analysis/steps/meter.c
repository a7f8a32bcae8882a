#include "analysis/steps/meter.h"

#include <string.h>

struct step_mark step_meter_first_mark(const struct step_meter *meter)
{
    struct step_mark mark = {meter->figures, meter->gap.to_ns, meter->clock->sums[PHASE_OTHER]};
    step_figures_add_gap(&mark.figures, &meter->gap, meter->cause);
    return mark;
}

static void pick_odd(struct step_meter *meter)
{
    struct odd_operation *end = meter->odd + meter->odd_count, *kept = end;
    int64_t most_ns = 0;
    for (struct odd_operation *odd = end; odd-- > meter->odd && end - kept < MOST_ODD_OPERATIONS;)
        if (odd->excess_ns > most_ns)
            most_ns = (*--kept = *odd).excess_ns;
    meter->odd_count = (size_t)(end - kept);
    memmove(meter->odd, kept, meter->odd_count * sizeof *kept);
}

void step_meter_note_odd(struct step_meter *meter, struct odd_operation odd)
{
    odd.position = meter->figures.of[FIGURE_OPERATIONS];
    meter->odd[meter->odd_count++] = odd;
    if (meter->odd_count == COUNT_OF(meter->odd))
        pick_odd(meter);
}

struct odd_operation step_meter_oddest(const struct step_meter *meter,
                                       const struct step_figures *from,
                                       const struct step_figures *to)
{
    struct odd_operation oddest = {0};
    for (const struct odd_operation *odd = meter->odd; odd < meter->odd + meter->odd_count; odd++)
        if (odd->position > from->of[FIGURE_OPERATIONS] &&
            odd->position <= to->of[FIGURE_OPERATIONS] && odd->excess_ns >= oddest.excess_ns)
            oddest = *odd;
    return oddest;
}
