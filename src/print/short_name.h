/* Shortens names for people, keeping what tells them apart. Results are printable, and as near to
 * `width` as they can get without a blind cut. */
#ifndef GPUTAPE_PRINT_SHORT_NAME_H
#define GPUTAPE_PRINT_SHORT_NAME_H

#include "base/vector.h"

void short_name_append(struct buffer *buffer, const char *name, size_t length, size_t width);
/* A file's name, with up to so many of its folders. */
void short_path_append(struct buffer *buffer, const char *path, size_t length, size_t most_folders,
                       size_t width);
/* As many of a path's innermost scopes as fit. */
void short_scope_append(struct buffer *buffer, const char *path, size_t length, size_t width);

#endif
