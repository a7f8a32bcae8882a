/* Turns a process's raw stacks into the frames and stacks that a tape holds.
 *
 * A process defines what only it can know as definitions of type LOCAL, such as a Python code
 * object or a return address. They never reach a tape. */
#ifndef GPUTAPE_COLLECT_FRAMES_FRAMES_H
#define GPUTAPE_COLLECT_FRAMES_FRAMES_H

#include "format/definitions.h"

#include <sys/types.h>

/* For one process. */
struct frame_resolver;

struct frame_resolver *frame_resolver_open(struct definitions *definitions, pid_t pid);
void frame_resolver_close(struct frame_resolver *resolver);

/* Takes a LOCAL definition. Its `id` and LOCAL fields are the process's own ids, and its other
 * references are already the tape's. Returns the tape's definition that the id stands for from now
 * on, such as a stack, or 0. */
uint32_t frame_resolver_define(struct frame_resolver *resolver, const struct record *definition);

/* ---- named_code.c: for the sampler, which has a resolver of its own for each process ---- */

struct named_code {
    const char *function, *file;
    uint32_t line, python_minor; /* the version is 0 for a place in native code */
    const void *line_table;
    size_t line_table_size;
};

/* Returns a native place's frame. Python code is kept under the id, and gives 0. */
uint32_t frame_resolver_name(struct frame_resolver *resolver, uint32_t id,
                             const struct named_code *code);

/* The frames at an offset in that code, innermost first and then a 0, until the next call. `known`
 * has what the process said of cells and generated code, or is NULL. */
const uint32_t *frame_resolver_frames(struct frame_resolver *resolver,
                                      const struct frame_resolver *known, uint32_t id,
                                      uint32_t offset);

#endif
