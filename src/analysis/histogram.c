#include "analysis/histogram.h"

#include "base/macros.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static unsigned shift_of(uint32_t bucket)
{
    return bucket < HISTOGRAM_FINE_BUCKETS ? 0 : (bucket >> HISTOGRAM_FINE_BITS) - 1;
}

int64_t histogram_bucket_start(uint32_t bucket)
{
    unsigned shift = shift_of(bucket);
    return (int64_t)((uint64_t)(bucket - (shift << HISTOGRAM_FINE_BITS)) << shift);
}

void histogram_cover(struct histogram *histogram, uint32_t first, uint32_t end)
{
    if (histogram->buckets) {
        first = LESSER(first, histogram->first_bucket);
        end = GREATER(end, histogram->first_bucket + histogram->bucket_count);
    }
    if (end - first == histogram->bucket_count)
        return;
    uint64_t *buckets = memory_zeroed(end - first, sizeof *buckets);
    if (histogram->buckets)
        memcpy(buckets + (histogram->first_bucket - first), histogram->buckets,
               histogram->bucket_count * sizeof *buckets);
    free(histogram->buckets);
    histogram->buckets = buckets;
    histogram->first_bucket = first;
    histogram->bucket_count = end - first;
}

int64_t histogram_widen(struct histogram *histogram, int64_t value)
{
    value = GREATER(value, 0);
    uint32_t bucket = histogram_bucket_of(value);
    if (bucket - histogram->first_bucket >= histogram->bucket_count)
        histogram_cover(histogram, bucket, bucket + 1);
    histogram->least = histogram->count ? LESSER(histogram->least, value) : value;
    histogram->most = GREATER(histogram->most, value);
    return value;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    if (!from->count)
        return;
    histogram_cover(into, from->first_bucket, from->first_bucket + from->bucket_count);
    for (uint32_t i = 0; i < from->bucket_count; i++)
        into->buckets[from->first_bucket - into->first_bucket + i] += from->buckets[i];
    into->least = into->count ? LESSER(into->least, from->least) : from->least;
    into->most = GREATER(into->most, from->most);
    into->count += from->count;
    into->total = sum_bounded(into->total, from->total);
    into->squares += from->squares;
}

void histogram_free(struct histogram *histogram)
{
    free(histogram->buckets);
    *histogram = (struct histogram){0};
}

int64_t histogram_quantile(const struct histogram *histogram, double share)
{
    uint64_t rank = (uint64_t)ceil(share * (double)histogram->count), seen = 0;
    if (rank >= histogram->count)
        return histogram->most;
    if (rank <= 1)
        return histogram->least;
    uint32_t bucket = histogram->first_bucket;
    while ((seen += histogram->buckets[bucket - histogram->first_bucket]) < rank)
        bucket++;
    int64_t middle = histogram_bucket_start(bucket) + (INT64_C(1) << shift_of(bucket)) / 2;
    return LESSER(GREATER(middle, histogram->least), histogram->most);
}

uint64_t histogram_count_from(const struct histogram *histogram, int64_t least)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < histogram->bucket_count; i++)
        if (histogram_bucket_start(histogram->first_bucket + i) >= least)
            count += histogram->buckets[i];
    return count;
}

double histogram_mean(const struct histogram *histogram)
{
    return histogram->count ? (double)histogram->total / (double)histogram->count : 0;
}

double histogram_deviation(const struct histogram *histogram)
{
    if (histogram->count < 2)
        return 0;
    double spread = histogram->squares - histogram_mean(histogram) * (double)histogram->total;
    return spread > 0 ? sqrt(spread / (double)(histogram->count - 1)) : 0;
}
