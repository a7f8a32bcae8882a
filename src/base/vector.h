/* A growing array of any type. A zeroed vector is empty. The macros evaluate the vector more than
 * once, and growth moves the items. */
#ifndef GPUTAPE_BASE_VECTOR_H
#define GPUTAPE_BASE_VECTOR_H

#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

#define VECTOR_ITEM_SIZE(vector) sizeof(__typeof__(*(vector)->items))

/* Makes room for `wanted` items in all. */
#define VECTOR_RESERVE(vector, wanted)                                                             \
    (__builtin_expect((wanted) > (vector)->capacity, 0)                                            \
         ? (void)((vector)->items = vector_grown((vector)->items, &(vector)->capacity, (wanted),   \
                                                 VECTOR_ITEM_SIZE(vector)))                        \
         : (void)0)

#define VECTOR_PUSH(vector, ...)                                                                   \
    (VECTOR_RESERVE(vector, (vector)->count + 1),                                                  \
     (void)((vector)->items[(vector)->count] = (__VA_ARGS__)), (void)(vector)->count++)

/* The address of an item, after adding zeroed ones up to it if the vector was shorter. */
#define VECTOR_AT(vector, position)                                                                \
    (__builtin_expect((size_t)(position) >= (vector)->count, 0)                                    \
         ? (VECTOR_RESERVE(vector, (size_t)(position) + 1),                                        \
            vector_extend((vector)->items, &(vector)->count, (size_t)(position) + 1,               \
                          VECTOR_ITEM_SIZE(vector)))                                               \
         : (void)0,                                                                                \
     &(vector)->items[position])

#define VECTOR_EACH(item, vector)                                                                  \
    for (__typeof__ (&*(vector)->items)(item) = (vector)->items;                                   \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define VECTOR_SORT(vector, compare)                                                               \
    ((vector)->count ? qsort((vector)->items, (vector)->count, VECTOR_ITEM_SIZE(vector), compare)  \
                     : (void)0)

#define VECTOR_FREE(vector)                                                                        \
    (free((void *)(vector)->items), (vector)->items = NULL,                                        \
     (void)((vector)->count = (vector)->capacity = 0))

void *vector_grown(void *items, size_t *capacity, size_t wanted, size_t item_size);
void vector_extend(void *items, size_t *count, size_t wanted, size_t item_size);

/* Growing bytes, binary or text. */
struct buffer {
    char *items;
    size_t count, capacity;
};

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* The contents with a 0 after them, valid until the next change. */
const char *buffer_text(struct buffer *buffer);

#endif
