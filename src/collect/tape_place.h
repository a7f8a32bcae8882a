/* Keeps a tape where it was asked for, though the program may clear, remove or move that folder. */
#ifndef GPUTAPE_COLLECT_TAPE_PLACE_H
#define GPUTAPE_COLLECT_TAPE_PLACE_H

#include <stdbool.h>
#include <stdint.h>

struct tape_place {
    char *path; /* absolute; NULL for a pipe or a device */
    int64_t next_check_ns;
    bool was_deleted; /* at the last check */
    bool has_moved;
};

/* Notes where an open file is now. */
void tape_place_note(struct tape_place *place, int descriptor);

/* If the file has been deleted, copies it back and replaces the descriptor. While the program runs
 * that waits until the folder exists and has had time to be cleared. At the end the folder is made,
 * and `path` follows a file that was moved. Returns 0, or at the end an errno. */
int tape_place_keep(struct tape_place *place, int *descriptor, bool at_end);

#endif
