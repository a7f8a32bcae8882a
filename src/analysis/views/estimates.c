/* The totals of a run that was recorded only in windows, scaled up, with error bars.
 *
 * Each is a ratio estimate: the time in the windows, over their length, times the run's. Its error
 * comes from how much the windows disagree. */
#include "analysis/analysis.h"
#include "analysis/histogram.h"
#include "print/units.h"

#include <math.h>
#include <string.h>

struct sampled {
    const struct name *name; /* NULL for all kernels together */
    int64_t count, window_ns;
    bool in_window;
    /* Over the windows that have ended, of its time x in a window of length d: */
    double x, xx, xd;
};

struct estimates {
    const struct timeline *timeline;
    VECTOR(struct sampled) by_name; /* the first is for all */
    VECTOR(uint32_t) in_window;
    uint64_t pauses;
    bool began, sampling;
    int64_t first_ns, last_ns, switched_ns;
    double length_ns; /* of the latest window */
    double windows, d, dd;
};

/* Work may start after its window has closed, so a window's sums wait for the next to open. */
static void settle_window(struct estimates *estimates)
{
    double d = estimates->length_ns;
    VECTOR_EACH (index, &estimates->in_window) {
        struct sampled *sampled = &estimates->by_name.items[*index];
        double x = (double)sampled->window_ns;
        sampled->x += x;
        sampled->xx += x * x;
        sampled->xd += x * d;
        sampled->window_ns = 0;
        sampled->in_window = false;
    }
    estimates->in_window.count = 0;
    estimates->length_ns = 0;
    estimates->windows += d > 0;
    estimates->d += d;
    estimates->dd += d * d;
}

/* Each tape has windows of its own, so time counts by the share of them that are recording. */
static void pass_time(struct estimates *estimates, int64_t time_ns)
{
    double tapes = (double)timeline_recording_count(estimates->timeline);
    double recording = fmax(tapes - (double)estimates->pauses, 0) / tapes;
    estimates->length_ns += recording * (double)(time_ns - estimates->switched_ns);
    estimates->switched_ns = time_ns;
}

static void add_gap(struct estimates *estimates, bool closes, int64_t time_ns)
{
    pass_time(estimates, time_ns);
    if (!closes) {
        estimates->pauses++;
    } else if (estimates->pauses) {
        estimates->pauses--;
        settle_window(estimates);
    }
}

static void add_to(struct estimates *estimates, uint32_t index, const struct name *name,
                   int64_t duration_ns)
{
    struct sampled *sampled = VECTOR_AT(&estimates->by_name, index);
    if (!sampled->in_window)
        VECTOR_PUSH(&estimates->in_window, index);
    sampled->in_window = true;
    sampled->name = name;
    sampled->count++;
    sampled->window_ns = sum_bounded(sampled->window_ns, duration_ns);
}

static void add_event(struct estimates *estimates, const struct event *event)
{
    const struct operation *operation = event->operation;
    if (UNLIKELY(!estimates->began)) {
        estimates->began = true;
        estimates->sampling = timeline_property(estimates->timeline, "sample");
        estimates->first_ns = estimates->switched_ns = event->time_ns;
    }
    if (!estimates->sampling)
        return;
    estimates->last_ns = event->time_ns;
    if (event->kind == EVENT_MOMENT && event->record->kind == RECORD_gap) {
        const struct gap_record *gap = RECORD_AS(gap, event->record);
        if (strcmp(timeline_name(estimates->timeline, gap->reason)->text, "paused") == 0)
            add_gap(estimates, gap->closes, event->time_ns);
    } else if (operation && operation->work->kind == OPERATION_KERNEL &&
               !(operation->flags & OPERATION_SHADOW)) {
        add_to(estimates, 0, NULL, operation_duration_ns(operation));
        add_to(estimates, operation->work->name->index + 1, operation->work->name,
               operation_duration_ns(operation));
    }
}

static void add_estimates(void *state, const struct annotated_batch *annotated)
{
    struct estimates *estimates = state;
    const struct batch *batch = annotated->batch;
    for (size_t i = 0; i < batch->event_count && (estimates->sampling || !estimates->began); i++) {
        struct event event = event_of(&batch->events[i]);
        if (event.kind == EVENT_OPERATION || event.kind == EVENT_MOMENT)
            add_event(estimates, &event);
    }
}

