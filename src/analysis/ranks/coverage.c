#include "analysis/ranks/coverage.h"

#include "base/macros.h"

#include <string.h>

enum { MAX_RECENT = 4096 };

/* The position of the first interval that ends at or after a time. */
static size_t first_reaching(const struct coverage *coverage, int64_t time_ns)
{
    size_t low = 0, high = coverage->recent.count;
    if (!high || coverage->recent.items[high - 1].end_ns < time_ns)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (coverage->recent.items[middle].end_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t coverage_total_ns(const struct coverage *coverage)
{
    if (!coverage->recent.count)
        return 0;
    const struct covered *last = &coverage->recent.items[coverage->recent.count - 1];
    return last->before_ns + (last->end_ns - last->start_ns);
}

static void forget_older_half(struct coverage *coverage)
{
    struct covered *items = coverage->recent.items;
    coverage->recent.count -= MAX_RECENT / 2;
    memmove(items, items + MAX_RECENT / 2, coverage->recent.count * sizeof *items);
}

void coverage_add(struct coverage *coverage, int64_t start_ns, int64_t end_ns)
{
    if (coverage->recent.count == MAX_RECENT)
        forget_older_half(coverage);
    size_t count = coverage->recent.count;
    if (count && coverage->recent.items[0].before_ns)
        start_ns = GREATER(start_ns, coverage->recent.items[0].start_ns);
    if (end_ns <= start_ns)
        return;
    coverage->first_ns = count ? LESSER(coverage->first_ns, start_ns) : start_ns;

    VECTOR_RESERVE(&coverage->recent, count + 1);
    struct covered *items = coverage->recent.items;
    size_t first = first_reaching(coverage, start_ns), after = first;
    struct covered merged = {start_ns, end_ns,
                             first < count ? items[first].before_ns : coverage_total_ns(coverage)};
    for (; after < count && items[after].start_ns <= end_ns; after++) {
        merged.start_ns = LESSER(merged.start_ns, items[after].start_ns);
        merged.end_ns = GREATER(merged.end_ns, items[after].end_ns);
    }
    if (after < count)
        memmove(items + first + 1, items + after, (count - after) * sizeof *items);
    items[first] = merged;
    coverage->recent.count = count = first + 1 + count - after;
    for (size_t i = first + 1; i < count; i++)
        items[i].before_ns = items[i - 1].before_ns + (items[i - 1].end_ns - items[i - 1].start_ns);
}

static int64_t covered_before_ns(const struct coverage *coverage, int64_t time_ns)
{
    size_t position = first_reaching(coverage, time_ns);
    if (position == coverage->recent.count)
        return coverage_total_ns(coverage);
    const struct covered *next = &coverage->recent.items[position];
    if (position || time_ns >= next->start_ns)
        return next->before_ns + GREATER(time_ns - next->start_ns, 0);
    if (time_ns <= coverage->first_ns)
        return 0;
    double share =
        (double)(time_ns - coverage->first_ns) / (double)(next->start_ns - coverage->first_ns);
    return (int64_t)(share * (double)next->before_ns);
}

int64_t coverage_within_ns(const struct coverage *coverage, int64_t start_ns, int64_t end_ns)
{
    return covered_before_ns(coverage, end_ns) - covered_before_ns(coverage, start_ns);
}

int64_t coverage_next_gap(const struct coverage *coverage, int64_t *start_ns, int64_t end_ns)
{
    const struct covered *items = coverage->recent.items;
    size_t count = coverage->recent.count;
    if (count && items[0].before_ns)
        *start_ns = GREATER(*start_ns, items[0].start_ns);
    size_t position = first_reaching(coverage, *start_ns);
    if (position < count && items[position].start_ns <= *start_ns)
        *start_ns = items[position++].end_ns;
    *start_ns = LESSER(*start_ns, end_ns);
    return position < count ? LESSER(items[position].start_ns, end_ns) : end_ns;
}

void coverage_shrink(struct coverage *coverage)
{
    if (coverage->recent.count < 2)
        return;
    coverage->recent.items[0] = coverage->recent.items[coverage->recent.count - 1];
    coverage->recent.items = memory_resize(coverage->recent.items, 1, sizeof(struct covered));
    coverage->recent.count = coverage->recent.capacity = 1;
}

void coverage_free(struct coverage *coverage)
{
    VECTOR_FREE(&coverage->recent);
}
