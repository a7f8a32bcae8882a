/* The kernel tells a blocked thread's stack pointer, but not its frame pointer. A function that
 * needs that, as all do in recent distributions, says in its first instructions how far apart they
 * are. */
#ifndef GPUTAPE_COLLECT_SAMPLING_PROLOGUE_H
#define GPUTAPE_COLLECT_SAMPLING_PROLOGUE_H

#include <stddef.h>
#include <stdint.h>

enum { PROLOGUE_SOUGHT_BYTES = 8192 };

/* `code` ends at an instruction of the function, which has pushed `saved_bytes` of registers below
 * its frame pointer. Returns the frame pointer less the stack pointer, or -1 if it cannot tell. */
int64_t prologue_frame_bytes(const uint8_t *code, size_t size, int64_t saved_bytes);

#endif
