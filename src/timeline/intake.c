#include "timeline/intake.h"

/* Past a limit on waiting events the oldest go on, even if something earlier may yet come. It grows
 * with the processes, since the collector writes all that one has buffered before the next. */
enum { WAITING_FOR_ONE = 1 << 20, WAITING_FOR_EACH = 1 << 16, MAX_WAITING = 1 << 24 };

enum {
    /* A yield also ends at these, so that records which give no events take no memory. */
    MOST_READS = 256,
    MOST_CHANGES = 1 << 14,
    BLOCKS_AHEAD = 4,
    MOST_FEEDS_AHEAD = 16,
};

static struct feed *feed_at(const struct intake *intake, size_t place)
{
    return &intake->feeds[intake->parts.inputs.items[place]];
}

static void line_up(struct intake *intake, struct feed *feed)
{
    if (feed->horizon_ns != INT64_MAX)
        order_add_alone(&intake->lagging, feed->horizon_ns, feed);
}

static void find_hindmost(struct intake *intake)
{
    struct ordered first = {0};
    order_take(&intake->lagging, INT64_MAX, &first, 1);
    intake->hindmost = (struct feed *)first.subject;
}

static size_t blocks_ahead(const struct intake *intake, size_t feed_count)
{
    size_t jobs = workers_jobs(intake->options.workers);
    if (jobs < 2 || feed_count > MOST_FEEDS_AHEAD)
        return 0;
    return LESSER(jobs - 1, GREATER(BLOCKS_AHEAD / feed_count, (size_t)1));
}

static void begin_part(struct intake *intake)
{
    const struct job_parts *parts = &intake->parts;
    intake->part += intake->end_open > 0;
    intake->first_open = intake->end_open;
    intake->end_open = intake->is_apart ? parts->ends.items[intake->part] : parts->inputs.count;
    intake->options.blocks_ahead = blocks_ahead(intake, intake->end_open - intake->first_open);
    for (size_t place = intake->first_open; place < intake->end_open; place++) {
        struct feed *feed = feed_at(intake, place);
        feed_begin(feed, parts->inputs.items[place], &intake->stage, &intake->options);
        /* A device must have one number, whether or not the hosts are read apart. */
        if (parts->ends.count > 1)
            feed_introduce(feed, &intake->inputs[parts->inputs.items[place]].file,
                           &intake->options);
        line_up(intake, feed);
    }
    find_hindmost(intake);
}

static void mark_horizon(struct intake *intake)
{
    size_t processes = intake->stage.catalog.by_index[FIELD_PROCESS].count;
    stage_mark(&intake->stage, intake->hindmost ? intake->hindmost->horizon_ns : INT64_MAX,
               LESSER(WAITING_FOR_ONE + processes * WAITING_FOR_EACH, (size_t)MAX_WAITING));
}

static bool read_hindmost(struct intake *intake)
{
    struct feed *feed = intake->hindmost;
    if (!feed_read(feed, intake->options.follow, intake->to_ns))
        return false;
    if (intake->lagging.count || feed->horizon_ns == INT64_MAX) {
        line_up(intake, feed);
        find_hindmost(intake);
    }
    return true;
}

static void make_yield(struct task *task)
{
    struct intake *intake = CONTAINER_OF(task, struct intake, task);
    struct stage *stage = &intake->stage;
    pages_release_spent(&stage->pages, &stage->instances, &intake->spent);
    intake->is_waiting = false;
    if (!intake->hindmost) {
        begin_part(intake);
        mark_horizon(intake);
    }
    for (size_t reads = 0; intake->hindmost && stage->yield.events.count < intake->yield_events &&
                           reads < MOST_READS && stage->changes.count < MOST_CHANGES;
         reads++) {
        if ((intake->is_waiting = !read_hindmost(intake)))
            break;
        mark_horizon(intake);
    }
    stage->yield.part = intake->part;
    intake->has_ended = !intake->hindmost && intake->end_open == intake->feed_count;
}

void intake_hand_over(struct intake *intake, struct yield *yield)
{
    changes_apply(&intake->stage);
    stage_swap_yield(&intake->stage, yield);
    for (size_t place = intake->first_unshown; place < intake->end_open; place++) {
        struct feed *feed = feed_at(intake, place);
        feed->shown = feed->source ? *feed->source : feed->last;
    }
    intake->first_unshown = intake->first_open;
}

void intake_open(struct intake *intake, const struct job *job)
{
    intake->task.run = make_yield;
    intake->inputs = job->inputs.list.items;
    /* Introducing an input takes all of it, which suits neither of these. */
    intake->parts = job_parts_of(job, !intake->options.follow && intake->to_ns == INT64_MAX);
    stage_open(&intake->stage);
}

void intake_close(struct intake *intake)
{
    for (size_t i = 0; i < intake->feed_count; i++)
        feed_close(&intake->feeds[i]);
    stage_free(&intake->stage);
    order_free(&intake->lagging);
    job_parts_free(&intake->parts);
    VECTOR_FREE(&intake->spent);
    free(intake->feeds);
}
