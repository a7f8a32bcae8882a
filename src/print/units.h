/* Numbers as people read them: three significant digits and a unit. The text is returned by value,
 * so `duration_text(ns).text` can be an argument. */
#ifndef GPUTAPE_PRINT_UNITS_H
#define GPUTAPE_PRINT_UNITS_H

#include <stdint.h>

struct number_text {
    char text[40];
};

struct number_text count_text(int64_t count);          /* 1,234,567 */
struct number_text duration_text(int64_t duration_ns); /* 12.3 ms */
struct number_text time_text(int64_t time_ns);         /* 12.345678 s, which --from takes */
struct number_text bytes_text(double bytes);           /* 1.23 GB, in powers of 1,000 */
struct number_text byte_rate_text(double bytes_a_second);
struct number_text flop_rate_text(double flops_a_second);
struct number_text share_text(double share);   /* 12.3% */
struct number_text change_text(double change); /* +12.3% */
struct number_text real_text(double value);    /* 0.123, 12.3, 1.23M */

/* "s", unless the count is one. */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
