/* A tape kept as one file a segment, STEM.NUMBER.segment, so that the oldest can be unlinked. */
#ifndef GPUTAPE_FORMAT_SEGMENT_FILES_H
#define GPUTAPE_FORMAT_SEGMENT_FILES_H

#include "base/error.h"
#include "format/source.h"

#define FIRST_SEGMENT_SUFFIX ".000001.segment"

/* 0 if it is not named as a segment. */
uint64_t segment_file_number(const char *path);

/* The length of the path without its number and suffix. */
size_t segment_file_stem_length(const char *path);

/* The path of another segment of the same tape. The caller frees it. */
char *segment_file_path(const char *path, uint64_t number);

bool segment_files_are_of_one_tape(const char *a, const char *b);

/* Reads what is left of the segments from this one to `last_number`, as one tape. It opens them all
 * at once, so their writer may go on unlinking. */
struct record_source *segment_files_open(const char *first, uint64_t last_number, bool follow,
                                         struct error *error);

/* The reader of each file of an unread source, by position; NULL after the last. Any other source
 * is its own only part. */
struct record_source *segment_files_part(struct record_source *source, size_t position);

#endif
