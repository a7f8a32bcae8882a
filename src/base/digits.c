#include "base/digits.h"

#include <string.h>

#define TEN_PAIRS(first)                                                                           \
    first "0" first "1" first "2" first "3" first "4" first "5" first "6" first "7" first          \
          "8" first "9"

static const char pairs[] = TEN_PAIRS("0") TEN_PAIRS("1") TEN_PAIRS("2") TEN_PAIRS("3")
    TEN_PAIRS("4") TEN_PAIRS("5") TEN_PAIRS("6") TEN_PAIRS("7") TEN_PAIRS("8") TEN_PAIRS("9");

static unsigned count_digits(uint64_t value)
{
    unsigned count = 1;
    for (; value >= 10000; value /= 10000)
        count += 4;
    return count + (value >= 10) + (value >= 100) + (value >= 1000);
}

/* Writes the value's last `count` digits, and returns those before them. */
static inline uint64_t put_last_digits(char *at, unsigned count, uint64_t value)
{
    for (; count >= 2; count -= 2, value /= 100)
        memcpy(at + count - 2, pairs + value % 100 * 2, 2);
    if (!count)
        return value;
    *at = (char)('0' + value % 10);
    return value / 10;
}

char *digits_put_unsigned(char *at, uint64_t value)
{
    unsigned count = count_digits(value);
    put_last_digits(at, count, value);
    return at + count;
}

char *digits_put_decimal(char *at, int64_t value, unsigned decimals)
{
    uint64_t digits = value < 0 ? -(uint64_t)value : (uint64_t)value;
    if (value < 0)
        *at++ = '-';
    if (!decimals)
        return digits_put_unsigned(at, digits);
    unsigned count = count_digits(digits), whole = count > decimals ? count - decimals : 1;
    put_last_digits(at, whole, put_last_digits(at + whole + 1, decimals, digits));
    at[whole] = '.';
    return at + whole + 1 + decimals;
}
