/* All the time of both runs, by phase, so that nothing outside their steps goes unseen. */
#include "analysis/diff/diff.h"

#include "print/units.h"

#include <math.h>

enum { PHASE, SHOWN_PHASE, TIME_BEFORE, TIME_AFTER, DELTA, CHANGE };

static const struct column columns[] = {
    [PHASE] = {"phase", NULL, COLUMN_TEXT},
    [SHOWN_PHASE] = {NULL, "phase", COLUMN_TEXT},
    [TIME_BEFORE] = {"before_ns", "before", COLUMN_DURATION},
    [TIME_AFTER] = {"after_ns", "after", COLUMN_DURATION},
    [DELTA] = {"delta_ns", "difference", COLUMN_DURATION_CHANGE},
    [CHANGE] = {"change", "change", COLUMN_CHANGE, 2},
};

static const struct wall_account *account_of(const struct diff_side *side)
{
    return ((const struct steps *)analysis_require(side->analysis, &steps_fold))->time;
}

/* The time that the program took, as against that which it waited or was not recorded. */
static double working_ns(const struct wall_account *account)
{
    return (double)(account->total_ns - account->sums[PHASE_NO_REQUESTS].ns -
                    account->sums[PHASE_NOT_RECORDED].ns);
}

/* What the headline does not compare: start-up, warm-up and exit. */
static double outside_ns(const struct diff *diff, enum side side)
{
    const struct step_series *steps = diff->sides[side].steps;
    double compared_ns = diff->by_step ? 0 : diff->run_ns[side];
    for (size_t i = 0; diff->by_step && i < steps->groups.count; i++) {
        const struct step_group *group = &steps->groups.items[i];
        compared_ns += ((double)group->walls.total + (double)group->sums.of[FIGURE_APART]) /
                       (double)steps->processes;
    }
    return fmax(working_ns(account_of(&diff->sides[side])) - compared_ns, 0);
}

void diff_phases(struct diff *diff)
{
    const struct wall_account *before = account_of(&diff->sides[BEFORE]);
    const struct wall_account *after = account_of(&diff->sides[AFTER]);
    diff->phases = table_new("All time, from start to exit", columns, COUNT_OF(columns));
    /* Where --match leaves work out, its time has no phase. */
    if (diff->sides[BEFORE].analysis->options.matched ||
        diff->sides[AFTER].analysis->options.matched)
        return;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        int64_t before_ns = before->sums[phase].ns, after_ns = after->sums[phase].ns;
        if (!before_ns && !after_ns)
            continue;
        struct row *row = table_add_row(diff->phases);
        row_set_text(row, PHASE, phase_name(phase));
        row_set_text(row, SHOWN_PHASE, phase_phrase(phase));
        row_set_integer(row, TIME_BEFORE, before_ns);
        row_set_integer(row, TIME_AFTER, after_ns);
        row_set_integer(row, DELTA, after_ns - before_ns);
        row_set_ratio(row, CHANGE, (double)(after_ns - before_ns), (double)before_ns);
        row->minor =
            GREATER(before_ns, after_ns) < GREATER(before->total_ns, after->total_ns) / 100;
    }
    table_sort(diff->phases, DELTA);
    double growth_ns = outside_ns(diff, AFTER) - outside_ns(diff, BEFORE);
    if (growth_ns < DIFF_LEAST_OUTSIDE_NS)
        return;
    diff->outside_change = growth_ns / fmax(working_ns(before), 1);
    if (diff->outside_change > DIFF_GROSS_CHANGE)
        VECTOR_PUSH(
            &diff->warnings,
            text_format("Start-up, warm-up and exit, which that leaves out, went from %s to %s.",
                        duration_text(llround(outside_ns(diff, BEFORE))).text,
                        duration_text(llround(outside_ns(diff, AFTER))).text));
}
