/* A stdio stream that appends to a buffer. */
#ifndef GPUTAPE_BASE_BUFFER_STREAM_H
#define GPUTAPE_BASE_BUFFER_STREAM_H

#include "base/vector.h"

#include <stdio.h>

FILE *buffer_stream_open(struct buffer *buffer);

/* After either, the buffer holds all that was written. */
void buffer_stream_flush(FILE *stream);
void buffer_stream_close(FILE *stream);

#endif
