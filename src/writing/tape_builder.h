/* Writes one tape from records in causal order (see format/source.h), with its segments.
 *
 * Times are nanoseconds since `origin_unix_ns`. Append a `drained` record now and then, say every
 * 10 ms of them: a reader's memory and a segment's end depend on those. */
#ifndef GPUTAPE_WRITING_TAPE_BUILDER_H
#define GPUTAPE_WRITING_TAPE_BUILDER_H

#include "base/error.h"
#include "format/events.h"

struct tape_builder;

/* The descriptor stays the caller's. */
struct tape_builder *tape_builder_open(int descriptor, int64_t origin_unix_ns);
/* With segments of this length, or with 0 as suits reading. */
struct tape_builder *tape_builder_open_cut(int descriptor, int64_t origin_unix_ns,
                                           int64_t segment_ns);

/* Equal contents give the same id. Leave `id` 0. */
uint32_t tape_builder_define(struct tape_builder *builder, const struct record *definition);
uint32_t tape_builder_name(struct tape_builder *builder, const char *text, size_t length);

/* Any event. `thread` is 0 only for one that belongs to no process. */
void tape_builder_append(struct tape_builder *builder, uint32_t thread,
                         const struct record *record);

/* Frees the builder. False if anything could not be written. */
bool tape_builder_close(struct tape_builder *builder, struct error *error);

#endif
