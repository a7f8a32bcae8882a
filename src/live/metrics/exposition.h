/* A follower's totals in Prometheus's text format, with a bounded number of series. */
#ifndef GPUTAPE_LIVE_METRICS_EXPOSITION_H
#define GPUTAPE_LIVE_METRICS_EXPOSITION_H

#include "base/map.h"
#include "live/follower.h"

struct kernel_series {
    const char *label;
    int64_t count, total_ns;
};

struct exposed_kernel {
    size_t series;           /* 0 is the one for all others */
    int64_t count, total_ns; /* as of the last writing */
};

/* Which kernels have a series of their own. A zeroed one has none yet. */
struct exposition {
    VECTOR(struct kernel_series) series;
    struct dictionary series_by_label;
    VECTOR(struct exposed_kernel) kernels;
};

void exposition_write(struct exposition *exposition, const struct run_totals *reading,
                      struct buffer *text);
void exposition_free(struct exposition *exposition);

#endif
