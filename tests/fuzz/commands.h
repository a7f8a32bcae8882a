/* Runs gputape's reading commands in this process, and checks what they write. */
#ifndef GPUTAPE_TESTS_FUZZ_COMMANDS_H
#define GPUTAPE_TESTS_FUZZ_COMMANDS_H

#include "fuzz.h"

/* A replay runs them all. A fuzzer runs one, which the number of lines in its input picks. */
void check_commands(const char *const *paths, size_t path_count, const uint8_t *input, size_t size);

/* One command that prints a JSON value a line. */
void check_json_lines(const char *words, const char *path);

#endif