static void finish(void *state)
{
    struct estimates *estimates = state;
    pass_time(estimates, estimates->last_ns);
    settle_window(estimates);
}

/* Half of a 95% interval for the run's total. */
static double error_of(const struct estimates *estimates, const struct sampled *sampled,
                       double scale)
{
    double n = estimates->windows, rate = sampled->x / estimates->d;
    double residuals = sampled->xx - 2 * rate * sampled->xd + rate * rate * estimates->dd;
    return noise_factor(n) * scale * sqrt(fmax(residuals, 0) * n / (n - 1) * (1 - 1 / scale));
}

enum { TOTAL, ERROR, SHARE, COUNT, SAMPLED, NAME };

static const struct column columns[] = {
    [TOTAL] = {"estimated_total_ns", "about", COLUMN_DURATION},
    [ERROR] = {"error_ns", "give or take", COLUMN_DURATION},
    [SHARE] = {"share", "share", COLUMN_SHARE},
    [COUNT] = {"estimated_count", "count, about", COLUMN_COUNT, 1},
    [SAMPLED] = {"sampled_count", "seen", COLUMN_COUNT, 2},
    [NAME] = {"name", "name", COLUMN_KERNEL},
};

static int64_t whole(double value)
{
    return llround(fmin(value, 9e18));
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    struct estimates *estimates = state;
    struct table *table =
        table_new("Kernels in the whole run, estimated", columns, COUNT_OF(columns));
    (void)analysis;
    table->row_limit = 15;
    if (!estimates->by_name.count || estimates->d <= 0) {
        table_add_note(table, NOTE_INFO, "%s",
                       estimates->sampling
                           ? "No window held a kernel. Record for longer, or a larger share."
                           : "None are needed: only 'gputape record --sample' leaves work out.");
        return table;
    }
    const struct sampled *all = estimates->by_name.items;
    double scale = fmax((double)(estimates->last_ns - estimates->first_ns) / estimates->d, 1);
    VECTOR_EACH (sampled, &estimates->by_name) {
        if (!sampled->name)
            continue;
        struct row *row = table_add_row(table);
        row_set_integer(row, TOTAL, whole(sampled->x * scale));
        if (estimates->windows > 1)
            row_set_integer(row, ERROR, whole(error_of(estimates, sampled, scale)));
        row_set_ratio(row, SHARE, sampled->x, all->x);
        row_set_integer(row, COUNT, whole((double)sampled->count * scale));
        row_set_integer(row, SAMPLED, sampled->count);
        row_set_name(row, NAME, sampled->name);
    }
    table_sort(table, TOTAL);
    if (estimates->windows > 1)
        table_add_note(table, NOTE_INFO,
                       "In all about %s, give or take %s (19 times in 20), from %s windows that "
                       "cover %s of the run.",
                       duration_text(whole(all->x * scale)).text,
                       duration_text(whole(error_of(estimates, all, scale))).text,
                       count_text((int64_t)estimates->windows).text, share_text(1 / scale).text);
    else
        table_add_note(table, NOTE_WARNING,
                       "One window says nothing of the error. Record for longer.");
    return table;
}

static void open_estimates(void *state, struct analysis *analysis)
{
    ((struct estimates *)state)->timeline = analysis->timeline;
}

static void close_estimates(void *state)
{
    struct estimates *estimates = state;
    VECTOR_FREE(&estimates->by_name);
    VECTOR_FREE(&estimates->in_window);
}

static const struct fold fold = {
    .size = sizeof(struct estimates),
    .open = open_estimates,
    .add = add_estimates,
    .takes_parts = true, /* sampled recordings are always one part */
    .finish = finish,
    .close = close_estimates,
};

const struct view view_estimates = {
    .name = "estimates",
    .summary = "kernels' totals scaled up from a sampled recording, with error bars",
    .order = 25,
    .presence = VIEW_IF_ANY,
    .fold = &fold,
    .table = make_table,
};
