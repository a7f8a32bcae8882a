/* Frame times, and what held up each slow frame. */
#include "analysis/analysis.h"
#include "analysis/busy.h"
#include "analysis/frame_tracker.h"
#include "analysis/histogram.h"
#include "print/units.h"

/* A frame is slow if it takes half as long again as the median, and this much more at least. */
#define LEAST_EXCESS_NS MILLISECOND_NS
enum { KEPT_SLOWEST = 10000, SHOWN_SLOWEST = 10 };

enum measure {
    FRAME_TIME,
    GPU_TIME,
    IDLE_TIME,
    PASS_COUNT,
    SHOWN_MEASURES,
    BUSY_TIME = SHOWN_MEASURES,
    WAIT_TIME,
    DISPLAY_TIME,
    MEASURE_COUNT
};

struct sequence_summary {
    const struct frame_sequence *sequence;
    uint64_t count, untimed;
    struct histogram measures[MEASURE_COUNT];
    VECTOR(struct gpu_frame) slowest;
};

struct frames {
    struct frame_tracker *tracker;
    VECTOR(struct sequence_summary) sequences;
};

static int64_t length_ns(const struct gpu_frame *frame)
{
    return frame->end_ns - frame->begin_ns;
}

static int compare_lengths(const void *a, const void *b)
{
    const struct gpu_frame *first = a, *second = b;
    int order = COMPARE(length_ns(second), length_ns(first));
    return order ? order : COMPARE(first->number, second->number);
}

static void keep_slowest(struct sequence_summary *summary)
{
    VECTOR_SORT(&summary->slowest, compare_lengths);
    summary->slowest.count = LESSER(summary->slowest.count, KEPT_SLOWEST);
}

/* The first frame holds the program's start, and has no present before it to measure from. */
static void take_frame(void *context, const struct gpu_frame *frame)
{
    struct frames *frames = context;
    struct sequence_summary *summary = VECTOR_AT(&frames->sequences, frame->sequence->index);
    struct histogram *measures = summary->measures;
    summary->sequence = frame->sequence;
    summary->count++;
    summary->untimed += !frame->operations;
    if (frame->operations) {
        histogram_add(&measures[GPU_TIME], frame->gpu_ns);
        histogram_add(&measures[PASS_COUNT], frame->passes);
    }
    if (frame->number == 1)
        return;
    histogram_add(&measures[FRAME_TIME], length_ns(frame));
    histogram_add(&measures[WAIT_TIME], frame->wait_ns);
    histogram_add(&measures[DISPLAY_TIME], frame->display_ns);
    if (frame->operations) {
        histogram_add(&measures[IDLE_TIME], frame->idle_ns);
        histogram_add(&measures[BUSY_TIME], length_ns(frame) - frame->idle_ns);
    }
    VECTOR_PUSH(&summary->slowest, *frame);
    if (summary->slowest.count == 2 * (size_t)KEPT_SLOWEST)
        keep_slowest(summary);
}

static void open_frames(void *state, struct analysis *analysis)
{
    struct frames *frames = state;
    frames->tracker = frame_tracker_open(analysis->timeline, take_frame, frames);
}

static void add_frames(void *state, const struct annotated_batch *annotated)
{
    frame_tracker_add_batch(((struct frames *)state)->tracker, annotated->batch);
}

static void finish(void *state)
{
    struct frames *frames = state;
    frame_tracker_finish(frames->tracker);
    VECTOR_EACH (summary, &frames->sequences)
        keep_slowest(summary);
}

static void close_frames(void *state)
{
    struct frames *frames = state;
    VECTOR_EACH (summary, &frames->sequences) {
        for (size_t measure = 0; measure < MEASURE_COUNT; measure++)
            histogram_free(&summary->measures[measure]);
        VECTOR_FREE(&summary->slowest);
    }
    VECTOR_FREE(&frames->sequences);
    frame_tracker_close(frames->tracker);
}

enum bound { BOUND_CPU, BOUND_GPU, BOUND_COMPILE, BOUND_DISPLAY };

static const char *const bound_names[] = {"cpu", "gpu", "compile", "display"};

static int64_t median_of(const struct sequence_summary *summary, enum measure measure)
{
    return histogram_quantile(&summary->measures[measure], 0.5);
}

/* Blames what grew by half the frame's excess or more. A program waits for a busy GPU in any call,
 * presents included, so the GPU's own time is looked at before those. */
