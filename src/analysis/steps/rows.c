#include "analysis/steps/rows.h"

#include <math.h>

/* People see steps of one name in one row, unless they differ by more than this. */
#define LIKE_RATIO 1.25

static bool is_near(double a, double b)
{
    return a <= b * LIKE_RATIO && b <= a * LIKE_RATIO;
}

static bool are_alike(const struct step_group *a, const struct step_group *b)
{
    return step_names_equal(a->name, b->name) &&
           step_group_is_replayed(a) == step_group_is_replayed(b) &&
           is_near(step_group_mean(a, FIGURE_OPERATIONS), step_group_mean(b, FIGURE_OPERATIONS)) &&
           is_near(step_group_mean(a, FIGURE_BUSY), step_group_mean(b, FIGURE_BUSY));
}

static int compare_totals(const void *left, const void *right)
{
    const struct step_group *a = left, *b = right;
    return a->walls.total != b->walls.total ? COMPARE(b->walls.total, a->walls.total)
                                            : COMPARE(a->shape, b->shape);
}

struct step_groups step_rows_make(struct step_series *series)
{
    struct step_groups rows = {0};
    VECTOR_EACH (group, &series->groups) {
        size_t like = 0;
        while (like < rows.count && !are_alike(&rows.items[like], group))
            like++;
        if (like == rows.count)
            VECTOR_PUSH(&rows, (struct step_group){group->name, group->shape});
        step_group_merge(&rows.items[like], group);
        group->row_shape = rows.items[like].shape;
    }
    VECTOR_SORT(&rows, compare_totals);
    return rows;
}

void step_rows_free(struct step_groups *rows)
{
    VECTOR_EACH (row, rows)
        histogram_free(&row->walls);
    VECTOR_FREE(rows);
}

/* A step of a rare shape is in the group that is nearest in size, as when a series is settled. */
const struct step_group *step_rows_find(const struct step_groups *rows,
                                        const struct step_series *series,
                                        const struct drawn_step *step)
{
    const struct label *label = step->label ? label_current((struct label *)step->label) : NULL;
    const struct step_group *nearest = NULL;
    double least = INFINITY;
    VECTOR_EACH (group, &series->groups) {
        double distance = -1;
        if (group->shape != step->shape || group->name.label != label)
            distance =
                fabs(log(step_group_mean(group, FIGURE_OPERATIONS) / (double)step->operations)) +
                (group->name.label != label);
        if (group->name.phase == step->phase && distance < least) {
            nearest = group;
            least = distance;
        }
    }
    VECTOR_EACH (row, rows)
        if (nearest && row->shape == nearest->row_shape &&
            step_names_equal(row->name, nearest->name))
            return row;
    return NULL;
}
