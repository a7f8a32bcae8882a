/* The task that reads a timeline's inputs, always the one that lags most, until the stage has a
 * yield of a batch's worth. The task owns all here, and the stage, until it has been waited for. */
#ifndef GPUTAPE_TIMELINE_INTAKE_H
#define GPUTAPE_TIMELINE_INTAKE_H

#include "base/workers.h"
#include "timeline/feed.h"
#include "timeline/job/parts.h"

struct intake {
    struct task task;
    struct stage stage;
    struct feed *feeds;
    struct input *inputs; /* the job's, one for each feed */
    size_t feed_count;
    struct feed_options options;
    int64_t to_ns;
    size_t yield_events;
    struct page_list spent; /* to release first */

    struct job_parts parts;
    bool is_apart;
    uint32_t part;
    size_t first_open, end_open; /* among the parts' inputs: those being read */
    size_t first_unshown;        /* likewise: those before it ended before the last yield */
    struct order lagging;        /* the open feeds by their horizons, */
    struct feed *hindmost;       /* but for this one, whose horizon is the timeline's */
    bool has_ended, is_waiting;
};

/* Once the feeds and the options are set. */
void intake_open(struct intake *intake, const struct job *job);
void intake_close(struct intake *intake);

/* After the task, while no other thread reads: makes the changes that it has asked for, and swaps
 * its yield for an empty one. */
void intake_hand_over(struct intake *intake, struct yield *yield);

#endif