static enum bound bound_of(const struct sequence_summary *summary, const struct gpu_frame *frame)
{
    int64_t half_excess_ns = (length_ns(frame) - median_of(summary, FRAME_TIME)) / 2;
    int64_t more_busy_ns = length_ns(frame) - frame->idle_ns - median_of(summary, BUSY_TIME);
    int64_t more_wait_ns = frame->wait_ns - median_of(summary, WAIT_TIME);
    int64_t more_display_ns = frame->display_ns - median_of(summary, DISPLAY_TIME);
    if (frame->compile_ns >= half_excess_ns)
        return BOUND_COMPILE;
    if (more_busy_ns >= half_excess_ns)
        return BOUND_GPU;
    if (more_display_ns >= half_excess_ns)
        return BOUND_DISPLAY;
    /* Work that is waited for and does not run is waiting for an image, if there is a display. */
    if (sum_bounded(more_wait_ns, more_display_ns) >= half_excess_ns)
        return summary->measures[DISPLAY_TIME].total ? BOUND_DISPLAY : BOUND_GPU;
    return frame->background_compile_ns >= half_excess_ns ? BOUND_COMPILE : BOUND_CPU;
}

enum { NUMBER, START, LENGTH, GPU, IDLE, PASSES, BOUND, PASS, PASS_TIME, COMPILE, DISPLAY, WAIT };

static const struct column slow_columns[] = {
    [NUMBER] = {"frame", "frame", COLUMN_ID},
    [START] = {"start_ns", "at", COLUMN_TIME, 2},
    [LENGTH] = {"frame_ns", "time", COLUMN_DURATION},
    [GPU] = {"gpu_ns", "GPU", COLUMN_DURATION, 1},
    [IDLE] = {"idle_ns", "idle", COLUMN_DURATION, 3},
    [PASSES] = {"passes", NULL, COLUMN_COUNT},
    [BOUND] = {"bound", "bound by", COLUMN_TEXT},
    [PASS] = {"pass", "pass", COLUMN_KERNEL},
    [PASS_TIME] = {"pass_ns", NULL, COLUMN_DURATION},
    [COMPILE] = {"compile_ns", NULL, COLUMN_DURATION},
    [DISPLAY] = {"display_ns", NULL, COLUMN_DURATION},
    [WAIT] = {"wait_ns", NULL, COLUMN_DURATION},
};

static void add_slow_frame(struct table *table, const struct sequence_summary *summary,
                           const struct gpu_frame *frame)
{
    struct row *row = table_add_row(table);
    enum bound bound = bound_of(summary, frame);
    row_set_integer(row, NUMBER, (int64_t)frame->number);
    row_set_integer(row, START, frame->begin_ns);
    row_set_integer(row, LENGTH, length_ns(frame));
    if (frame->operations) {
        row_set_integer(row, GPU, frame->gpu_ns);
        row_set_integer(row, IDLE, frame->idle_ns);
        row_set_integer(row, PASSES, frame->passes);
    }
    row_set_text(row, BOUND, bound_names[bound]);
    if (bound == BOUND_GPU && frame->longest) {
        row_set_name(row, PASS, frame->longest->name);
        row_set_integer(row, PASS_TIME, frame->longest_ns);
    }
    row_set_integer(row, COMPILE, sum_bounded(frame->compile_ns, frame->background_compile_ns));
    row_set_integer(row, DISPLAY, frame->display_ns);
    row_set_integer(row, WAIT, frame->wait_ns);
}

/* Returns how many there are, which may be more than were kept. */
static uint64_t add_slow_frames(struct table *table, const struct sequence_summary *summary)
{
    int64_t median_ns = median_of(summary, FRAME_TIME);
    int64_t slow_ns = sum_bounded(median_ns, GREATER(median_ns / 2, LEAST_EXCESS_NS));
    table->row_limit = SHOWN_SLOWEST;
    VECTOR_EACH (frame, &summary->slowest)
        if (length_ns(frame) >= slow_ns)
            add_slow_frame(table, summary, frame);
    if (table->rows.count < KEPT_SLOWEST)
        return table->rows.count;
    return GREATER(histogram_count_from(&summary->measures[FRAME_TIME], slow_ns), KEPT_SLOWEST);
}

enum { STATISTICS = 3 };
enum {
    NAME,
    PID,
    DEVICE,
    COUNT,
    RATE,
    UNTIMED,
    SLOW_COUNT,
    FIRST_STATISTIC,
    SUMMARY = FIRST_STATISTIC + SHOWN_MEASURES * STATISTICS,
    SLOW
};

#define STATISTIC_COLUMNS(prefix, suffix, type)                                                    \
    {prefix "median" suffix, NULL, type}, {prefix "p99" suffix, NULL, type},                       \
    {                                                                                              \
        prefix "worst" suffix, NULL, type                                                          \
    }

