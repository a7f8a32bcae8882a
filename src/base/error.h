/* The one way to report an error outside a traced process: return false or NULL, and leave one
 * line that names the cause and, where there is one, the remedy. */
#ifndef GPUTAPE_BASE_ERROR_H
#define GPUTAPE_BASE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

struct error {
    char text[1024];
};

/* Always returns false. Control bytes become '?', so that the text stays one harmless line. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* For a failure that errno explains. */
bool error_cannot_open(struct error *error, const char *path);

#endif
