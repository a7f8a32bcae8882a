/* Nameless files for what does not fit in memory. */
#ifndef GPUTAPE_BASE_SCRATCH_FILE_H
#define GPUTAPE_BASE_SCRATCH_FILE_H

const char *scratch_folder(void);

/* Only its owner can read it. Returns -1, with errno, on failure. */
int scratch_file_open(void);

#endif
