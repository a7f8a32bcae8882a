/* Reads a tape's records. It gives all that is intact, and counts what is not. */
#ifndef GPUTAPE_FORMAT_TAPE_READER_H
#define GPUTAPE_FORMAT_TAPE_READER_H

#include "base/error.h"
#include "format/source.h"

/* Whether a file that begins so is a tape, or what is left of one's beginning. */
bool tape_reader_recognises(const unsigned char *head, size_t size);

/* Takes over the descriptor, also when it fails. With `follow`, it waits at the end of the file for
 * as long as a writer holds its lock. A file whose beginning is damaged is still tried. */
struct record_source *tape_reader_open(int descriptor, const char *path, bool follow,
                                       struct error *error);

/* Says where the file can be opened again, without which it cannot spare its descriptor. */
void tape_reader_locate(struct record_source *source, const char *location);

/* Says that its records follow another file's, so that its first restatement tells nothing new. */
void tape_reader_continue(struct record_source *source);

/* For tape_index.h. NULL if the source is not one file of a tape. */
struct block_file *tape_reader_file(struct record_source *source);

/* From now on it reads only these whole segments, as if the tape began with them. It may be called
 * again, and the source's counts of damage then go on adding up. */
void tape_reader_confine(struct record_source *source, uint64_t offset, uint64_t bytes);

#endif
