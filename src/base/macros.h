/* Small helpers for all code, inside a traced process or not. */
#ifndef GPUTAPE_BASE_MACROS_H
#define GPUTAPE_BASE_MACROS_H

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A loop over many rows takes in all that it calls in its file, but for what is marked as rare. */
#define HOT_LOOP __attribute__((flatten))
#define RARELY __attribute__((noinline, cold))
#define APART __attribute__((noinline))

/* These evaluate an argument twice. */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum { CACHE_LINE_BYTES = 64 };

#define MICROSECOND_NS INT64_C(1000)
#define MILLISECOND_NS INT64_C(1000000)
#define SECOND_NS INT64_C(1000000000)

#endif
