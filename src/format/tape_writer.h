/* Writes records as blocks and segments, adding the definitions that each segment needs. What a
 * segment must restate is the caller's to know. */
#ifndef GPUTAPE_FORMAT_TAPE_WRITER_H
#define GPUTAPE_FORMAT_TAPE_WRITER_H

#include "format/definitions.h"

struct tape_sink {
    /* Takes one whole block. False if it is lost. */
    bool (*write)(struct tape_sink *sink, const void *block, size_t size);
};

struct tape_writer;

/* Begins the first segment. The sink and the definitions stay the caller's. */
struct tape_writer *tape_writer_open(struct tape_sink *sink, const struct definitions *definitions,
                                     int64_t origin_unix_ns);

void tape_writer_append(struct tape_writer *writer, uint32_t thread, const struct record *record);

/* Hands the records so far to the sink. */
void tape_writer_flush(struct tape_writer *writer);

/* Whether a block was lost. Nothing more is written until a new segment begins. */
bool tape_writer_is_broken(const struct tape_writer *writer);

/* Whether the segment has grown large beside its restatement, or lacks a lost block.
 * A `wanted_bytes` of 0 leaves the size to the writer. */
bool tape_writer_segment_is_due(const struct tape_writer *writer, size_t wanted_bytes);

/* Flushes, and appends the block that would close the tape here. */
void tape_writer_make_end(struct tape_writer *writer, struct buffer *block);

/* How many bytes of this segment the sink has been given. */
size_t tape_writer_segment_bytes(const struct tape_writer *writer);

/* Flushes, and writes the segment's index block, with these coded levels if there are any. Another
 * segment must begin next, or the tape close. */
void tape_writer_end_segment(struct tape_writer *writer, const void *levels, size_t size);

/* Records appended between these two are the new segment's restatement. Nothing written before
 * happened after `time_ns`. */
void tape_writer_begin_segment(struct tape_writer *writer, int64_t time_ns);
void tape_writer_end_restatement(struct tape_writer *writer);

/* Marks the definitions in this segment, since an id has one meaning throughout a segment. */
void tape_writer_mark(const struct tape_writer *writer, struct definitions *definitions);

/* Whether the segment has so many names that another should begin, to let them be forgotten. */
bool tape_writer_has_many_names(const struct tape_writer *writer);

/* How many records were in lost blocks since the last call. */
uint64_t tape_writer_take_losses(struct tape_writer *writer);

/* Marks the tape as closed, and frees the writer. */
void tape_writer_close(struct tape_writer *writer);

/* As each of its blocks has it. */
uint32_t tape_writer_id(const struct tape_writer *writer);

#endif
