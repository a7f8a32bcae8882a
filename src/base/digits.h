/* Spells numbers in decimal, for writers of millions of them. */
#ifndef GPUTAPE_BASE_DIGITS_H
#define GPUTAPE_BASE_DIGITS_H

#include <stddef.h>
#include <stdint.h>

enum { DIGITS_ROOM = 32 };

/* Each needs DIGITS_ROOM bytes, and returns the end of what it wrote. It adds no 0. */
char *digits_put_unsigned(char *at, uint64_t value);
/* Exactly value / 10^decimals. At most 18 decimals. */
char *digits_put_decimal(char *at, int64_t value, unsigned decimals);

#endif
