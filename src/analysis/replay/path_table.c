#include "analysis/replay/path_table.h"

#include <math.h>
#include <string.h>

/* Operations that are off the path are listed, for their slack, if they have this much of all. */
#define NOTABLE_SHARE 0.02

enum { TOTAL, SHARE, PER_STEP, OWN, SLACK, KIND, NAME, LINE, INNER_LINE, SHOWN_LINE, COMMUNICATES };

const struct column path_columns[] = {
    [TOTAL] = {"total_ns", "on the path", COLUMN_DURATION},
    [SHARE] = {"share", "share", COLUMN_SHARE},
    [PER_STEP] = {"step_ns", "a step", COLUMN_DURATION, 2},
    [OWN] = {"device_ns", "in all", COLUMN_DURATION, 3},
    [SLACK] = {"slack_ns", "slack", COLUMN_DURATION, 1},
    [KIND] = {"kind", "kind", COLUMN_TEXT},
    [NAME] = {"name", "name", COLUMN_KERNEL},
    [LINE] = {"line", NULL, COLUMN_PATH},
    [INNER_LINE] = {"inner_line", NULL, COLUMN_PATH},
    [SHOWN_LINE] = {NULL, "line", COLUMN_PATH},
    [COMMUNICATES] = {"communication", NULL, COLUMN_BOOLEAN},
};
const size_t path_column_count = COUNT_OF(path_columns);

static const char *kind_of(const struct path_part *part)
{
    bool on_device = part->sort == PATH_OPERATION || part->sort == PATH_GAPS;
    return on_device ? operation_kind_name(part->kind) : "host";
}

void row_set_part_name(struct row *row, size_t column, const struct path_part *part,
                       const struct own_code *own_code)
{
    static const char *const names[] = {
        [PATH_HOST] = "(between calls)",
        [PATH_GAPS] = "(gaps between queued operations)",
        [PATH_LATENCY] = "(from launch to start)",
        [PATH_WAKING] = "(from work's end to a wait's)",
    };
    const struct frame *frame = own_code_shown(own_code, part->stack);
    if (part->name)
        row_set_name(row, column, part->name);
    else if (part->sort == PATH_HOST && frame)
        row_set_function(row, column, frame);
    else
        row_set_text(row, column, names[part->sort]);
}

void path_table_fill(struct table *table, const struct critical_path *path,
                     const struct own_code *own_code, uint64_t steps)
{
    double device_ns = 0;
    VECTOR_EACH (part, &path->parts)
        device_ns += (*part)->own_ns;
    VECTOR_EACH (each, &path->parts) {
        const struct path_part *part = *each;
        bool is_notable = part->own_ns > 0 && part->own_ns >= NOTABLE_SHARE * device_ns;
        if (part->ns < 1 && !is_notable)
            continue;
        struct row *row = table_add_row(table);
        row->minor = !is_notable && part->ns < NOTABLE_SHARE / 4 * path->ns;
        row_set_integer(row, TOTAL, llround(part->ns));
        row_set_ratio(row, SHARE, part->ns, path->ns);
        if (steps)
            row_set_integer(row, PER_STEP, llround(part->ns / (double)steps));
        if (part->slack.count) {
            row_set_integer(row, OWN, llround(part->own_ns));
            row_set_integer(row, SLACK, histogram_quantile(&part->slack, 0.5));
        }
        row_set_text(row, KIND, kind_of(part));
        row_set_part_name(row, NAME, part, own_code);
        row_set_place(row, LINE, own_code_frame(own_code, part->stack));
        row_set_place(row, INNER_LINE, own_code_inner(own_code, part->stack));
        row_set_place(row, SHOWN_LINE, own_code_shown(own_code, part->stack));
        row_set_integer(row, COMMUNICATES, part->communicates);
    }
}

static const char *class_of(const struct path_part *part)
{
    return part->communicates ? "communication" : kind_of(part);
}

struct bottleneck bottleneck_of(const struct critical_path *path)
{
    struct bottleneck classes[OPERATION_KIND_COUNT + 3] = {0}, *most = classes;
    VECTOR_EACH (part, &path->parts) {
        struct bottleneck *class = classes;
        while (class->kind && strcmp(class->kind, class_of(*part)) != 0)
            class ++;
        if (!class->kind)
            *class = (struct bottleneck){class_of(*part), 0, *part};
        class->share += (*part)->ns / fmax(path->ns, 1);
        most = class->share > most->share ? class : most;
    }
    return most->share > 0 ? *most : (struct bottleneck){0};
}
