/* A thread of the collector that looks at every thread of some processes and their descendants.
 *
 * It reads /proc and their memory, so they need no thread, signal or hook of ours, and are seen
 * from their first milliseconds. Those reads can block, which is why the main thread does none of
 * them. It looks as often as its budgets of processor time and of tape allow. */
#ifndef GPUTAPE_COLLECT_SAMPLING_SAMPLER_H
#define GPUTAPE_COLLECT_SAMPLING_SAMPLER_H

#include "collect/host_clock.h"
#include "collect/sampling/news.h"
#include "collect/sampling/wishes.h"

struct sampler;

/* With `own_children`, it samples this process's descendants. NULL if no thread can be started. */
struct sampler *sampler_open(struct tick_scale system_clock, bool own_children,
                             struct sampler_wishes wishes);

void sampler_wish(struct sampler *sampler, struct sampler_wishes wishes);

enum sampler_order {
    ORDER_WANT,   /* sample this process, at the full rate */
    ORDER_KEEN,   /* this thread of it launches work */
    ORDER_FORGET, /* what was told of its stacks has been dropped */
};

void sampler_order(struct sampler *sampler, enum sampler_order order, pid_t pid, uint32_t tid);

/* Swaps the news for an empty buffer. Returns the time of the latest look in it or before it. */
int64_t sampler_take_news(struct sampler *sampler, struct buffer *news);

/* Ends its thread, after which the last news can be taken. */
void sampler_stop(struct sampler *sampler);
void sampler_close(struct sampler *sampler);

#endif
