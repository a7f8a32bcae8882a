/* Orders of plain numbers, for qsort(). */
#ifndef GPUTAPE_BASE_ASCENDING_H
#define GPUTAPE_BASE_ASCENDING_H

#include "base/macros.h"

#include <stdint.h>

static inline int doubles_ascending(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static inline int int64s_ascending(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

#endif
