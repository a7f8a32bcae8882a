/* Reads a file or a pipe that may be compressed with gzip or zstd. */
#ifndef GPUTAPE_TIMELINE_UNPACK_H
#define GPUTAPE_TIMELINE_UNPACK_H

#include "base/error.h"

#include <sys/types.h>

/* The descriptor stays the caller's. A file is read from its beginning, whatever its offset. */
struct unpacker *unpacker_open(int descriptor, bool is_pipe);
void unpacker_close(struct unpacker *unpacker);

/* Call it first. Gives the first few kilobytes, unpacked, which reading will give again. */
bool unpacker_peek(struct unpacker *unpacker, const unsigned char **head, size_t *size,
                   struct error *error);
bool unpacker_is_packed(const struct unpacker *unpacker);

/* Has all that is read also written, unpacked, to a scratch file, which stays the caller's. */
void unpacker_copy_to(struct unpacker *unpacker, int descriptor);

/* Returns the size read, 0 at the end, also of a file that was cut, and -1 on failure. */
ssize_t unpacker_read(struct unpacker *unpacker, void *bytes, size_t size, struct error *error);

#endif
