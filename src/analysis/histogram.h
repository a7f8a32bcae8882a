/* A summary of values that are not negative, in little memory. Counts, totals and extremes are
 * exact, and quantiles within 1%. A zeroed histogram is empty. */
#ifndef GPUTAPE_ANALYSIS_HISTOGRAM_H
#define GPUTAPE_ANALYSIS_HISTOGRAM_H

#include "base/macros.h"

/* With 64 buckets to each doubling, a bucket's middle is within 1/128 of its values. */
enum { HISTOGRAM_FINE_BITS = 6, HISTOGRAM_FINE_BUCKETS = 1 << HISTOGRAM_FINE_BITS };

struct histogram {
    uint64_t count;
    int64_t total, least, most;
    double squares;
    uint32_t first_bucket, bucket_count;
    uint64_t *buckets; /* buckets[0] counts bucket number first_bucket */
};

/* Makes the buckets from `first` to before `end` exist. */
void histogram_cover(struct histogram *histogram, uint32_t first, uint32_t end);
void histogram_merge(struct histogram *into, const struct histogram *from);
void histogram_free(struct histogram *histogram);

/* These give 0 where there are too few values. */
int64_t histogram_quantile(const struct histogram *histogram, double share); /* by nearest rank */
uint64_t histogram_count_from(const struct histogram *histogram,
                              int64_t least); /* within 1% of it */
double histogram_mean(const struct histogram *histogram);
double histogram_deviation(const struct histogram *histogram);

/* The least value of a bucket, by its number. */
int64_t histogram_bucket_start(uint32_t bucket);

/* How many standard errors chance alone stays within, about 19 times in 20. */
static inline double noise_factor(double samples)
{
    return samples < 2 ? 0 : 2 + 10 / ((samples - 1) * (samples - 1));
}

/* A sum that stays at its limit instead of overflowing, as the times of a damaged tape might. */
static inline int64_t sum_bounded(int64_t a, int64_t b)
{
    int64_t sum;
    if (UNLIKELY(__builtin_add_overflow(a, b, &sum)))
        return b < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

static inline uint32_t histogram_bucket_of(int64_t value)
{
    unsigned shift =
        63 - HISTOGRAM_FINE_BITS - (unsigned)__builtin_clzll(value | HISTOGRAM_FINE_BUCKETS);
    return (shift << HISTOGRAM_FINE_BITS) + (uint32_t)(value >> shift);
}

/* Makes a value one of the extremes, or the first. Returns it, or 0 if it is negative. */
int64_t histogram_widen(struct histogram *histogram, int64_t value);

/* Between the extremes every bucket exists. */
static inline void histogram_add(struct histogram *histogram, int64_t value)
{
    if (UNLIKELY(value < histogram->least || value > histogram->most || !histogram->count))
        value = histogram_widen(histogram, value);
    histogram->buckets[histogram_bucket_of(value) - histogram->first_bucket]++;
    histogram->count++;
    if (UNLIKELY(__builtin_add_overflow(histogram->total, value, &histogram->total)))
        histogram->total = INT64_MAX;
    histogram->squares += (double)value * (double)value;
}

#endif
