/* Quotes words for a POSIX shell, so that a command that we print can be pasted. */
#ifndef GPUTAPE_BASE_SHELL_H
#define GPUTAPE_BASE_SHELL_H

#include "base/vector.h"

/* Each appends words, after a space unless the command is empty. */
void shell_append_word(struct buffer *command, const char *word);

/* Takes a tape's command line, which older tapes have unquoted. Words that are quoted stay so. */
void shell_append_line(struct buffer *command, const char *line);

#endif