static const struct column columns[] = {
    [NAME] = {"name", "sequence", COLUMN_TEXT},
    [PID] = {"pid", "pid", COLUMN_ID, 1},
    [DEVICE] = {"device", NULL, COLUMN_ID},
    [COUNT] = {"count", "frames", COLUMN_COUNT},
    [RATE] = {"per_second", "a second", COLUMN_REAL},
    [UNTIMED] = {"untimed", NULL, COLUMN_COUNT},
    [SLOW_COUNT] = {"slow_count", "slow", COLUMN_COUNT},
    STATISTIC_COLUMNS("frame_", "_ns", COLUMN_DURATION),
    STATISTIC_COLUMNS("gpu_", "_ns", COLUMN_DURATION),
    STATISTIC_COLUMNS("idle_", "_ns", COLUMN_DURATION),
    STATISTIC_COLUMNS("passes_", "", COLUMN_COUNT),
    [SUMMARY] = {NULL, "each frame", COLUMN_TABLE},
    [SLOW] = {"slow", "slow frames", COLUMN_TABLE},
};

static const struct column summary_columns[] = {
    {NULL, "a frame's", COLUMN_TEXT},
    {NULL, "median", COLUMN_DURATION},
    {NULL, "p99", COLUMN_DURATION},
    {NULL, "worst", COLUMN_DURATION},
};

static void add_measures(struct row *row, const struct sequence_summary *summary)
{
    static const char *const titles[] = {"present to present", "GPU time", "GPU idle"};
    struct table *shown =
        row_set_table(row, SUMMARY, "Frame times", summary_columns, COUNT_OF(summary_columns));
    for (size_t measure = 0; measure < SHOWN_MEASURES; measure++) {
        const struct histogram *histogram = &summary->measures[measure];
        if (!histogram->count)
            continue;
        int64_t values[STATISTICS] = {histogram_quantile(histogram, 0.5),
                                      histogram_quantile(histogram, 0.99), histogram->most};
        for (size_t i = 0; i < STATISTICS; i++)
            row_set_integer(row, FIRST_STATISTIC + measure * STATISTICS + i, values[i]);
        if (measure == PASS_COUNT) {
            table_add_note(shown, NOTE_INFO, "Passes a frame: median %s, p99 %s, most %s.",
                           count_text(values[0]).text, count_text(values[1]).text,
                           count_text(values[2]).text);
            continue;
        }
        struct row *line = table_add_row(shown);
        row_set_text(line, 0, titles[measure]);
        for (size_t i = 0; i < STATISTICS; i++)
            row_set_integer(line, 1 + i, values[i]);
    }
}

static void add_sequence(struct table *table, const struct sequence_summary *summary)
{
    const struct frame_sequence *sequence = summary->sequence;
    const struct histogram *lengths = &summary->measures[FRAME_TIME];
    struct row *row = table_add_row(table);
    row_set_name(row, NAME, sequence->name);
    if (sequence->process)
        row_set_integer(row, PID, sequence->process->pid);
    if (sequence->device)
        row_set_integer(row, DEVICE, device_id(sequence->device));
    row_set_integer(row, COUNT, (int64_t)summary->count);
    row_set_ratio(row, RATE, (double)lengths->count * SECOND_NS, (double)lengths->total);
    row_set_integer(row, UNTIMED, (int64_t)summary->untimed);
    add_measures(row, summary);

    struct table *slow =
        row_set_table(row, SLOW, "Slow frames", slow_columns, COUNT_OF(slow_columns));
    row_set_integer(row, SLOW_COUNT, (int64_t)add_slow_frames(slow, summary));
    if (slow->rows.count == KEPT_SLOWEST)
        table_add_note(
            table, NOTE_WARNING,
            "Only the %s slowest frames of %s are listed. Use --from and --to for others.",
            count_text(KEPT_SLOWEST).text, sequence->name->text);
    if (summary->untimed)
        table_add_note(table, NOTE_INFO, "%s frame%s of %s had no work that was timed.",
                       count_text((int64_t)summary->untimed).text, plural(summary->untimed),
                       sequence->name->text);
}

static struct table *make_table(void *state, struct analysis *analysis)
{
    (void)analysis;
    const struct frames *frames = state;
    struct table *table = table_new("Frames", columns, COUNT_OF(columns));
    VECTOR_EACH (summary, &frames->sequences)
        add_sequence(table, summary);
    if (!table->rows.count)
        table_add_note(table, NOTE_INFO,
                       "No frames were recorded. They come from a Vulkan program's presents, and "
                       "from gputape/gpu.h and gputape/webgpu.h.");
    return table;
}

static const struct fold fold = {
    .size = sizeof(struct frames),
    .open = open_frames,
    .add = add_frames,
    .takes_parts = true,
    .finish = finish,
    .close = close_frames,
};

const struct view view_frames = {
    .name = "frames",
    .summary = "frame, GPU and idle times, and what held up each slow frame",
    .order = 55,
    .presence = VIEW_IF_ANY,
    .fold = &fold,
    .table = make_table,
};
