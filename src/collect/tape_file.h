/* A tape's file, written by a thread of its own so that a slow disk never stops the draining. */
#ifndef GPUTAPE_COLLECT_TAPE_FILE_H
#define GPUTAPE_COLLECT_TAPE_FILE_H

#include "base/error.h"
#include "collect/flight/segment_ring.h"
#include "format/tape_writer.h"

struct tape_file;

/* Takes over the descriptor, and the ring if there is one, also when it fails. */
struct tape_file *tape_file_open(int descriptor, struct segment_ring *ring, struct error *error);
struct tape_sink *tape_file_sink(struct tape_file *file);

/* With a ring: once the blocks so far are written, copies them and this last one to a new file. */
void tape_file_save(struct tape_file *file, const char *path, const void *end, size_t size);
int tape_file_take_save_failure(struct tape_file *file);

/* How many blocks it has been given, and whether that many are in the file or are failing to be. */
uint64_t tape_file_mark(struct tape_file *file);
bool tape_file_reached(struct tape_file *file, uint64_t mark);

/* The errno that holds up writing, or 0. Writing is tried again until the file is closed. */
int tape_file_failure(struct tape_file *file);

/* Waits for what is left to be written, and frees it. Returns 0 or an errno. If the tape is not
 * where it began, `moved_to`, unless NULL, gets a path to free. */
int tape_file_close(struct tape_file *file, char **moved_to);

#endif
