/* Facts that were found only after a tape had been finished. They lie in a second end block, after
 * its schema, where a reader finds them before it begins. Each is a line "KEY=VALUE". */
#ifndef GPUTAPE_FORMAT_AFTERWORD_H
#define GPUTAPE_FORMAT_AFTERWORD_H

#include "format/block_file.h"

/* The text, to be freed; or NULL. The file's size and tape id must be known. */
char *afterword_read(struct block_file *file);

/* Does nothing unless the file is still the finished tape with this id. */
bool afterword_append(const char *path, uint32_t tape_id, const char *text);

#endif
