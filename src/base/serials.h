/* Finds the numbers and ids that tell one step's or request's name from the next. */
#ifndef GPUTAPE_BASE_SERIALS_H
#define GPUTAPE_BASE_SERIALS_H

#include <ctype.h>
#include <string.h>

/* The length of the word that begins at `at` in `text`, if it is a number, or an id in hex such as
 * a UUID. Else 0. */
static inline size_t serial_length(const char *text, const char *at)
{
    enum { SHORTEST_HEX = 6 };
    if (!isxdigit((unsigned char)*at) || (at > text && isalnum((unsigned char)at[-1])))
        return 0;
    size_t hex = strspn(at, "0123456789abcdefABCDEF-"), decimal = strspn(at, "0123456789");
    if (hex >= SHORTEST_HEX && !isalnum((unsigned char)at[hex]) && strcspn(at, "0123456789") < hex)
        return hex;
    return isalnum((unsigned char)at[decimal]) ? 0 : decimal;
}

#endif
